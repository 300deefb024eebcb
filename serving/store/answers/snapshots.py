"""Reads all answers at once, for training and for comparing models."""

from collections.abc import Iterator
from typing import NamedTuple

import sqlalchemy as sa

from tutortrace.schemas.tables import NEVER, UNTIMED, answers, state
from tutortrace.serving.store import sql

PIECE = 100_000  # answers
COLUMNS = {  # with their expressions
    "sequence": "id",
    "position": "coalesce(arrival, id)",
    "student_id": "(SELECT student_id FROM students WHERE students.id = student)",
    "timestamp": f"nullif(moment, {UNTIMED})",
    **{name: name for name in ("item_id", "correct", "score", "elapsed_ms", "shown_at")},
    **{name: name for name in ("saw_explanation", "group_id", "hints", "rating")},
}
# Rows are taken in the table's own order, since an index would make a large one's reads random.
_WANTED = "id > ? AND id <= ? AND NOT void AND moment BETWEEN ? AND ? AND received_at + 0 <= ?"


class Checksum(NamedTuple):
    """Of the answers up to `last_answer`. It stays the same while the store only gains others."""

    last_answer: int
    sums: list[int]


def pieces(
    connection: sa.Connection, since: int | None = None, as_of: int | None = None
) -> Iterator[sql.Row]:
    """Yields the `COLUMNS` of the answers that were given and had arrived by `as_of`.

    The database writes each as an array in text, which is five times faster than fetching rows.
    An `as_of` before the first arrival is meant for an imported history, and goes by its times.
    """
    first_arrival = connection.scalar(sa.select(sa.func.min(answers.c.received_at))) or 0
    arrived_by = as_of if as_of is not None and as_of >= first_arrival else NEVER
    array = "json_group_array({})" if sql.on_sqlite(connection) else "CAST(json_agg({}) AS TEXT)"
    query = f"SELECT {', '.join(map(array.format, COLUMNS.values()))} FROM answers WHERE {_WANTED}"
    period = since or UNTIMED, as_of or NEVER, arrived_by
    for start in range(0, _last_answer(connection), PIECE):
        yield sql.execute(connection, query, (start, start + PIECE, *period))[0]


def _last_answer(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(sa.func.max(answers.c.id))) or 0


def checksum(connection: sa.Connection, last_answer: int | None = None) -> Checksum:
    last_answer = _last_answer(connection) if last_answer is None else last_answer
    query = """SELECT count(*), sum(student), sum(moment / 1000), sum(CAST(correct AS INTEGER)),
        sum(CAST(1000 * score AS INTEGER)) FROM answers WHERE id <= ? AND NOT void"""
    (sums,) = sql.execute(connection, query, (last_answer,))
    return Checksum(last_answer, [int(value or 0) for value in sums])


def erasures(connection: sa.Connection) -> int:
    return int(connection.execute(sa.select(state.c.erasures)).scalar_one())
