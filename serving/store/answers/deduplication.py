"""Tells a student's new answers from repeats, corrections, and those that cannot be taken."""

from collections.abc import Collection, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import sqlalchemy as sa

from tutortrace.schemas import event_ids
from tutortrace.schemas.records import Answer
from tutortrace.schemas.stored import Batches, Rejection, Submission
from tutortrace.serving.store.answers.groups import limit_groups
from tutortrace.serving.store.answers.matching import (
    Match,
    Zones,
    find_matches,
    has_own_time,
    same_marks,
    unstamped,
)
from tutortrace.serving.store.answers.pending import PendingAnswers
from tutortrace.serving.store.status import StoreStatus
from tutortrace.serving.store.students import tombstones
from tutortrace.serving.store.students.rows import StudentRow

DIVERGED = "an earlier row of this student departs from their stored answers"
DETAILS = "response", "hints", "rating", "elapsed_ms", "saw_explanation"
TIMES = "timestamp", "shown_at", "group_id"  # a quiz's group is named after its time


class Sender(NamedTuple):
    """How answers come. The defaults are those of an unbound key's post."""

    # For each student whose answers a bound key sent, the key's classes that the student is in.
    classes: Mapping[str, Collection[int]] = {}
    in_sequence: bool = False  # untimed answers without an event_id repeat or extend the stored
    corrects: bool = False  # other marks for a stored answer replace its own, and are no conflict
    corrects_untimed: bool = False
    zones: Zones = Zones()
    key_id: str | None = None  # of a post


def deduplicate(
    connection: sa.Connection, status: StoreStatus, batches: Batches, sender: Sender
) -> dict[str, PendingAnswers]:
    students = status.students
    batches, erased = tombstones.drop_erased(connection, batches, status)
    corrected = {
        name: {sent.place: sent for sent in batch}
        for name, batch in batches.items()
        if any(sent.sent_moment is not None for sent in batch)
    }
    batches = {**batches, **{name: [s.as_sent() for s in batches[name]] for name in corrected}}
    matches = find_matches(
        connection, students, batches, sender.classes, sender.in_sequence, sender.zones
    )
    by_student = {
        name: _sorted_out(students[name], batch, matches[name], sender, sender.classes.get(name))
        for name, batch in batches.items()
    }
    for name, by_place in corrected.items():
        in_order = sorted(by_student[name].new, key=attrgetter("moment"))
        by_student[name].new = [by_place[sent.place] for sent in in_order]
    limit_groups(connection, by_student.values())
    for student_id, pending in by_student.items():
        pending.rejected += erased.get(student_id, ())
        pending.new.sort(key=attrgetter("moment"))
    return by_student


def may_hold_copies(batch: Sequence[Submission]) -> bool:
    """Whether two of the answers have one event_id, or one item and a time of their own."""
    names: list[object] = [sent.answer.event_id for sent in batch if sent.answer.event_id]
    names += [(sent.answer.item_id, sent.moment) for sent in batch if has_own_time(sent)]
    return len(set(names)) < len(names)


def _copies(batch: Sequence[Submission], matches: Mapping[int, Match]) -> dict[int, Answer]:
    """Returns the earlier answer of the same batch that each of its copies repeats, by place."""
    copies: dict[int, Answer] = {}
    by_event: dict[str, Answer] = {}
    by_marks: dict[tuple[object, ...], Answer] = {}
    for sent in batch if may_hold_copies(batch) else ():
        answer = first = unstamped(sent.answer, sent.stamped)
        if has_own_time(sent):
            alike = by_marks.setdefault(answer[:4], answer)  # its item, marks and time
            first = answer if sent.place in matches else alike
        if answer.event_id:
            first = by_event.setdefault(answer.event_id, answer)
        if first is not answer:
            copies[sent.place] = first
    return copies


def _sorted_out(
    student: StudentRow,
    batch: Sequence[Submission],
    matches: Mapping[int, Match],
    sender: Sender,
    key_classes: Collection[int] | None,
) -> PendingAnswers:
    copies = _copies(batch, matches)
    if not (matches or copies):
        return PendingAnswers(student, list(batch))
    pending, has_diverged = PendingAnswers(student), False
    for sent in batch:
        answer, match = unstamped(sent.answer, sent.stamped), matches.get(sent.place)
        is_sequenced = sender.in_sequence and not (answer.event_id or sent.answer.timestamp)
        problem, changes = None, dict[str, Any]()
        if is_sequenced and has_diverged:  # or the rest of the file would go to the wrong place
            problem = DIVERGED
        elif sent.place in copies:
            differing = _difference(answer, copies[sent.place]) if answer.event_id else None
            problem, match = _conflict(sent, differing), None
        elif match is None:
            pending.new.append(sent)
            continue
        else:
            may_correct = sender.corrects if answer.timestamp else sender.corrects_untimed
            may_correct &= not is_sequenced and (
                not key_classes or match.owner in (None, *key_classes)
            )
            differing, changes = _compared(answer, match, may_correct)
            problem = _conflict(sent, differing)
        if problem:
            has_diverged |= is_sequenced
            pending.rejected.append(Rejection(sent.place, "conflict", problem))
            continue
        pending.duplicates += not changes
        if match:
            pending.repeated.append(match.number)
            pending.changed |= {match.number: changes} if changes else {}
            if answer.event_id and _takes_event_id(match, answer.event_id):
                pending.named[match.number] = answer.event_id
    return pending


def _compared(answer: Answer, match: Match, may_correct: bool) -> tuple[str | None, dict[str, Any]]:
    """Returns the field in which the two conflict, or else the changes that the answer brings."""
    stored, is_by_event = match.sent, answer.event_id == match.sent.event_id
    is_newly_known = may_correct and answer.response and stored.response is None
    if is_by_event and not (is_newly_known or _difference(answer, match.current)):
        return None, {}
    if not may_correct:
        if is_by_event or not answer.timestamp:
            differing = _difference(answer, stored)
            return _difference(answer, match.current) and differing, {}
        if same_marks(answer, stored) or same_marks(answer, match.current):
            return None, {}  # two ways in seldom agree on such things as a group's name
        return "correct" if answer.correct != stored.correct else "score", {}
    is_moved = "timestamp" in _differences(answer, stored)
    if answer.item_id != stored.item_id or (is_moved and not match.zone):
        return _difference(answer._replace(correct=stored.correct, score=None), stored), {}
    allowed = (DETAILS if match.import_id else ("response",)) + (TIMES if is_moved else ())
    changes = {n: getattr(answer, n) for n in _differences(answer, stored) if n in allowed}
    changes |= {"response": answer.response} if is_newly_known else {}
    is_newly_partial = stored.score is None and 0 < (answer.score or 0) < 1
    if is_newly_partial or not same_marks(answer, stored):
        changes |= {"correct": answer.correct, "score": answer.score}
    return None, changes


def _takes_event_id(match: Match, event_id: str) -> bool:
    """A sender must be able to amend an answer by the id that they gave it."""
    is_given = not event_ids.is_of_the_store(event_id)
    return is_given and event_ids.is_of_the_store(match.sent.event_id or "")


def _differences(a: Answer, b: Answer) -> list[str]:
    """Returns the fields that both have, with different values."""
    pairs = zip(Answer._fields, a, b, strict=True)
    return [name for name, x, y in pairs if x != y and x is not None and y is not None]


def _difference(a: Answer, b: Answer) -> str | None:
    return next(iter(_differences(a, b)), None)


def _conflict(sent: Submission, name: str | None) -> str | None:
    if name is None:
        return None
    if sent.answer.event_id or sent.answer.timestamp:
        return (
            f"this student has an answer with this event_id, or this item and timestamp, whose "
            f"{name!r} differs. To change a stored answer, amend it"
        )
    return (
        f"without timestamps, a file must repeat or extend each student's stored answers, and "
        f"here {name} differs. If the file holds only new answers, give --append"
    )
