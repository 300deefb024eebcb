"""The connection to SQLite or PostgreSQL, its two kinds of transaction, and migrations."""

import secrets
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from filelock import FileLock, Timeout
from sqlalchemy.dialects import postgresql, sqlite

from tutortrace import migrations
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.settings import Settings

T = TypeVar("T")
WAIT_SECONDS = 10  # for a lock or a connection, before the store counts as unavailable
CONNECTIONS = 8
MIGRATION_LOCK = 0x7475_746F_72  # any number that all replicas agree on


class Database:
    def __init__(self, url: str | sa.URL) -> None:
        """Connects, and brings the tables up to date."""
        try:
            url = sa.make_url(url)
        except sa.exc.ArgumentError:
            raise TutorTraceError("TUTORTRACE_DATABASE_URL is not a database URL.") from None
        self.file: Path | None = None
        # Parameters are hidden because error messages reach logs, and ids must not.
        pool = {"pool_size": CONNECTIONS, "pool_timeout": WAIT_SECONDS, "hide_parameters": True}
        if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
            self.file = Path(str(url.database))
            self.file.parent.mkdir(parents=True, exist_ok=True)
            arguments = {"timeout": WAIT_SECONDS, "isolation_level": None}
            self.engine = sa.create_engine(url, connect_args=arguments, **pool)
            sa.event.listen(self.engine, "connect", _configure_sqlite)
            self._writer, self._next_writer = threading.Lock(), FileLock(f"{self.file}.turn")
        elif url.get_backend_name() in ("postgresql", "postgres"):
            try:
                self.engine = sa.create_engine(
                    url.set(drivername="postgresql+psycopg"),
                    connect_args={
                        "connect_timeout": WAIT_SECONDS,
                        "tcp_user_timeout": 1000 * WAIT_SECONDS,
                    },
                    **pool,
                )
            except ModuleNotFoundError:
                raise TutorTraceError("PostgreSQL needs TutorTrace's `postgres` extra.") from None
        else:
            raise TutorTraceError("The database must be an SQLite file or PostgreSQL.")
        self.revision = self._upgrade()

    @classmethod
    def open(cls, settings: Settings) -> "Database":
        default = sa.URL.create("sqlite", database=str(settings.store_file))
        return cls(settings.database_url or default)

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """One snapshot for all its queries."""
        with self.engine.connect() as connection:
            if self.file:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """On the disk when the block ends."""
        with self._sqlite_write() if self.file else self.engine.begin() as connection:
            yield connection

    @contextmanager
    def _sqlite_write(self) -> Iterator[sa.Connection]:
        """SQLite's waiting writers only poll, so a busy import would starve them.

        Here a writer holds `_next_writer` while it waits, and the one at work cannot come back in
        ahead of it. A deferred transaction would fail, not wait, on meeting a writer.
        """
        if not self._writer.acquire(timeout=WAIT_SECONDS):
            raise sa.exc.TimeoutError("other writers hold the database")
        with ExitStack() as stack:
            stack.callback(self._writer.release)
            connection = stack.enter_context(self.engine.begin())
            try:
                with self._next_writer.acquire(WAIT_SECONDS, poll_interval=0.001):
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
            except Timeout:
                raise sa.exc.TimeoutError("other writers hold the database") from None
            yield connection

    def empty_log(self) -> None:
        """Clears deleted rows from SQLite's write-ahead log, unless a long read still needs it."""
        if self.file:
            with closing(sqlite3.connect(self.file, timeout=1)) as connection:
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def backup(self, target: Path) -> None:
        """A consistent copy of a live SQLite store."""
        if not self.file:
            raise TutorTraceError("Back up a PostgreSQL store with pg_dump.")
        if target.exists():
            raise TutorTraceError(f"{target} exists already.")
        partial = target.with_name(f"{target.name}.{secrets.token_hex(4)}.partial")
        partial.write_bytes(b"")
        with closing(sqlite3.connect(self.file)) as live, closing(sqlite3.connect(partial)) as copy:
            live.backup(copy)
        partial.replace(target)

    def _upgrade(self) -> str:
        from alembic import command
        from alembic.config import Config
        from alembic.runtime.migration import MigrationContext
        from alembic.script import ScriptDirectory

        config = Config()
        config.set_main_option("script_location", migrations.__path__[0].replace("%", "%%"))
        known = [script.revision for script in ScriptDirectory.from_config(config).walk_revisions()]
        if self.file:  # switching to WAL does not wait for other openers
            with FileLock(f"{self.file}.lock"), self.engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        with self.read() as connection:
            current = MigrationContext.configure(connection).get_current_revision()
        if current is not None and current not in known:
            raise TutorTraceError(
                f"The database has format {current}, and this release knows up to {known[0]}. "
                "Upgrade TutorTrace.",
                code="newer_format",
            )
        if current != known[0]:
            with self.write() as connection:
                if not self.file:
                    connection.execute(sa.select(sa.func.pg_advisory_xact_lock(MIGRATION_LOCK)))
                config.attributes["connection"] = connection
                command.upgrade(config, "head")
        return known[0]


def _configure_sqlite(connection: sqlite3.Connection, _: Any) -> None:
    # secure_delete, so that an erased student does not linger in free pages
    for pragma in ("synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"):
        connection.execute(f"PRAGMA {pragma}")


def upsert(connection: sa.Connection, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """An insert that takes `on_conflict_do_update`."""
    return (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(table)


def execute_many(connection: sa.Connection, sql: str, rows: list[tuple[Any, ...]]) -> None:
    """At the driver's level, for bulk work. `sql` has a ? for each value."""
    marked = sql if connection.dialect.paramstyle == "qmark" else sql.replace("?", "%s")
    connection.exec_driver_sql(marked, rows)


def in_chunks(values: Sequence[T], size: int = 500) -> Iterator[Sequence[T]]:
    """For `IN` lists, whose length databases limit."""
    return (values[start : start + size] for start in range(0, len(values), size))
