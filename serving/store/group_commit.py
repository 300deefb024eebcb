"""Commits one process's concurrent writes together, so that they share statements and a flush."""

import threading
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import sqlalchemy as sa

from tutortrace.serving.store import connections
from tutortrace.serving.store.database import Database

# PostgreSQL lets writers pass each other, so none waits longer than this for another's locks.
PATIENCE_SECONDS = 0.2
MOST_WRITES = 64  # in one transaction

Request = TypeVar("Request", bound=Collection[str])
Result = TypeVar("Result")


@dataclass(eq=False)
class _Write(Generic[Request, Result]):
    request: Request
    woken: threading.Event = field(default_factory=threading.Event)
    leads: bool = False
    result: Result | None = None
    error: BaseException | None = None


class GroupCommit(Generic[Request, Result]):
    """No write waits for company: a transaction takes those that queued during the one before.

    A request is a collection of keys, and two that share a key never share a transaction.
    """

    def __init__(
        self,
        database: Database,
        write: Callable[[sa.Connection, Sequence[Request]], Sequence[Result]],
    ) -> None:
        """`write` returns a result for each request."""
        self._database, self._write = database, write
        self._queue: deque[_Write[Request, Result]] = deque()
        self._lock, self._busy = threading.Lock(), False

    def __call__(self, request: Request) -> Result:
        """Returns once the write is on the disk."""
        own: _Write[Request, Result] = _Write(request)
        self._wait_for_turn(own)
        if own.leads:
            with self._leading():
                self._commit_together(own)
        if own.error:
            raise own.error
        if own.result is not None:
            return own.result
        with self._database.write() as connection:
            return self._write(connection, [request])[0]

    def _wait_for_turn(self, own: _Write[Request, Result]) -> None:
        """Waits until the write leads, has been tried by another, or has waited long enough."""
        with self._lock:
            if not self._busy:
                self._busy = own.leads = True
                return
            self._queue.append(own)
        one_writer = self._database.file is not None
        if own.woken.wait(connections.WAIT_SECONDS if one_writer else PATIENCE_SECONDS):
            return
        with self._lock:
            if own in self._queue:
                self._queue.remove(own)
                own.error = sa.exc.TimeoutError(connections.BUSY) if one_writer else None
                return
        own.woken.wait()

    @contextmanager
    def _leading(self) -> Iterator[None]:
        try:
            yield
        finally:
            with self._lock:
                self._busy = bool(self._queue)
                if self._queue:
                    successor = self._queue.popleft()
                    successor.leads = True
                    successor.woken.set()

    def _commit_together(self, own: _Write[Request, Result]) -> None:
        """A write that is left with neither a result nor an error must be tried again, alone."""
        group, results = [own], None
        try:
            with self._database.write() as connection:
                group += self._companions(own)
                if len(group) > 1 and self._database.file is None:
                    limit = f"SET LOCAL lock_timeout = {round(1000 * PATIENCE_SECONDS)}"
                    connection.exec_driver_sql(limit)
                results = self._write(connection, [write.request for write in group])
            for write, result in zip(group, results, strict=True):
                write.result = result
        except BaseException as error:
            # A commit that failed may have taken effect, so it is never repeated.
            if len(group) == 1 or results is not None or not isinstance(error, Exception):
                for write in group:
                    write.error = error
        finally:
            for write in group[1:]:
                write.woken.set()

    def _companions(self, own: _Write[Request, Result]) -> list[_Write[Request, Result]]:
        keys, taken = set(own.request), []
        with self._lock:
            for write in list(self._queue)[: MOST_WRITES - 1]:
                if keys.isdisjoint(write.request):
                    self._queue.remove(write)
                    taken.append(write)
                keys.update(write.request)  # also if it stays, so that none with its keys passes it
        return taken
