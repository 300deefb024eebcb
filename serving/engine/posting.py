"""The way of posted answers: estimated, then committed, then taken into memory."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sa

from tutortrace.schemas.stored import Batches, StoredAnswer, Submission
from tutortrace.serving.engine.owners import SenderClasses
from tutortrace.serving.engine.snapshots import renew_snapshots
from tutortrace.serving.engine.student_cache import LONG_HISTORY
from tutortrace.serving.engine.unit_of_work import UnitOfWork, unit_of_work
from tutortrace.serving.engine.worker import View, Worker
from tutortrace.serving.model.students.estimating import estimate_request
from tutortrace.serving.store.answers.deduplication import PendingAnswers, deduplicate
from tutortrace.serving.store.derived.snapshots import INTERVAL

SHARED_LOCK_SECONDS = 0.2  # that posts which share a commit wait for another writer's rows

T = TypeVar("T")
log = logging.getLogger("tutortrace")


class Post(NamedTuple):
    answers: Batches
    sender_classes: SenderClasses
    receipt: Callable[[list[PendingAnswers]], Any]
    outcome: Future[Any]  # gets the receipt once the answers are on the disk


class Writer:
    """One thread commits a process's posts, and a transaction takes all that have queued.

    There is no batching delay. A post that could hold up the others gets a thread of its own.
    """

    def __init__(self, worker: Worker) -> None:
        self._worker, self._lock = worker, threading.Lock()
        self._queue: list[Post] = []
        self._shared = ThreadPoolExecutor(1, "tutortrace writer")
        self._alone = ThreadPoolExecutor(worker.settings.max_requests, "tutortrace lone writer")

    def submit(
        self,
        answers: Batches,
        sender_classes: SenderClasses,
        receipt: Callable[[list[PendingAnswers]], T],
    ) -> Future[T]:
        post = Post(answers, sender_classes, receipt, Future())
        post.outcome.set_running_or_notify_cancel()  # a sender who leaves cancels nothing
        if sum(map(len, answers.values())) >= INTERVAL:
            self._send_alone([post])
            return post.outcome
        with self._lock:
            if not self._queue:
                self._shared.submit(self._write_queue)
            self._queue.append(post)
        return post.outcome

    def _send_alone(self, posts: list[Post]) -> None:
        for post in posts:
            self._alone.submit(self._write, [post], shared=False)

    def _write_queue(self) -> None:
        with self._lock:
            posts, self._queue = self._queue, []
        while posts:
            posts = self._write(posts, shared=True)

    def _write(self, posts: list[Post], shared: bool) -> list[Post]:
        """Returns the posts that must wait for the next transaction."""
        work: UnitOfWork | None = None
        waiting: list[Post] = []
        try:
            view = self._worker.view([name for post in posts for name in post.answers])
            if shared:
                posts, waiting, slow = _sort_out(view, posts)
                self._send_alone(slow)
            if not posts:
                return waiting
            requests, estimates = _estimate(view, posts)
            everyone = {name: batch for batches in requests for name, batch in batches.items()}
            sender_classes = {
                view.stored_ids[name]: numbers
                for post in posts
                for name, numbers in post.sender_classes.items()
                if name in post.answers
            }
            lock_seconds = SHARED_LOCK_SECONDS if shared else None
            with unit_of_work(view.caches.database, everyone, lock_seconds) as work:
                if work.status.generation != view.caches.generation:
                    self._send_alone(posts)  # their estimates are from before a restore
                    return waiting
                stored = work.record(everyone, estimates, view.catalogue, sender_classes)
        except Exception as error:
            # A commit that failed may have taken effect, so it is never repeated.
            is_final = isinstance(error, sa.exc.TimeoutError) or (work and work.is_committing)
            if shared and not is_final:
                self._send_alone(posts + waiting)
            else:
                for post in posts + waiting:
                    post.outcome.set_exception(error)
            return []
        try:
            _remember(view, work, stored, estimates)
        except Exception:  # the answers are on the disk, and a reader can make up for this
            log.exception("Stored answers were not taken into memory.")
        for post, batches in zip(posts, requests, strict=True):
            post.outcome.set_result(post.receipt([stored[student_id] for student_id in batches]))
        return waiting


def _sort_out(view: View, posts: list[Post]) -> tuple[list[Post], list[Post], list[Post]]:
    """Returns those that can share a commit, those of a student who is in it, and slow ones."""
    quick, waiting, slow, taken = list[Post](), list[Post](), list[Post](), set[str]()
    for post in posts:
        students = [view.stored_ids[student_id] for student_id in post.answers]
        if any(map(_needs_replay, [view] * len(students), students, post.answers.values())):
            slow.append(post)
        else:
            (quick if taken.isdisjoint(students) else waiting).append(post)
            taken.update(students)
    return quick, waiting, slow


def _needs_replay(view: View, stored_id: str, answers: Sequence[Submission]) -> bool:
    row = view.status.students[stored_id]
    if row.answers >= INTERVAL and any(sent.moment < row.last_moment for sent in answers):
        return True
    if row.answers < LONG_HISTORY:
        return False
    held = view.caches.students.held(row, view.catalogue)
    return held is None or row.answers - held.state.answers >= LONG_HISTORY


def _estimate(view: View, posts: list[Post]) -> tuple[list[Batches], dict[tuple[str, int], bytes]]:
    """Returns each post's answers by stored id, and the estimates of those that seem new."""
    requests: list[Batches] = []
    estimates: dict[tuple[str, int], bytes] = {}
    for post in posts:
        batches: dict[str, list[Submission]] = {}
        for student_id, answers in post.answers.items():  # two spellings may share a stored id
            batches.setdefault(view.stored_ids[student_id], []).extend(answers)
        requests.append(new := batches)
        if sum(map(len, batches.values())) > 1:  # a repeat must not teach the answers after it
            with view.caches.database.read() as connection:
                found = deduplicate(connection, view.status, batches)
            new = {name: found[name].new for name in sorted(found) if found[name].new}
        students = (view.caches.students.load(view.status.students[s], view.catalogue) for s in new)
        given = estimate_request(view.predictor.live, [*new.values()], (s.state for s in students))
        estimates |= {(name, s.place): given[s.place] for name, own in new.items() for s in own}
    return requests, estimates


def _remember(
    view: View,
    work: UnitOfWork,
    stored: Mapping[str, PendingAnswers],
    estimates: Mapping[tuple[str, int], bytes],
) -> None:
    """Takes committed answers into memory, so that the next request need not read them."""
    caches, to_replay = view.caches, []
    if work.added_evidence:
        caches.learn(work.added_evidence)
    for student_id, own in stored.items():
        if len(own.new) >= INTERVAL or (own.is_late and own.student.answers >= INTERVAL):
            to_replay.append(own.student.id)
        elif own.new and not own.is_late and len(stored) < INTERVAL:
            held = caches.students.held(own.student, view.catalogue)
            if held and held.state.answers == own.student.answers:
                new = [
                    StoredAnswer.of(s.answer, estimates.get((student_id, s.place))) for s in own.new
                ]
                caches.students.append(held, new)
    renew_snapshots(caches, to_replay)
