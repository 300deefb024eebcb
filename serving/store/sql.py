"""Plain SQL, for the engine's statements and for bulk writes. All else is SQLAlchemy Core.

It has a ? for each value, and must suit both databases. SQLite gives a boolean as 0 or 1.
"""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from types import NoneType
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

T = TypeVar("T")
Row = Sequence[Any]
CHUNK = 500  # rows in one statement, whose values databases limit
# PostgreSQL's errors that pass by themselves, though the driver files them under faults of the
# program. The first two mean a failover and a write that was ended, the others a restore.
CONNECTION_LOST = ("25006", "25P03")
PASSING = (*CONNECTION_LOST, "42P01", "42703")
# Python's sqlite3 looks for an adapter of every value but an int, a float, a str or a bytearray.
QUICK_TO_BIND: dict[frozenset[type], type] = {frozenset({bool}): int, frozenset({bytes}): bytearray}


def on_sqlite(connection: sa.Connection) -> bool:
    return connection.dialect.name == "sqlite"


def execute(connection: sa.Connection, sql: str, values: Row = ()) -> list[Any]:
    """Runs on the driver's own cursor, since SQLAlchemy's work would cost more than the query."""
    driver: Any = connection.connection.dbapi_connection
    try:
        cursor = driver.execute(_marked(connection, sql), values)
        return cursor.fetchall() if on_sqlite(connection) or cursor.rownumber is not None else []
    except connection.dialect.loaded_dbapi.Error as error:
        raise _translated(connection, error) from error


def _translated(connection: sa.Connection, error: Any) -> sa.exc.DBAPIError:
    """Does what SQLAlchemy does with a driver's error."""
    dbapi = connection.dialect.loaded_dbapi
    if getattr(error, "sqlstate", None) in CONNECTION_LOST or connection.dialect.is_disconnect(
        error, connection.connection, None
    ):
        connection.invalidate(error)
        connection.engine.dispose()  # the others lead to the same server
    kinds = dbapi.OperationalError, dbapi.InterfaceError
    if isinstance(error, kinds) or getattr(error, "sqlstate", None) in PASSING:
        return sa.exc.OperationalError(None, None, error)
    return sa.exc.DatabaseError(None, None, error)


def execute_many(connection: sa.Connection, sql: str, rows: list[tuple[Any, ...]]) -> None:
    if rows:
        connection.exec_driver_sql(_marked(connection, sql), rows)


def execute_for(
    connection: sa.Connection, sql: str, rows: Sequence[Row], leading: Row = ()
) -> list[Any]:
    """Runs a statement that has `VALUES {rows}`, a chunk at a time. `leading` values go first."""
    results: list[Any] = []
    for chunk in in_chunks(rows):
        marks = ", ".join([f"({', '.join('?' * len(chunk[0]))})"] * len(chunk))
        results += execute(connection, sql.format(rows=marks), [*chain(leading, *chunk)])
    return results


def insert_many(
    connection: sa.Connection, table: str, names: Sequence[str], rows: Sequence[Row]
) -> None:
    """Leaves out the columns that are null throughout, so they must have no default."""
    columns: dict[str, Iterable[Any]] = {}
    for name, values in zip(names, zip(*rows, strict=True), strict=True):
        kinds = set(map(type, values))
        if on_sqlite(connection) and (plain := QUICK_TO_BIND.get(frozenset(kinds))):
            columns[name] = map(plain, values)
        elif kinds != {NoneType}:
            columns[name] = values
    sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
    execute_many(connection, sql, list(zip(*columns.values(), strict=True)))


def where_in(
    connection: sa.Connection, statement: Any, column: sa.ColumnElement[T], values: Collection[T]
) -> list[Any]:
    """Runs a Core statement for the rows whose column is among the values, a chunk at a time."""
    chunks = in_chunks(list(values))
    results = (connection.execute(statement.where(column.in_(chunk))) for chunk in chunks)
    return [row for result in results if result.returns_rows for row in result]


def upsert(connection: sa.Connection, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """Returns an insert that takes `on_conflict_do_update`."""
    return (sqlite if on_sqlite(connection) else postgresql).insert(table)


def digest(*texts: str) -> bytes:
    """Returns a short key for texts that may be too long for an index."""
    return hashlib.sha256("\0".join(texts).encode()).digest()[:16]


def in_chunks(values: Sequence[T], size: int = CHUNK) -> Iterator[Sequence[T]]:
    return (values[start : start + size] for start in range(0, len(values), size))


def _marked(connection: sa.Connection, sql: str) -> str:
    return sql if on_sqlite(connection) else sql.replace("?", "%s")
