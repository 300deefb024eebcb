"""Runs the requests of tutoring turns in batches, each of which shares one look at the store."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sqlalchemy as sa

from tutortrace.schemas import clock
from tutortrace.schemas.records import Interaction
from tutortrace.schemas.roles import Key
from tutortrace.schemas.turns import InteractionReceipt
from tutortrace.serving.engine import posting
from tutortrace.serving.engine.appending import NotAppendedError, append, is_append
from tutortrace.serving.engine.checkpointing import renew_checkpoints
from tutortrace.serving.engine.lookup import ViewRequest
from tutortrace.serving.engine.posting import Post
from tutortrace.serving.engine.sums import fold
from tutortrace.serving.engine.unit_of_work import StaleViewError
from tutortrace.serving.engine.view import View
from tutortrace.serving.engine.worker import Worker

BULK_ANSWERS = 128  # in a post that gets a thread of its own
FOLD_SECONDS = 0.5  # after an append, by when other workers can learn from it

log = logging.getLogger("tutortrace")


class Read(NamedTuple):
    """A question about one student. Those with the same `answer` share a call to it."""

    answer: Callable[[Sequence[tuple[View, Any]]], Sequence[Any]]
    request: Any
    is_bulk: bool = False
    check: Callable[[View, Any], None] | None = None  # raises before the job's post is stored


@dataclass
class Job:
    """A post, a read, or a post whose receipt gets the read's reply as its `recommendation`."""

    key: Key
    interactions: Sequence[Interaction] | None
    read: Read | None
    sent_at: int | None = None
    arrived_at: int = field(default_factory=lambda: clock.now())
    receipt: InteractionReceipt | None = None
    result: Future[Any] = field(default_factory=Future)

    @property
    def student_ids(self) -> set[str]:
        posted = {answer.student_id for answer in self.interactions or ()}
        return posted | {self.read.request.student_id} if self.read else posted

    def post(self, view: View) -> Post:
        return Post.screened(view, self.interactions or (), self.arrived_at, self.sent_at)

    def check(self, view: View) -> None:
        if self.read:
            view.student_row(self.read.request.student_id)
            if self.read.check and self.interactions is not None:
                self.read.check(view, self.read.request)

    def finish(self, reply: Any = None) -> None:
        if self.receipt is None:
            return self.result.set_result(reply)
        if reply is not None:
            self.receipt.recommendation = reply
        self.result.set_result(self.receipt)

    def fail(self, error: Exception) -> None:
        if self.receipt is None:
            return self.result.set_exception(error)
        log.warning("Answers were stored, but not followed by a recommendation: %s", error)
        self.result.set_result(self.receipt)


class Lane:
    """One thread, whose next batch is all that queued during the last. It never waits for more."""

    def __init__(self, name: str, step: Callable[[list[Job]], list[Job]]) -> None:
        """`step` returns the jobs that it has put off."""
        self._step, self._thread = step, ThreadPoolExecutor(1, f"tutortrace {name}")
        self._queue: list[Job] = []
        self._is_running, self._lock = False, threading.Lock()

    def add(self, job: Job) -> None:
        with self._lock:
            self._queue.append(job)
            was_running, self._is_running = self._is_running, True
        if not was_running:
            self._thread.submit(self._run)

    def _run(self) -> None:
        put_off: list[Job] = []
        while True:
            with self._lock:
                jobs, self._queue = put_off + self._queue, []
                self._is_running = bool(jobs)
            if not jobs:
                return
            try:
                put_off = self._step(jobs)
            except Exception as error:
                put_off = []
                for job in jobs:
                    job.fail(error)


class Engine:
    """Jobs with a post have one lane and plain reads another, so a read never waits for the disk.

    A job that would hold up its lane gets a thread of its own.
    """

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._posts, self._reads = Lane("posts", self._step), Lane("reads", self._step)
        self._pool = ThreadPoolExecutor(worker.settings.max_requests, "tutortrace bulk")
        self._fold_timer: threading.Timer | None = None
        self._timer_lock = threading.Lock()

    def submit(
        self,
        key: Key,
        interactions: Sequence[Interaction] | None = None,
        read: Read | None = None,
        sent_at: int | None = None,
    ) -> Future[Any]:
        """A receipt comes only once its answers are on the disk."""
        job = Job(key, interactions, read, sent_at)
        job.result.set_running_or_notify_cancel()  # a sender who leaves cancels nothing
        if len(interactions or ()) >= BULK_ANSWERS or (read and read.is_bulk):
            self._pool.submit(self._run_alone, job)
        else:
            (self._reads if interactions is None else self._posts).add(job)
        return job.result

    def _step(self, jobs: list[Job]) -> list[Job]:
        """Raises only before it has touched any of the jobs."""
        requests = [ViewRequest(job.key, job.student_ids, job.interactions or ()) for job in jobs]
        views, put_off, posting_students = self._worker.views(requests), [], set[str]()
        ready: list[tuple[Job, View]] = []
        posts: list[tuple[Job, Post]] = []
        for job, view in zip(jobs, views, strict=True):
            try:
                job.check(view)
                post = job.post(view)
                if not posting_students.isdisjoint(post.batches):
                    put_off.append(job)
                elif not (_are_quick_to_load(view) and is_append(post)):
                    self._pool.submit(self._run_alone, job)
                elif post.batches:
                    posts.append((job, post))
                else:
                    job.receipt = job.receipt if job.interactions is None else post.receipt({})
                    ready.append((job, view))
                posting_students.update(post.batches)
            except Exception as error:
                job.fail(error)
        for job, view in self._append(posts) if posts else ():
            if job.read and len(jobs) > 1:  # under load, the graph runs beside the next commit
                job.interactions = None
                self._reads.add(job)
            else:
                ready.append((job, view))
        _answer(ready)
        return put_off

    def _append(self, posts: list[tuple[Job, Post]]) -> list[tuple[Job, View]]:
        """Returns the jobs whose answers it has stored."""
        try:
            receipts = append([post for _, post in posts])
        except NotAppendedError:
            for job, _ in posts:
                self._pool.submit(self._run_alone, job)
            return []
        except Exception as error:
            for job, _ in posts:
                job.fail(error)
            return []
        finally:
            self._schedule_fold()
        for (job, _), receipt in zip(posts, receipts, strict=True):
            job.receipt = receipt
        return [(job, post.view) for job, post in posts]

    def _run_alone(self, job: Job) -> None:
        try:
            view = self._worker.view(job.student_ids, job.key)
            job.check(view)
            if job.interactions is not None:
                job.receipt = posting.store(job.post(view))
                view = self._worker.view(job.student_ids, job.key) if job.read else view
        except StaleViewError:
            return self._run_alone(job)
        except Exception as error:
            return job.fail(error)
        _answer([(job, view)])

    def _schedule_fold(self) -> None:
        with self._timer_lock:
            if self._fold_timer is None:
                self._fold_timer = threading.Timer(FOLD_SECONDS, self._fold_appended)
                self._fold_timer.daemon = True
                self._fold_timer.start()

    def _fold_appended(self) -> None:
        self._fold_timer = None
        try:
            fold(self._worker.database)
        except (sa.exc.SQLAlchemyError, OSError):
            log.debug("The next poll folds the answers.", exc_info=True)

    def do_chores(self) -> None:
        """Folds what a timer or a killed worker has left, and takes checkpoints that are due."""
        fold(self._worker.database)
        caches = self._worker.caches
        renew_checkpoints(caches, caches.students.take_due())

    def close(self) -> None:
        if timer := self._fold_timer:
            timer.cancel()
            self._fold_appended()


def _are_quick_to_load(view: View) -> bool:
    rows = (view.status.students[stored_id] for stored_id in view.stored_ids.values())
    return all(view.caches.students.is_quick_to_load(row, view.catalogue) for row in rows)


def _answer(jobs: Sequence[tuple[Job, View]]) -> None:
    """Finishes the jobs. One request's fault fails no other."""
    by_kind = defaultdict(list)
    for job, view in jobs:
        if job.read:
            by_kind[job.read.answer].append((job, view, job.read.request))
        else:
            job.finish()
    for answer, reads in by_kind.items():
        try:
            replies = answer([(view, request) for _, view, request in reads])
        except Exception as error:
            is_outage = isinstance(error, sa.exc.SQLAlchemyError)
            for job, view, _ in reads:
                if is_outage or len(reads) == 1:
                    job.fail(error)
                else:
                    _answer([(job, view)])
        else:
            for (job, *_), reply in zip(reads, replies, strict=True):
                job.finish(reply)
