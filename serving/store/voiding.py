"""Voids an item's answers, and brings them back, a few at a time."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from tutortrace.schemas.stored import Outcome
from tutortrace.schemas.tables import answers, students
from tutortrace.schemas.tutoring_tables import item_voids
from tutortrace.serving.store import driver, snapshots
from tutortrace.serving.store.database import execute_many
from tutortrace.serving.store.histories import HISTORY_ORDER
from tutortrace.serving.store.recording import Change

AT_ONCE = 500  # answers in one transaction, which other writers may have to wait for

_LOCK = "UPDATE students SET revision = revision + 1 WHERE student_id = ?"
_WITH_SNAPSHOTS = (
    "SELECT id, revision - 1 FROM students "
    f"WHERE id IN (VALUES {{rows}}) AND answers >= {snapshots.INTERVAL}"
)
# Given the plain columns, SQLite would walk all the item's answers in place of these few.
_SET_VOID = (
    "UPDATE answers SET void = ? WHERE item_id || '' = ? AND void <> ? AND id IN (VALUES {rows}) "
    "RETURNING id, student, correct, moment, estimate"
)
_RECOUNT = (
    "UPDATE students SET answers = answers + column2, rights = rights + column3 "
    "FROM (VALUES {rows}) AS counted WHERE id = column1"
)
_MARK = "INSERT INTO item_voids VALUES {rows} ON CONFLICT DO NOTHING"
_UNMARK = "DELETE FROM item_voids WHERE answer IN (VALUES {rows})"


def next_answers(
    connection: sa.Connection, item_id: str, void: bool, before: int | None, last: Any = None
) -> Sequence[Any]:
    """Returns the answers to change that follow the row `last`.

    Each row is a moment, an answer's number, its student's number and its student's id.
    """
    query = (
        sa.select(*HISTORY_ORDER, answers.c.student, students.c.student_id)
        .join_from(answers, students)
        .where(answers.c.item_id == item_id, answers.c.void == (not void))
        .order_by(*HISTORY_ORDER)
    )
    if not void:
        query = query.where(sa.exists().where(item_voids.c.answer == answers.c.id))
    if before is not None:
        query = query.where(answers.c.moment < before)
    if last is not None:
        query = query.where(sa.tuple_(*HISTORY_ORDER) > (last.moment, last.id))
    return connection.execute(query.limit(AT_ONCE)).all()


def set_void(connection: sa.Connection, item_id: str, found: Sequence[Any], void: bool) -> Change:
    """Changes those of the answers that nobody else has changed since they were found."""
    moments, numbers, owners, student_ids = zip(*found, strict=True)
    # Every writer locks students in this order.
    execute_many(connection, _LOCK, [(student_id,) for student_id in sorted(set(student_ids))])
    # Snapshots from before a student's first changed answer stay true.
    first = dict(zip(reversed(owners), reversed(moments), strict=True))
    revised = driver.execute_for(connection, _WITH_SNAPSHOTS, [(student,) for student in first])
    snapshots.keep_until(connection, [(s, revision, first[s] - 1) for s, revision in revised])

    sql, values = driver.with_rows(_SET_VOID, [(number,) for number in numbers])
    rows = driver.execute(connection, sql, [void, item_id, void, *values])
    driver.execute_for(connection, _MARK if void else _UNMARK, [row[:1] for row in rows])
    sign, counts, rights = -1 if void else 1, Counter[int](), Counter[int]()
    outcomes = []
    for _, student, correct, moment, estimate in rows:
        counts[student] += sign
        rights[student] += sign * correct
        outcomes.append(Outcome(item_id, bool(correct), moment, estimate))
    driver.execute_for(connection, _RECOUNT, [(s, counts[s], rights[s]) for s in counts])
    return Change(removed=outcomes) if void else Change(added=outcomes)


def release(connection: sa.Connection, student_id: str, event_id: str) -> None:
    """An answer that is voided or brought back by itself no longer follows its item."""
    answer = sa.select(answers.c.id).join(students)
    answer = answer.where(students.c.student_id == student_id, answers.c.event_id == event_id)
    connection.execute(item_voids.delete().where(item_voids.c.answer.in_(answer)))
