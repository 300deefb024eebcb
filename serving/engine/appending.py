"""Stores the usual post: a few new answers that come after all of their students' others.

It takes two statements, however many posts share them. The answers' evidence goes into memory at
once, and is folded into the store's sums later.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from operator import attrgetter

import sqlalchemy as sa

from tutortrace.schemas import limits
from tutortrace.schemas.stored import StoredAnswer, summable_credit
from tutortrace.schemas.turns import InteractionReceipt
from tutortrace.serving.engine.owners import answer_owners
from tutortrace.serving.engine.posting import Estimates, Post
from tutortrace.serving.engine.view import View
from tutortrace.serving.store import status
from tutortrace.serving.store.answers import recording
from tutortrace.serving.store.answers.deduplication import may_hold_copies
from tutortrace.serving.store.answers.pending import PendingAnswers
from tutortrace.serving.store.students import rows
from tutortrace.serving.store.students.rows import StudentRow

LOCK_SECONDS = 0.2  # that posts which share a commit wait for another writer's rows


class NotAppendedError(Exception):
    """Nothing was stored, and each post may be tried by itself."""


def is_append(post: Post) -> bool:
    """Whether the view's status alone shows that every answer is new and can be taken."""
    view = post.view
    # The tombstones of an account that was named by an alias have not been looked up.
    suspects = view.status.suspects.union(
        view.status.merged.values() if view.status.erasures else ()
    )
    for stored_id, batch in post.batches.items():
        row = view.status.students[stored_id]
        if stored_id in suspects or min(s.moment for s in batch) <= row.last_moment:
            return False
        if any(sent.sent_moment is not None for sent in batch):
            return False
        if len(batch) > 1 and may_hold_copies(batch):
            return False
        if not view.catalogue.ruled.isdisjoint(sent.answer.item_id for sent in batch):
            return False
        if groups := Counter(sent.answer.group_id for sent in batch if sent.answer.group_id):
            begun = view.caches.students.load(row, view.catalogue).state.open_group
            if len(begun) + groups.total() > limits.GROUP:
                return False
    return True


def append(posts: Sequence[Post]) -> list[InteractionReceipt]:
    """The posts must come from one status, and have no student in common."""
    view, caches = posts[0].view, posts[0].view.caches
    pending: dict[str, PendingAnswers] = {}
    estimates: Estimates = {}
    sender_classes = {name: n for post in posts for name, n in post.sender_classes.items()}
    with ExitStack() as until_learned, ExitStack() as transaction:
        try:
            for post in posts:
                new = _all_new(post)
                pending |= new
                estimates |= post.estimates(new)
            connection = transaction.enter_context(caches.database.write(LOCK_SECONDS))
            counted = _count(connection, view, pending)
            owners = answer_owners(connection, pending, caches.catalogue, sender_classes)
            packed = (estimates[name, s.place] for name, p in pending.items() for s in p.new)
            key_ids = {pending[n].student.id: p.view.key.id for p in posts for n in p.batches}
            outcomes, _ = recording.insert(connection, pending.values(), packed, owners, key_ids)
            if not caches.lock.acquire(timeout=LOCK_SECONDS):
                raise NotAppendedError
            until_learned.callback(caches.lock.release)
        except sa.exc.TimeoutError:  # every post has waited long enough
            raise
        except Exception as error:
            raise NotAppendedError from error
        transaction.close()  # a commit that fails may have taken effect, so it is never repeated
        caches.learn(outcomes)
    for name, answers in pending.items():
        stored = [StoredAnswer.of(s.answer, estimates[name, s.place]) for s in answers.new]
        caches.students.append_if_cached(answers.student, view.catalogue, stored)
    view.status.students.update(counted)
    return [post.receipt(pending) for post in posts]


def _all_new(post: Post) -> dict[str, PendingAnswers]:
    students = post.view.status.students
    return {
        name: PendingAnswers(students[name], sorted(batch, key=attrgetter("moment")))
        for name, batch in post.batches.items()
    }


def _count(
    connection: sa.Connection, view: View, pending: dict[str, PendingAnswers]
) -> dict[str, StudentRow]:
    """Returns the students' new rows. Raises if any of them has changed since the view."""
    if newcomers := [name for name, answers in pending.items() if not answers.student.id]:
        for name, row in rows.lock(connection, newcomers).items():
            pending[name].student = StudentRow(row.id)
        now = status.read(connection, newcomers)
        if now.merged or (now.generation, now.erasures) != (
            view.status.generation,
            view.status.erasures,
        ):
            raise NotAppendedError
    counted = {
        name: answers.student._replace(
            answers=answers.student.answers + len(answers.new),
            rights=answers.student.rights + sum(summable_credit(s.answer) for s in answers.new),
            last_moment=answers.new[-1].moment,
            unfolded_from=answers.new[0].moment,
        )
        for name, answers in pending.items()
    }
    before = {name: answers.student for name, answers in pending.items()}
    late_before = view.caches.late_before()
    late = {name: answers.count_late(late_before) for name, answers in pending.items()}
    if not rows.save_if_unchanged(connection, before, counted, late):
        raise NotAppendedError
    return counted
