"""How many connections a process opens to either database, and how long it waits."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import sqlalchemy as sa

WAIT_SECONDS = 10  # for a lock or a connection, before the store counts as unavailable
POOL_SIZE, OVERFLOW = 8, 10  # kept open, and opened besides under load
AT_HAND = 4  # of those kept open, that stay outside of SQLAlchemy's pool
BUSY = "other writers hold the database"


def create_engine(url: sa.URL, **connect_args: Any) -> sa.Engine:
    # Parameters are hidden because error messages reach logs, and ids must not.
    return sa.create_engine(
        url,
        connect_args=connect_args,
        pool_size=POOL_SIZE - AT_HAND,
        max_overflow=OVERFLOW + AT_HAND,
        pool_use_lifo=url.get_backend_name() == "sqlite",  # the last one used has the pages cached
        pool_timeout=WAIT_SECONDS,
        hide_parameters=True,
    )


class Connections:
    """Lends connections. A trip through the pool costs as much as a request's queries do.

    The borrower begins and ends the transaction on the driver. One that raises has it rolled back.
    """

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._at_hand: list[sa.Connection] = []
        self._waiting: set[int] = set()  # threads at the pool, which those at hand would starve

    @contextmanager
    def borrowed(self) -> Iterator[sa.Connection]:
        at_hand = self._at_hand
        try:
            connection = at_hand.pop()
        except IndexError:
            connection = self._from_pool()
        try:
            yield connection
        except BaseException:
            if connection.invalidated:  # the others lead to the same server
                self._give_back()
            connection.close()
            raise
        if at_hand is self._at_hand and len(at_hand) < AT_HAND and not self._waiting:
            at_hand.append(connection)
        else:
            connection.close()

    def _from_pool(self) -> sa.Connection:
        self._waiting.add(threading.get_ident())
        try:
            connection = self._engine.connect()
        finally:
            self._waiting.remove(threading.get_ident())
        connection.begin()  # this sends nothing, and leaves rolling back to `close`
        return connection

    def _give_back(self) -> None:
        at_hand, self._at_hand = self._at_hand, []
        with suppress(IndexError):  # other threads may be taking from it too
            while connection := at_hand.pop():
                connection.invalidate()
                connection.close()

    def close(self) -> None:
        self._give_back()
        self._engine.dispose()


@contextmanager
def turn(writers: "threading.Semaphore | threading.Lock") -> Iterator[None]:
    """Waits for a place among this process's writers."""
    if not writers.acquire(timeout=WAIT_SECONDS):
        raise sa.exc.TimeoutError(BUSY)
    try:
        yield
    finally:
        writers.release()
