"""PostgreSQL: its URLs, and the time limits that keep one stuck peer from stopping the others.

Every limit is set for one transaction, because a pooler in transaction mode carries no setting
from one transaction to the next.
"""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg import errors, pq
from psycopg.conninfo import conninfo_to_dict

from tutortrace.serving.store import connections

STATEMENT_SECONDS = 60  # of one statement in a write
IDLE_SECONDS = 30  # that a write may keep its locks while its client sends nothing
WRITER = "tutortrace write"  # the application_name of a write that has these limits
MIGRATION_LOCK = 0x7475_746F_72  # any number that all replicas agree on
SEVERAL_HOSTS = re.compile(r"[\w+]+://((?:[^/]*@)?[^@/?]*,[^@/?]*(?:[/?][^@]*)?)")

# A restore takes this table first too, so it waits for whole transactions and cannot deadlock with
# them. LOCK takes no snapshot, so a read that waited for a restore sees the restored rows.
AFTER_RESTORES = "LOCK TABLE state IN ACCESS SHARE MODE"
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
        given = conninfo_to_dict(f"postgresql://{several[1]}")
    except psycopg.ProgrammingError:  # its message would show the password
        raise sa.exc.ArgumentError from None
    query = {"target_session_attrs": "read-write"} | {k: str(v) for k, v in given.items()}
    return sa.URL.create("postgresql+psycopg", password=query.pop("password", None), query=query)


class Postgres:
    def __init__(self, url: str) -> None:
        wait = connections.WAIT_SECONDS
        self.engine = connections.create_engine(
            parse_url(url), connect_timeout=wait, tcp_user_timeout=1000 * wait
        )
        sa.event.listen(self.engine, "connect", _detect_pooler, insert=True)
        sa.event.listen(self.engine, "handle_error", _report_as_outage)
        self.connections = connections.Connections(self.engine)
        self._lock_timeout = f"SET LOCAL lock_timeout = '{wait}s'"
        # Writers that wait for a lock must leave connections for the readers.
        self._writers = threading.Semaphore(connections.POOL_SIZE)

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with self.connections.borrowed() as connection:
            _command(
                connection,
                f"BEGIN ISOLATION LEVEL REPEATABLE READ; {self._lock_timeout}; {AFTER_RESTORES}",
            )
            yield connection
            _command(connection, "ROLLBACK")

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        try:
            with connections.turn(self._writers), self.connections.borrowed() as connection:
                _command(
                    connection,
                    f"BEGIN; {self._lock_timeout};"
                    f"SET LOCAL statement_timeout = '{STATEMENT_SECONDS}s';"
                    f"SET LOCAL idle_in_transaction_session_timeout = '{IDLE_SECONDS}s';"
                    f"SET LOCAL application_name = '{WRITER}'; {AFTER_RESTORES}",
                )
                yield connection
                _command(connection, "COMMIT")
        except sa.exc.OperationalError as error:
            if isinstance(error.orig, errors.LockNotAvailable):
                self._end_stalled_writes()
            raise

    @contextmanager
    def migrating(self) -> Iterator[sa.Connection]:
        with self.engine.begin() as connection:
            for limit in ("lock", "statement", "idle_in_transaction_session"):
                connection.exec_driver_sql(f"SET LOCAL {limit}_timeout = 0")
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(MIGRATION_LOCK)))
            yield connection

    def _end_stalled_writes(self) -> None:
        """The server's own limits miss a client that stopped inside a pipeline of statements,
        which is how a bulk insert is sent: such a session is neither idle nor running one.
        """
        with suppress(sa.exc.SQLAlchemyError), self.engine.begin() as connection:
            values = {"writer": WRITER, "seconds": IDLE_SECONDS}
            if connection.execute(END_STALLED_WRITES, values).first():
                log.warning("Ended a write whose client was silent for %s s.", IDLE_SECONDS)


def _command(connection: sa.Connection, sql: str) -> None:
    """Begins or ends a transaction in one round trip, through libpq itself.

    That costs a tenth of psycopg's way, which also forgets every prepared statement at a rollback.
    """
    driver: Any = connection.connection.dbapi_connection
    try:
        result = driver.pgconn.exec_(sql.encode())
        if driver.closed:
            raise psycopg.OperationalError(driver.pgconn.get_error_message())
        if result.status != pq.ExecStatus.COMMAND_OK:
            raise errors.error_from_result(result)
    except psycopg.Error as error:
        connection._handle_dbapi_exception(error, sql, None, None, None)


def _detect_pooler(connection: psycopg.Connection[Any], _: Any) -> None:
    """A pooler makes up the process id that it announces, and may lose prepared statements."""
    served_by = connection.execute("SELECT pg_backend_pid()").fetchone()
    connection.rollback()
    if served_by != (connection.info.backend_pid,):
        connection.prepare_threshold = None


def _report_as_outage(context: sa.engine.ExceptionContext) -> Exception | None:
    """These pass by themselves, but the driver files them under faults of the program."""
    error = context.original_exception
    if isinstance(error, errors.ReadOnlySqlTransaction | errors.IdleInTransactionSessionTimeout):
        context.is_disconnect = True  # after a failover, the next connection finds the primary
    elif not isinstance(error, errors.UndefinedTable | errors.UndefinedColumn):  # in a restore
        return None
    return sa.exc.OperationalError(context.statement, None, error)
