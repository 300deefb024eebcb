"""Reads all answers at once, for training and for comparing models."""

from collections.abc import Iterator
from typing import NamedTuple

import sqlalchemy as sa

from tutortrace.schemas.tables import NEVER, UNTIMED, answers, state
from tutortrace.serving.store import sql

PIECE = 100_000
# In the order of the table itself, since an index would make the reads of a large one random.
_NEXT = f"""SELECT id, coalesce(arrival, id),
        (SELECT student_id FROM students WHERE students.id = student),
        item_id, correct, score, nullif(moment, {UNTIMED}), elapsed_ms, shown_at, saw_explanation,
        group_id, hints, rating
    FROM answers
    WHERE id > ? AND NOT void AND moment BETWEEN ? AND ? AND received_at + 0 <= ?
    ORDER BY id LIMIT {PIECE}"""
COLUMNS = ["sequence", "position", "student_id", "item_id", "correct", "score", "timestamp"]
COLUMNS += ["elapsed_ms", "shown_at", "saw_explanation", "group_id", "hints", "rating"]


class Checksum(NamedTuple):
    """Of the answers up to `last_answer`. It stays the same while the store only gains others."""

    last_answer: int
    sums: list[int]


def pieces(
    connection: sa.Connection, since: int | None = None, as_of: int | None = None
) -> Iterator[list[sql.Row]]:
    """Yields rows of `COLUMNS`, for the answers that were given and had arrived by `as_of`.

    An `as_of` before the first arrival is meant for an imported history, and goes by its times.
    """
    first_arrival = connection.scalar(sa.select(sa.func.min(answers.c.received_at))) or 0
    arrived_by = as_of if as_of is not None and as_of >= first_arrival else NEVER
    last, period = 0, (since or UNTIMED, as_of or NEVER, arrived_by)
    while rows := sql.execute(connection, _NEXT, (last, *period)):
        last = rows[-1][0]
        yield rows


def checksum(connection: sa.Connection, last_answer: int | None = None) -> Checksum:
    if last_answer is None:
        last_answer = connection.scalar(sa.select(sa.func.max(answers.c.id))) or 0
    query = """SELECT count(*), sum(student), sum(moment / 1000), sum(CAST(correct AS INTEGER)),
        sum(CAST(1000 * score AS INTEGER)) FROM answers WHERE id <= ? AND NOT void"""
    (sums,) = sql.execute(connection, query, (last_answer,))
    return Checksum(last_answer, [int(value or 0) for value in sums])


def erasures(connection: sa.Connection) -> int:
    return int(connection.execute(sa.select(state.c.erasures)).scalar_one())
