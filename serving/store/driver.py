"""Plain SQL on the driver's own cursor, for the statements that every request runs.

SQLAlchemy's work on a statement costs ten times what SQLite's does. The SQL here has a ? for each
value and must suit both databases. Rows are tuples, in which SQLite gives a boolean as 0 or 1.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import sqlalchemy as sa

Row = tuple[Any, ...]
AT_ONCE = 500  # rows in one statement, whose values databases limit


def execute(connection: sa.Connection, sql: str, values: Sequence[Any] = ()) -> list[Row]:
    dialect = connection.dialect
    try:
        driver: Any = connection.connection.dbapi_connection
        if dialect.name == "sqlite":
            return driver.execute(sql, values).fetchall()
        cursor = driver.execute(sql.replace("?", "%s"), values, binary=True)
        return cursor.fetchall() if cursor.rownumber is not None else []
    except dialect.loaded_dbapi.Error as error:
        # This raises what SQLAlchemy would have raised, and drops a connection that has died.
        connection._handle_dbapi_exception(error, sql, None, None, None)


def execute_for(connection: sa.Connection, sql: str, rows: Sequence[Sequence[Any]]) -> list[Row]:
    """Runs a statement that has `VALUES {rows}`, on a few hundred rows at a time."""
    found: list[Row] = []
    for start in range(0, len(rows), AT_ONCE):
        chunk = rows[start : start + AT_ONCE]
        statement = _with_rows(sql, len(chunk), len(chunk[0]))
        found += execute(connection, statement, [*chain.from_iterable(chunk)])
    return found


@lru_cache(256)
def _with_rows(sql: str, count: int, width: int) -> str:
    row = f"({', '.join('?' * width)})"
    return sql.format(rows=", ".join([row] * count))
