"""Each student's row, whose counts and revision say whether a copy of their state is current."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from tutortrace.schemas.tables import UNTIMED, answers, students
from tutortrace.serving.store import sql


class StudentRow(NamedTuple):
    """An unknown student has the `id` 0."""

    id: int = 0
    answers: int = 0
    revision: int = 0
    rights: float = 0.0
    last_moment: int = UNTIMED  # no stored answer is later
    unfolded_from: int | None = None

    @property
    def is_fresh(self) -> bool:
        """Whether nothing is stored, not even a void answer."""
        return self.answers == self.revision == 0


_COLUMNS = ", ".join(StudentRow._fields)
_LOCK = (
    "INSERT INTO students (student_id, answers, revision, rights, last_moment) VALUES {rows} "
    "ON CONFLICT (student_id) DO UPDATE SET revision = students.revision "
    f"RETURNING student_id, {_COLUMNS}"
)
_SAVE = (
    "UPDATE students SET answers = column2, revision = column3, rights = column4, "
    "last_moment = column5 FROM (VALUES {rows}) AS counted WHERE id = column1"
)
_APPEND = (
    "UPDATE students SET answers = column5, rights = column6, last_moment = column7, "
    "unfolded_from = coalesce(unfolded_from, column8), unsettled = unsettled + column9 "
    "FROM (VALUES {rows}) AS counted "
    "WHERE id = column1 AND student_id = column2 AND answers = column3 AND revision = column4 "
    "RETURNING id"
)


def lock(connection: sa.Connection, student_ids: Collection[str]) -> dict[str, StudentRow]:
    """Returns each student's row, made if need be. All writers lock them in the same order."""
    blanks = [(name, *StudentRow()[1:5]) for name in sorted(student_ids)]
    return {row[0]: StudentRow._make(row[1:]) for row in sql.execute_for(connection, _LOCK, blanks)}


def save(connection: sa.Connection, rows: Sequence[StudentRow]) -> None:
    """It leaves `unfolded_from` as it is."""
    sql.execute_for(connection, _SAVE, [row[:5] for row in rows])


def save_if_unchanged(
    connection: sa.Connection,
    before: Mapping[str, StudentRow],
    after: Mapping[str, StudentRow],
    late: Mapping[str, int],
) -> bool:
    """Counts appended answers. Returns False, having saved only some, if a row has changed."""
    values = [
        (row.id, name, before[name].answers, row.revision, row.answers, *row[3:], late[name])
        for name, row in after.items()
    ]
    return len(sql.execute_for(connection, _APPEND, values)) == len(values)


def delete(connection: sa.Connection, numbers: Sequence[int]) -> None:
    """Their checkpoints go with them."""
    sql.where_in(connection, students.delete(), students.c.id, numbers)


def by_number(connection: sa.Connection, numbers: Collection[int]) -> list[StudentRow]:
    """Leaves out the students who have been erased."""
    query = f"SELECT {_COLUMNS} FROM students WHERE id IN (VALUES {{rows}})"
    return [*map(StudentRow._make, sql.execute_for(connection, query, [(n,) for n in numbers]))]


def with_answers(connection: sa.Connection) -> Sequence[tuple[int, str, int]]:
    """Returns each student's number, id and count of answers, by number."""
    query = sa.select(*students.c["id", "student_id", "answers"]).where(students.c.answers > 0)
    return connection.execute(query.order_by(students.c.id)).all()


def count_answers(connection: sa.Connection, student_ids: Sequence[str]) -> int:
    """Void ones included."""
    query = sa.select(sa.func.count()).join_from(students, answers)
    return sum(
        row[0] for row in sql.where_in(connection, query, students.c.student_id, student_ids)
    )
