"""Answers that are stored, and whose evidence the store's sums still lack.

They are always a student's last ones: those from the moment `unfolded_from` on. Whoever changes a
student in any other way than by appending must fold them first.
"""

from collections.abc import Sequence

import sqlalchemy as sa

from tutortrace.schemas.stored import Outcome
from tutortrace.schemas.tables import HAS_UNFOLDED
from tutortrace.serving.store import sql

_ANSWERS = (
    f"SELECT {', '.join(Outcome._fields)} FROM students CROSS JOIN answers "
    "WHERE student = students.id AND moment >= unfolded_from AND students.id IN (VALUES {rows})"
)


def everyone(connection: sa.Connection) -> list[Outcome]:
    """It finds the students first, or PostgreSQL would join all the answers."""
    students = sql.execute(connection, f"SELECT id FROM students WHERE {HAS_UNFOLDED}")
    return [*map(Outcome._make, sql.execute_for(connection, _ANSWERS, students))]


def exist(connection: sa.Connection) -> bool:
    return bool(sql.execute(connection, f"SELECT 1 FROM students WHERE {HAS_UNFOLDED} LIMIT 1"))


def lock_students(connection: sa.Connection, count: int) -> list[int]:
    """Returns the numbers of some who have such answers, and whom no other writer holds."""
    free = "" if sql.on_sqlite(connection) else " FOR UPDATE SKIP LOCKED"
    query = f"SELECT id FROM students WHERE {HAS_UNFOLDED} ORDER BY unfolded_from LIMIT ?{free}"
    return [row[0] for row in sql.execute(connection, query, [count])]


def take(connection: sa.Connection, student_numbers: Sequence[int]) -> list[Outcome]:
    """Returns those of some locked students. The same transaction must add them to the sums."""
    wanted = [(number,) for number in student_numbers]
    outcomes = sql.execute_for(connection, _ANSWERS, wanted)
    clear = "UPDATE students SET unfolded_from = NULL WHERE id IN (VALUES {rows})"
    sql.execute_for(connection, clear, wanted)
    return [*map(Outcome._make, outcomes)]
