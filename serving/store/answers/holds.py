"""Which imports hold an answer besides the first, and what each of them changed.

An answer stays as long as it has been posted or any import holds it. Its student must be locked.
"""

import json
import zlib
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import sqlalchemy as sa

from tutortrace.schemas.import_tables import import_changes, import_holds
from tutortrace.schemas.tables import answers, students
from tutortrace.serving.store import sql

Fields = dict[str, Any]


def _packed(numbers: Collection[int]) -> bytes:
    """An import's answers are mostly numbered in runs, whose differences compress to nothing."""
    return zlib.compress(np.diff(sorted(numbers), prepend=0).astype("<i8").tobytes())


def _unpacked(packed: bytes) -> set[int]:
    return set(np.frombuffer(zlib.decompress(packed), "<i8").cumsum().tolist())


def of_student(connection: sa.Connection, student: int) -> dict[int, set[int]]:
    """Returns the answers that each import holds."""
    rows = connection.execute(import_holds.select().filter_by(student=student))
    return {row.import_id: _unpacked(row.answers) for row in rows}


def add(
    connection: sa.Connection, import_id: int, by_student: Mapping[int, Collection[int]]
) -> None:
    """`by_student` has the answers' numbers."""
    held = {student: set(numbers) for student, numbers in by_student.items() if numbers}
    of_import = import_holds.delete().filter_by(import_id=import_id).returning(import_holds)
    for row in sql.where_in(connection, of_import, import_holds.c.student, held):
        held[row.student] |= _unpacked(row.answers)
    rows = [(import_id, student, _packed(numbers)) for student, numbers in held.items()]
    sql.execute_for(connection, "INSERT INTO import_holds VALUES {rows}", rows)


def replace(connection: sa.Connection, student: int, by_import: Mapping[int, set[int]]) -> None:
    connection.execute(import_holds.delete().filter_by(student=student))
    for import_id, numbers in by_import.items():
        add(connection, import_id, {student: numbers})


def mark_posted(connection: sa.Connection, numbers: Collection[int]) -> None:
    """No undo removes or changes these answers any more."""
    imported = answers.update().where(answers.c.import_id.is_not(None)).values(import_id=None)
    sql.where_in(connection, imported, answers.c.id, numbers)
    sql.where_in(connection, import_changes.delete(), import_changes.c.answer, numbers)


def set_first_imports(connection: sa.Connection, by_answer: Mapping[int, int | None]) -> None:
    rows = [(import_id, number) for number, import_id in by_answer.items()]
    sql.execute_many(connection, "UPDATE answers SET import_id = ? WHERE id = ?", rows)
    sql.execute_many(
        connection, "DELETE FROM import_changes WHERE import_id = ? AND answer = ?", rows
    )


def changes(connection: sa.Connection, numbers: Collection[int]) -> dict[int, dict[int, Fields]]:
    """Returns, by answer and import, the earlier values of the fields that the import changed."""
    by_answer = defaultdict[int, dict[int, Fields]](dict)
    for row in sql.where_in(connection, import_changes.select(), import_changes.c.answer, numbers):
        by_answer[row.answer][row.import_id] = json.loads(row.earlier)
    return by_answer


def save_change(connection: sa.Connection, import_id: int, answer: int, earlier: Fields) -> None:
    row = {"import_id": import_id, "answer": answer}
    connection.execute(import_changes.delete().filter_by(**row))
    connection.execute(import_changes.insert().values(**row, earlier=json.dumps(earlier)))


def take_changes(connection: sa.Connection, import_id: int, student: int) -> dict[int, Fields]:
    """Deletes the record of what an import changed of a student's answers, and returns it."""
    of_student = import_changes.c.answer.in_(sa.select(answers.c.id).filter_by(student=student))
    delete = import_changes.delete().filter_by(import_id=import_id).where(of_student)
    rows = connection.execute(delete.returning(import_changes))
    return {row.answer: json.loads(row.earlier) for row in rows}


def first_stored(connection: sa.Connection, import_id: int, student: int) -> list[int]:
    query = sa.select(answers.c.id).filter_by(student=student, import_id=import_id)
    return list(connection.scalars(query))


def students_of(connection: sa.Connection, import_id: int) -> dict[int, str]:
    """Returns the ids of those with an answer that the import holds, by their numbers."""
    touched = sa.union(
        sa.select(answers.c.student).filter_by(import_id=import_id),
        sa.select(import_holds.c.student).filter_by(import_id=import_id),
    )
    query = sa.select(*students.c["id", "student_id"]).where(students.c.id.in_(touched))
    return {row.id: row.student_id for row in connection.execute(query)}
