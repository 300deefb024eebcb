"""Classes and their members.

Whatever changes them locks `state` first, so that two such writers cannot wait for each other.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from tutortrace.schemas.class_tables import classes, members, owned_courses
from tutortrace.schemas.tables import state, students
from tutortrace.serving.store import sql

_REACHED = (
    "SELECT column1 FROM (VALUES {rows}) AS wanted WHERE EXISTS (SELECT 1 FROM members "
    "CROSS JOIN key_classes WHERE student_id = column1 AND key_id = column2 "
    "AND key_classes.class_number = members.class_number)"
)
_ADD = (
    "INSERT INTO members (class_number, student_id, imported) VALUES {rows} "
    "ON CONFLICT DO NOTHING RETURNING student_id"
)
_OF_CLASS = "class_number = ? AND student_id IN (VALUES {rows})"


def number_of(connection: sa.Connection, class_id: str) -> int | None:
    return connection.scalar(sa.select(classes.c.id).filter_by(class_id=class_id))


def by_number(connection: sa.Connection, number: int) -> Any:
    """Returns None for a class that has been deleted."""
    return connection.execute(classes.select().filter_by(id=number)).first()


def page(
    connection: sa.Connection, count: int, after: str | None, among: Collection[int] | None
) -> Sequence[Any]:
    query = classes.select().where(classes.c.class_id > (after or ""))
    query = query if among is None else query.where(classes.c.id.in_(among))
    return connection.execute(query.order_by("class_id").limit(count)).all()


def reached(connection: sa.Connection, key_id: str, student_ids: Collection[str]) -> set[str]:
    """Returns those of the students who are in one of the key's classes."""
    wanted = [(student_id, key_id) for student_id in set(student_ids)]
    return {row[0] for row in sql.execute_for(connection, _REACHED, wanted)}


def member_ids(
    connection: sa.Connection, number: int, count: int | None = None, after: str | None = None
) -> list[str]:
    query = sa.select(members.c.student_id).filter_by(class_number=number)
    query = query.where(members.c.student_id > (after or "")).order_by("student_id")
    return list(connection.scalars(query.limit(count)))


def names(
    connection: sa.Connection, student_ids: Sequence[str], preferred: Collection[int] = ()
) -> dict[str, str]:
    """Each roster may spell a name its own way. That of a `preferred` class wins."""
    query = "SELECT student_id, name, class_number FROM members WHERE name IS NOT NULL "
    query += "AND student_id IN (VALUES {rows})"
    rows = sql.execute_for(connection, query, [(student_id,) for student_id in student_ids])
    return {row[0]: row[1] for row in sorted(rows, key=lambda row: (row[2] in preferred, row[2]))}


def of_student(connection: sa.Connection, student_id: str) -> list[str]:
    query = sa.select(classes.c.class_id).join(members).where(members.c.student_id == student_id)
    return list(connection.scalars(query.order_by("class_id")))


def is_known(connection: sa.Connection, student_id: str) -> bool:
    """Whether the id has answers or a class."""
    query = "SELECT 1 FROM students WHERE student_id = ? "
    query += "UNION ALL SELECT 1 FROM members WHERE student_id = ?"
    return bool(sql.execute(connection, query, [student_id] * 2))


def with_prefix(connection: sa.Connection, prefix: str) -> list[str]:
    """Returns the ids that have answers or a class, and begin so. It reads every id."""
    parts = (
        sa.select(column).where(sa.func.substr(column, 1, len(prefix)) == prefix)
        for column in (students.c.student_id, members.c.student_id)
    )
    return sorted(connection.scalars(sa.union(*parts)))


def save(connection: sa.Connection, class_id: str, changes: Mapping[str, Any] = {}) -> int:
    """Makes the class if need be, and returns its number."""
    _lock(connection)
    if (number := number_of(connection, class_id)) is None:
        made = classes.insert().values(class_id=class_id, students=0)
        number = connection.execute(made.returning(classes.c.id)).scalar_one()
    if changes:
        connection.execute(classes.update().filter_by(id=number).values(changes))
    return number


def add(
    connection: sa.Connection, number: int, student_ids: Sequence[str], imported: bool = False
) -> None:
    """Adds nobody to a class that has been deleted meanwhile."""
    _lock(connection)
    if by_number(connection, number):
        rows = [(number, student_id, imported) for student_id in student_ids]
        _count(connection, number, len(sql.execute_for(connection, _ADD, rows)))
    if not imported:
        lasting = f"UPDATE members SET imported = FALSE WHERE imported AND {_OF_CLASS}"
        sql.execute_for(connection, lasting, [(name,) for name in student_ids], [number])


def set_names(connection: sa.Connection, number: int, by_id: Mapping[str, str | None]) -> None:
    update = "UPDATE members SET name = ? WHERE class_number = ? AND student_id = ?"
    sql.execute_many(connection, update, [(name, number, key) for key, name in by_id.items()])


def remove(connection: sa.Connection, number: int, student_ids: Sequence[str]) -> None:
    _lock(connection)
    delete = f"DELETE FROM members WHERE {_OF_CLASS} RETURNING student_id"
    gone = sql.execute_for(connection, delete, [(name,) for name in student_ids], [number])
    _count(connection, number, -len(gone))


def remove_student(
    connection: sa.Connection, student_id: str, only_imported: bool = False
) -> list[tuple[int, str | None]]:
    """Returns the number of each class that they have left, and their name in it."""
    _lock(connection)
    delete = "DELETE FROM members WHERE student_id = ?" + (" AND imported" if only_imported else "")
    left = sql.execute(connection, f"{delete} RETURNING class_number, name", [student_id])
    for number, _ in left:
        _count(connection, number, -1)
    return left


def move_student(connection: sa.Connection, student_id: str, into: str) -> None:
    """The other account keeps any name that it has."""
    for number, name in remove_student(connection, student_id):
        add(connection, number, [into])
        unnamed = members.update().filter_by(class_number=number, student_id=into, name=None)
        connection.execute(unnamed.values(name=name))


def delete_if_empty(connection: sa.Connection, number: int) -> bool:
    _lock(connection)
    if member_ids(connection, number, 1):
        return False
    connection.execute(classes.delete().filter_by(id=number))
    return True


def course_owners(connection: sa.Connection) -> dict[str, int]:
    return dict(sql.execute(connection, "SELECT course, class_number FROM owned_courses"))


def claim_course(connection: sa.Connection, number: int, course: str) -> None:
    """It does nothing if the class has a course by now, or another class has this one."""
    row = {"course": course, "class_number": number}
    connection.execute(sql.upsert(connection, owned_courses).on_conflict_do_nothing(), row)


def _lock(connection: sa.Connection) -> None:
    if not sql.on_sqlite(connection):
        connection.execute(sa.select(state.c.id).with_for_update())


def _count(connection: sa.Connection, number: int, more: int) -> None:
    if more:
        update = "UPDATE classes SET students = students + ? WHERE id = ?"
        sql.execute(connection, update, [more, number])
