"""Lets an import's portions share a commit, for as long as no other writer wants the store.

A student's answers land all over the index of answers by item, and a commit writes each page that
they touched. In a large store that is a page for every answer, unless transactions grow with it.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import sqlalchemy as sa

from tutortrace.serving.engine.unit_of_work import UnitOfWork
from tutortrace.serving.store.backends.sqlite import Sqlite
from tutortrace.serving.store.database import Database

STORE_SHARE = 0.1  # a transaction adds about this share of the stored answers,
MOST_ANSWERS = 500_000  # but no more than are committed well within a waiting writer's patience
INDEX_BYTES = 48  # of an answer, with the free space in its page
CACHE_KB = 2**17, 2**19  # the least and the most


class ImportTransactions(ExitStack):
    """Leaving it commits what is still open, or rolls that back at an error."""

    def __init__(self, database: Database, stored: int) -> None:
        super().__init__()
        self._database, self._stored = database, stored
        self._connection: sa.Connection | None = None
        self._uncommitted, self._is_alone = 0, True

    @contextmanager
    def portion(self, student_ids: list[str], answers: int) -> Iterator[UnitOfWork]:
        backend = self._database.backend
        if self._connection is None:
            self._connection = self.enter_context(self._database.write())
            if isinstance(backend, Sqlite):
                size = min(max(CACHE_KB[0], self._stored * INDEX_BYTES // 1024), CACHE_KB[1])
                self._connection.exec_driver_sql(f"PRAGMA cache_size = -{size}")
        work = UnitOfWork(self._connection, student_ids)
        yield work
        work.finish()
        self._uncommitted += answers
        # Once somebody has had to wait, the service is in use, and every portion is committed.
        self._is_alone &= isinstance(backend, Sqlite) and not backend.is_awaited()
        if not self._is_alone or self._uncommitted >= min(STORE_SHARE * self._stored, MOST_ANSWERS):
            self.close()
            self._stored += self._uncommitted
            self._connection, self._uncommitted = None, 0
