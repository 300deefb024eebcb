"""SQLite: one writer at a time, in the order of arrival, and its write-ahead log."""

import os
import sqlite3
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from filelock import FileLock, Timeout

from tutortrace.serving.permissions import (
    FILE_MODE,
    make_private_file,
    make_private_folder,
    restrict,
)
from tutortrace.serving.store import sql
from tutortrace.serving.store.backends import pool

if sys.platform != "win32":
    import fcntl

CHECKPOINT_SECONDS = 0.05  # of one attempt, which holds up the writers while it waits for readers


class Sqlite:
    def __init__(self, url: sa.URL) -> None:
        self.file = Path(str(url.database))
        make_private_folder(self.file.parent)
        make_private_file(self.file)  # SQLite gives its side files the same mode
        for suffix in ("-wal", "-shm", ".turn", ".lock"):
            restrict(Path(f"{self.file.resolve()}{suffix}"))
        self.engine = pool.create_engine(url, timeout=pool.WAIT_SECONDS)
        sa.event.listen(self.engine, "connect", _configure)
        self._writer = threading.Lock()
        self.next_writer = FileLock(f"{self.file}.turn", mode=FILE_MODE)
        self.opening = FileLock(f"{self.file}.lock", mode=FILE_MODE)

    def use_log(self) -> None:
        # Switching to WAL does not wait for other openers, so they take turns.
        with self.opening, self.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")

    def connect(self) -> sa.Connection:
        return self.engine.connect()

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with self.connect() as connection:  # which rolls back when it is closed
            sql.execute(connection, "BEGIN")
            yield connection

    @contextmanager
    def write(self, lock_seconds: float | None = None) -> Iterator[sa.Connection]:
        """SQLite's waiting writers only poll, so a busy import would starve them.

        Here a writer holds `next_writer` while it waits, and the one at work cannot come back in
        ahead of it. A deferred transaction would fail, not wait, on meeting a writer.
        """
        with pool.write_slot(self._writer), self.connect() as connection:
            with self.first_in_line():
                sql.execute(connection, "BEGIN IMMEDIATE")
            yield connection
            sql.execute(connection, "COMMIT")

    @contextmanager
    def first_in_line(self) -> Iterator[None]:
        if (descriptor := _lock_if_free(self.next_writer.lock_file)) is not None:
            try:
                yield
            finally:
                os.close(descriptor)
            return
        try:
            with self.next_writer.acquire(pool.WAIT_SECONDS, poll_interval=0.001):
                yield
        except Timeout:
            raise sa.exc.TimeoutError(pool.BUSY) from None

    def is_awaited(self) -> bool:
        """Whether a writer of another process may be waiting for the one that asks."""
        if (descriptor := _lock_if_free(self.next_writer.lock_file)) is not None:
            os.close(descriptor)
        return descriptor is None

    @contextmanager
    def migrating(self) -> Iterator[sa.Connection]:
        """Other openers wait at `opening`, however long this takes."""
        with self.opening, self.write() as connection:
            yield connection

    def empty_log(self, seconds: float) -> bool:
        """Tries for about this long. A full disk, like a reader, only puts the work off."""
        deadline = time.monotonic() + seconds
        with (
            suppress(sqlite3.OperationalError),
            closing(sqlite3.connect(self.file, timeout=CHECKPOINT_SECONDS)) as connection,
        ):
            while connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                if time.monotonic() >= deadline:
                    return False
                time.sleep(CHECKPOINT_SECONDS)
            return True
        return False


def _lock_if_free(path: str) -> int | None:
    """Takes the lock that `FileLock` would, which costs a tenth of a turn. Closing it frees it."""
    if sys.platform == "win32":
        return None
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, FILE_MODE)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        return None
    return descriptor


def _configure(connection: sqlite3.Connection, _: Any) -> None:
    # secure_delete, so that an erased student does not linger in free pages
    for pragma in ("synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"):
        connection.execute(f"PRAGMA {pragma}")
