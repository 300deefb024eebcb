"""How many connections a process opens to either database, and how long it waits."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

WAIT_SECONDS = 10  # for a lock or a connection, before the store counts as unavailable
POOL_SIZE, OVERFLOW = 8, 10  # kept open, and opened besides under load
BUSY = "other writers hold the database"


def create_engine(url: sa.URL, **connect_args: Any) -> sa.Engine:
    """Transactions are begun and ended in SQL, since each kind has its own locks and limits."""
    return sa.create_engine(
        url,
        connect_args=connect_args,
        isolation_level="AUTOCOMMIT",
        pool_size=POOL_SIZE,
        max_overflow=OVERFLOW,
        pool_use_lifo=True,  # the last one used has its pages and statements cached
        pool_timeout=WAIT_SECONDS,
        hide_parameters=True,  # error messages reach logs, and ids must not
    )


@contextmanager
def write_slot(writers: "threading.Semaphore | threading.Lock") -> Iterator[None]:
    """Waits for a place among this process's writers."""
    if not writers.acquire(timeout=WAIT_SECONDS):
        raise sa.exc.TimeoutError(BUSY)
    try:
        yield
    finally:
        writers.release()
