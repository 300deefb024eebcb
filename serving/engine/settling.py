"""Works off the backlog of relearning, in one process at a time and in a share of its time."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import sqlalchemy as sa

from tutortrace.schemas import clock
from tutortrace.serving.engine.relearning import replay_store, replay_unsettled
from tutortrace.serving.engine.sweeping import check_new_rules
from tutortrace.serving.engine.unit_of_work import StaleViewError
from tutortrace.serving.engine.worker import Worker
from tutortrace.serving.store.database import Database
from tutortrace.serving.store.derived import backlog

LEASE_MS = 8000  # after which another process takes over from one that was killed
SHARE = 0.25  # of the time, that relearning may take beside a service
BURST_SECONDS = 1.0  # of work, that needs no rest until it has ended
LARGE_STORE = 200_000  # answers, whose replay takes too much memory for a worker
# In a large store most estimates hardly move, and writing them is most of the work.
TOLERANCE = 0.02


class StoppedError(Exception):
    """The process is ending. Whoever comes next goes on from there."""


class Pace:
    """Keeps work within its share of the time, by resting between its pieces."""

    def __init__(self, share: float = SHARE) -> None:
        self.stopping, self._share = threading.Event(), share
        self._since = time.monotonic()

    def start(self) -> None:
        self._since = time.monotonic()

    def rest(self, after: float = 0) -> None:
        """Rests for the work since the last rest, if that took over `after` seconds."""
        if (worked := time.monotonic() - self._since) > after:
            self.stopping.wait(worked * (1 / self._share - 1))
            self.start()

    def __call__(self, done: float, note: str) -> None:
        self.rest(after=BURST_SECONDS)
        if self.stopping.is_set():
            raise StoppedError


def settle(worker: Worker, pace: Pace) -> None:
    """Does nothing while another process is at it. A change meanwhile stays in the backlog."""
    database = worker.database
    with _lease(database) as is_ours, suppress(StaleViewError, StoppedError):
        if not is_ours:
            return
        pace.start()
        check_new_rules(database)
        with database.read() as connection:
            due = backlog.read(connection)
        if due.needs_replay:
            tolerance = TOLERANCE if due.answers > LARGE_STORE else 0
            replay_store(database, worker.promoted_prior, pace, tolerance)
        elif due.unsettled:
            replay_unsettled(database, worker.view().predictor.live, pace)


@contextmanager
def _lease(database: Database) -> Iterator[bool]:
    until, released = clock.now() + LEASE_MS, threading.Event()
    with database.write() as connection:
        is_ours = backlog.lease(connection, until)
    if not is_ours:
        yield False
        return

    def move_end(end: int) -> None:
        nonlocal until
        with suppress(sa.exc.SQLAlchemyError), database.write() as connection:
            until = end if backlog.lease(connection, end, until) else until

    def renew() -> None:
        while not released.wait(LEASE_MS / 3000):
            move_end(clock.now() + LEASE_MS)

    renewing = threading.Thread(target=renew, daemon=True)
    renewing.start()
    try:
        yield True
    finally:
        released.set()
        renewing.join()
        move_end(0)
