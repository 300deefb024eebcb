"""How many connections a process opens to either database, and how long it waits."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

WAIT_SECONDS = 10  # for a lock or a connection, before the store counts as unavailable
POOL_SIZE = 8  # kept open; SQLAlchemy opens up to ten more under load
BUSY = "other writers hold the database"


def create_engine(url: sa.URL, **connect_args: Any) -> sa.Engine:
    # Parameters are hidden because error messages reach logs, and ids must not.
    return sa.create_engine(
        url,
        connect_args=connect_args,
        pool_size=POOL_SIZE,
        pool_use_lifo=url.get_backend_name() == "sqlite",  # the last one used has the pages cached
        pool_timeout=WAIT_SECONDS,
        hide_parameters=True,
    )


@contextmanager
def turn(writers: threading.Semaphore) -> Iterator[None]:
    """Waits for a place among this process's writers."""
    if not writers.acquire(timeout=WAIT_SECONDS):
        raise sa.exc.TimeoutError(BUSY)
    try:
        yield
    finally:
        writers.release()
