"""Voids an item's answers, and brings them back, a few at a time."""

from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from tutortrace.schemas.stored import Outcome
from tutortrace.schemas.tables import answers, students
from tutortrace.schemas.tutoring_tables import item_voids
from tutortrace.serving.store import sql
from tutortrace.serving.store.answers.histories import HISTORY_ORDER
from tutortrace.serving.store.answers.ownership import owned_by
from tutortrace.serving.store.answers.recording import Change

TRANSACTION_ANSWERS = 500  # few, since other writers may have to wait for them

# Given the plain columns, SQLite would walk all the item's answers in place of these few.
_SET_VOID = (
    "UPDATE answers SET void = ? WHERE item_id || '' = ? AND void <> ? AND id IN (VALUES {rows}) "
    "RETURNING id, student, item_id, correct, moment, estimate"
)
_MARK = "INSERT INTO item_voids VALUES {rows} ON CONFLICT DO NOTHING"
_UNMARK = "DELETE FROM item_voids WHERE answer IN (VALUES {rows})"


def next_answers(
    connection: sa.Connection,
    item_id: str,
    void: bool,
    before: int | None,
    key_classes: Collection[int] | None,
    last: Any,
) -> Sequence[Any]:
    """Returns the answers to change that follow the row `last`.

    Each row is a moment, an answer's number and its student's id.
    """
    query = (
        sa.select(*HISTORY_ORDER, students.c.student_id)
        .join_from(answers, students)
        .where(answers.c.item_id == item_id, answers.c.void == (not void), owned_by(key_classes))
        .order_by(*HISTORY_ORDER)
    )
    if not void:
        query = query.where(sa.exists().where(item_voids.c.answer == answers.c.id))
    if before is not None:
        query = query.where(answers.c.moment < before)
    if last is not None:
        query = query.where(sa.tuple_(*HISTORY_ORDER) > (last.moment, last.id))
    return connection.execute(query.limit(TRANSACTION_ANSWERS)).all()


def set_void(connection: sa.Connection, item_id: str, numbers: Sequence[int], void: bool) -> Change:
    """Changes those of the answers that nobody else has changed since they were found."""
    rows = sql.execute_for(connection, _SET_VOID, [(n,) for n in numbers], [void, item_id, void])
    sql.execute_for(connection, _MARK if void else _UNMARK, [row[:1] for row in rows])
    outcomes = [Outcome._make(row[1:]) for row in rows]
    voided = {item_id: len(rows) if void else -len(rows)}
    return Change([], outcomes, voided) if void else Change(outcomes, [], voided)
