"""PostgreSQL: its URLs, and the time limits that keep one stuck peer from stopping the others.

Every limit is set for one transaction, because a pooler in transaction mode carries no setting
from one transaction to the next.
"""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict

from tutortrace.serving.store import sql
from tutortrace.serving.store.backends import pool

STATEMENT_SECONDS = 60  # of one statement in a write
IDLE_SECONDS = 30  # that a write may keep its locks while its client sends nothing
WRITER = "tutortrace write"  # the application_name of a write that has these limits
MIGRATION_LOCK = 0x7475_746F_72  # any number that all replicas agree on
SEVERAL_HOSTS = re.compile(r"[\w+]+://((?:[^/]*@)?[^@/?]*,[^@/?]*(?:[/?][^@]*)?)")

# A restore takes this table first too, so it waits for whole transactions and cannot deadlock with
# them. LOCK takes no snapshot, so a read that waited for a restore sees the restored rows.
AFTER_RESTORES = "LOCK TABLE state IN ACCESS SHARE MODE"
NO_TIME_LIMITS = "".join(
    f"SET LOCAL {limit}_timeout = 0;"
    for limit in ("lock", "statement", "idle_in_transaction_session")
)
END_STALLED_WRITES = sa.text(
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
    " WHERE datname = current_database() AND usename = current_user AND application_name = :writer"
    " AND wait_event_type = 'Client' AND state_change < now() - make_interval(secs => :seconds)"
)

log = logging.getLogger("tutortrace")


def parse_url(text: str) -> sa.URL:
    """SQLAlchemy cannot read libpq's `host:port,host:port`, so libpq reads those."""
    several = SEVERAL_HOSTS.fullmatch(text)
    if several is None:
        return sa.make_url(text).set(drivername="postgresql+psycopg")
    try:
        parameters = conninfo_to_dict(f"postgresql://{several[1]}")
    except psycopg.ProgrammingError:  # its message would show the password
        raise sa.exc.ArgumentError from None
    query = {"target_session_attrs": "read-write"} | {k: str(v) for k, v in parameters.items()}
    return sa.URL.create("postgresql+psycopg", password=query.pop("password", None), query=query)


class Postgres:
    def __init__(self, url: str) -> None:
        wait = pool.WAIT_SECONDS
        self.engine = pool.create_engine(
            parse_url(url), connect_timeout=wait, tcp_user_timeout=1000 * wait
        )
        sa.event.listen(self.engine, "connect", self._configure)
        sa.event.listen(self.engine, "handle_error", _report_as_outage)
        self._lock_timeout = f"lock_timeout = '{wait}s'"
        self.behind_pooler = False
        # Writers that wait for a lock must leave connections for the readers.
        self._writers = threading.Semaphore(pool.POOL_SIZE)

    def _configure(self, connection: psycopg.Connection[Any], _: Any) -> None:
        """A pooler makes up the process id that it announces, and may lose prepared statements."""
        if connection.execute("SELECT pg_backend_pid()").fetchone() == (
            connection.info.backend_pid,
        ):
            connection.execute(f"SET {self._lock_timeout}")
        else:
            connection.prepare_threshold, self.behind_pooler = None, True

    def connect(self) -> AbstractContextManager[sa.Connection]:
        return self.read() if self.behind_pooler else self.engine.connect()

    def read(self) -> AbstractContextManager[sa.Connection]:
        return self._transaction(
            "BEGIN ISOLATION LEVEL REPEATABLE READ;"
            f"SET LOCAL {self._lock_timeout}; {AFTER_RESTORES}"
        )

    @contextmanager
    def write(self, lock_seconds: float | None = None) -> Iterator[sa.Connection]:
        begin = (
            f"BEGIN; SET LOCAL lock_timeout = '{lock_seconds or pool.WAIT_SECONDS}s';"
            f"SET LOCAL statement_timeout = '{STATEMENT_SECONDS}s';"
            f"SET LOCAL idle_in_transaction_session_timeout = '{IDLE_SECONDS}s';"
            f"SET LOCAL application_name = '{WRITER}'; {AFTER_RESTORES}"
        )
        try:
            with pool.write_slot(self._writers), self._transaction(begin) as connection:
                yield connection
        except sa.exc.OperationalError as error:
            if isinstance(error.orig, errors.LockNotAvailable) and not lock_seconds:
                self._end_stalled_writes()
            raise

    def migrating(self) -> AbstractContextManager[sa.Connection]:
        lock = f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK})"
        return self._transaction(f"BEGIN; {NO_TIME_LIMITS} {lock}")

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sa.Connection]:
        """A read commits too, since psycopg forgets every prepared statement at a rollback."""
        with self.engine.connect() as connection:  # which rolls back when it is closed
            sql.execute(connection, begin)
            yield connection
            sql.execute(connection, "COMMIT")

    def _end_stalled_writes(self) -> None:
        """The server's own limits miss a client that stopped inside a pipeline of statements,
        which is how a bulk insert is sent: such a session is neither idle nor running one.
        """
        with self.engine.connect() as connection:
            values = {"writer": WRITER, "seconds": IDLE_SECONDS}
            if connection.execute(END_STALLED_WRITES, values).first():
                log.warning("Ended a write whose client was silent for %s s.", IDLE_SECONDS)


def _report_as_outage(context: sa.engine.ExceptionContext) -> Exception | None:
    error = context.original_exception
    code = getattr(error, "sqlstate", None)
    if code in sql.CONNECTION_LOST:
        context.is_disconnect = True  # after a failover, the next connection finds the primary
    return sa.exc.OperationalError(context.statement, None, error) if code in sql.PASSING else None
