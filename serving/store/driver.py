"""Plain SQL on the driver's own cursor, for the statements that every request runs.

SQLAlchemy's work on a statement costs ten times what SQLite's does. The SQL here has a ? for each
value and must suit both databases. Rows are tuples, in which SQLite gives a boolean as 0 or 1.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain
from types import NoneType
from typing import Any

import sqlalchemy as sa

Row = tuple[Any, ...]
Statement = tuple[str, Sequence[Any]]  # SQL and its values
AT_ONCE = 500  # rows in one statement, whose values databases limit
KEPT_CURSORS, KEPT_VALUES = 128, 256  # a cursor holds on to its last values and rows
# Python's sqlite3 looks for an adapter of every value but an int, a float, a str or a bytearray.
QUICK_TO_BIND: dict[frozenset[type], type] = {frozenset({bool}): int, frozenset({bytes}): bytearray}


def execute(connection: sa.Connection, sql: str, values: Sequence[Any] = ()) -> list[Row]:
    try:
        driver: Any = connection.connection.dbapi_connection
        if connection.dialect.name == "sqlite":
            return driver.execute(sql, values).fetchall()
        return _on_postgres(driver, connection.info, sql, values)
    except connection.dialect.loaded_dbapi.Error as error:
        # This raises what SQLAlchemy would have raised, and drops a connection that has died.
        connection._handle_dbapi_exception(error, sql, None, None, None)


def _on_postgres(driver: Any, kept: dict[Any, Any], sql: str, values: Sequence[Any]) -> list[Row]:
    """psycopg keeps its converters for as long as a cursor runs the same statement."""
    cursor, marked = kept.pop(sql, None) or (driver.cursor(binary=True), sql.replace("?", "%s"))
    cursor.execute(marked, values)
    rows = cursor.fetchall() if cursor.rownumber is not None else []
    if len(rows) + len(values) <= KEPT_VALUES and len(kept) < KEPT_CURSORS:
        kept[sql] = cursor, marked
    return rows


def insert_many(
    connection: sa.Connection, table: str, names: Sequence[str], rows: Sequence[Row]
) -> None:
    """Leaves out the columns that are null throughout, so they must have no default."""
    columns: dict[str, Iterable[Any]] = {}
    on_sqlite = connection.dialect.name == "sqlite"
    for name, values in zip(names, zip(*rows, strict=True), strict=True):
        kinds = set(map(type, values))
        if on_sqlite and (plain := QUICK_TO_BIND.get(frozenset(kinds))):
            columns[name] = map(plain, values)
        elif kinds != {NoneType}:
            columns[name] = values
    marks = ", ".join(["?" if on_sqlite else "%s"] * len(columns))
    statement = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks})"
    connection.exec_driver_sql(statement, list(zip(*columns.values(), strict=True)))


def execute_for(
    connection: sa.Connection,
    sql: str,
    rows: Sequence[Sequence[Any]],
    beside: Statement | None = None,
) -> list[Row]:
    """Runs a statement that has `VALUES {rows}`, on a few hundred rows at a time.

    `beside` is a write to another table, which on PostgreSQL shares the first round trip.
    """
    statements = [with_rows(sql, rows[n : n + AT_ONCE]) for n in range(0, len(rows), AT_ONCE)]
    if beside and statements and connection.dialect.name != "sqlite":
        first, values = statements[0]
        statements[0] = f"WITH beside AS ({beside[0]}) {first}", [*beside[1], *values]
    elif beside:
        execute(connection, *beside)
    return [row for statement in statements for row in execute(connection, *statement)]


def with_rows(sql: str, rows: Sequence[Sequence[Any]]) -> Statement:
    return _with_marks(sql, len(rows), len(rows[0])), [*chain.from_iterable(rows)]


@lru_cache(256)
def _with_marks(sql: str, count: int, width: int) -> str:
    row = f"({', '.join('?' * width)})"
    return sql.format(rows=", ".join([row] * count))
