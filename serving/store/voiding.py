"""Voids an item's answers, and brings them back, a few at a time."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from tutortrace.schemas.stored import Outcome
from tutortrace.schemas.tables import answers, students
from tutortrace.schemas.tutoring_tables import item_voids
from tutortrace.serving.store import snapshots
from tutortrace.serving.store.database import execute_many
from tutortrace.serving.store.histories import HISTORY_ORDER
from tutortrace.serving.store.recording import Change

AT_ONCE = 500  # answers in one transaction, which other writers may have to wait for


def next_answers(
    connection: sa.Connection, item_id: str, void: bool, before: int | None, last: Any = None
) -> Sequence[Any]:
    """Returns the answers to change that follow the row `last`, each with its student's id."""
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
    execute_many(  # this locks the students, in the order that every writer does
        connection,
        "UPDATE students SET revision = revision + 1 WHERE student_id = ?",
        sorted({(row.student_id,) for row in found}),
    )
    # Snapshots from before a student's first changed answer stay true.
    first = {row.student: row.moment for row in reversed(found)}
    revised = sa.select(students.c.id, students.c.revision - 1).where(students.c.id.in_(first))
    revised = revised.where(students.c.answers >= snapshots.INTERVAL)
    snapshots.keep_until(connection, [(s, r, first[s] - 1) for s, r in connection.execute(revised)])
    # Given the plain columns, SQLite would walk all the item's answers in place of these few.
    still = answers.c.item_id.concat("") == item_id, answers.c.void != void
    rows = connection.execute(
        answers.update()
        .where(answers.c.id.in_([row.id for row in found]), *still)
        .values(void=void)
        .returning(*answers.c["id", "student", "correct", "moment", "estimate"])
    ).all()
    if not rows:
        return Change()
    sign, counts = -1 if void else 1, Counter(row.student for row in rows)
    rights = Counter(row.student for row in rows if row.correct)
    execute_many(
        connection,
        "UPDATE students SET answers = answers + ?, rights = rights + ? WHERE id = ?",
        [(sign * count, sign * rights[student], student) for student, count in counts.items()],
    )
    mark = "INSERT INTO item_voids VALUES (?) ON CONFLICT DO NOTHING"
    unmark = "DELETE FROM item_voids WHERE answer = ?"
    execute_many(connection, mark if void else unmark, [(row.id,) for row in rows])
    outcomes = [Outcome(item_id, row.correct, row.moment, row.estimate) for row in rows]
    return Change(removed=outcomes) if void else Change(added=outcomes)


def release(connection: sa.Connection, student_id: str, event_id: str) -> None:
    """An answer that is voided or brought back by itself no longer follows its item."""
    answer = sa.select(answers.c.id).join(students)
    answer = answer.where(students.c.student_id == student_id, answers.c.event_id == event_id)
    connection.execute(item_voids.delete().where(item_voids.c.answer.in_(answer)))
