"""Classes and their members.

Whatever changes them locks `state` first, so that two such writers cannot wait for each other.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from tutortrace.schemas.class_tables import classes, members, merged_ids, owned_courses
from tutortrace.schemas.tables import answers, imports, state, students
from tutortrace.serving.store import sql, status

_REACHED = (
    "SELECT column1 FROM (VALUES {rows}) AS wanted WHERE EXISTS (SELECT 1 FROM members "
    "CROSS JOIN key_classes WHERE student_id = column1 AND key_id = column2 "
    "AND key_classes.class_number = members.class_number)"
)
_ADD = (
    "INSERT INTO members (class_number, student_id, import_id) VALUES {rows} "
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
    connection: sa.Connection,
    student_ids: Sequence[str],
    preferred: Collection[int] = (),
    own: Collection[int] | None = None,
) -> dict[str, str]:
    """Each roster may spell a name its own way. That of a `preferred` class wins."""
    query = sa.select(members).where(members.c.name.is_not(None), names_seen_by(members, own))
    rows = [
        row
        for chunk in sql.in_chunks(student_ids)
        for row in connection.execute(query.where(members.c.student_id.in_(chunk)))
    ]
    rows.sort(key=lambda row: (row.class_number in preferred, row.class_number))
    return {row.student_id: row.name for row in rows}


def names_seen_by(table: sa.FromClause, own: Collection[int] | None) -> sa.ColumnElement[bool]:
    """A key that is bound to its `own` classes sees no name that another's teacher gave."""
    if own is None:
        return sa.true()
    return table.c.class_number.in_(own) | table.c.named_by_teacher.is_not(True)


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
    connection: sa.Connection, number: int, student_ids: Sequence[str], import_id: int | None = None
) -> None:
    """Adds nobody to a class that has been deleted meanwhile."""
    _lock(connection)
    if by_number(connection, number):
        rows = [(number, student_id, import_id) for student_id in student_ids]
        _count(connection, number, len(sql.execute_for(connection, _ADD, rows)))
    if import_id is None:
        lasting = f"UPDATE members SET import_id = NULL WHERE import_id IS NOT NULL AND {_OF_CLASS}"
        sql.execute_for(connection, lasting, [(name,) for name in student_ids], [number])


def set_names(
    connection: sa.Connection, number: int, by_id: Mapping[str, str | None], by_teacher: bool
) -> None:
    update = "UPDATE members SET name = ?, named_by_teacher = ? "
    update += "WHERE class_number = ? AND student_id = ?"
    rows = [(name, by_teacher, number, student_id) for student_id, name in by_id.items()]
    sql.execute_many(connection, update, rows)


def remove(connection: sa.Connection, number: int, student_ids: Sequence[str]) -> None:
    _lock(connection)
    delete = f"DELETE FROM members WHERE {_OF_CLASS} RETURNING student_id"
    gone = sql.execute_for(connection, delete, [(name,) for name in student_ids], [number])
    _count(connection, number, -len(gone))


def joined_by(connection: sa.Connection, import_id: int) -> Sequence[Any]:
    """Returns the members that an import made, each with any other that would have made them."""
    number = sa.select(imports.c.class_number).filter_by(id=import_id).scalar_subquery()
    others = sa.select(imports.c.id).where(imports.c.class_number == number).correlate(None)
    other = (
        sa.select(sa.func.min(answers.c.import_id))
        .join(students)
        .where(students.c.student_id == members.c.student_id, answers.c.import_id.in_(others))
    )
    query = sa.select(members.c.class_number, members.c.student_id, other.label("other"))
    own = members.c.class_number == number, members.c.import_id == import_id
    return connection.execute(query.where(*own)).all()


def undo_joining(connection: sa.Connection, joined: Sequence[Any]) -> None:
    """The rows are those of `joined_by`, once the import's own answers are gone."""
    remove(connection, joined[0].class_number, [row.student_id for row in joined if not row.other])
    update = "UPDATE members SET import_id = ? WHERE class_number = ? AND student_id = ?"
    sql.execute_many(connection, update, [(row.other, *row[:2]) for row in joined if row.other])


def forget_student(connection: sa.Connection, student_id: str) -> list[str]:
    """Returns the other ids under which a teacher's upload could bring their answers back."""
    in_uploads = [f"{class_id}/{student_id}" for class_id in of_student(connection, student_id)]
    _leave_all(connection, student_id)
    delete = "DELETE FROM merged_ids WHERE student_id = ? RETURNING former_id"
    former_ids = [row[0] for row in sql.execute(connection, delete, [student_id])]
    sql.execute(connection, "DELETE FROM merged_ids WHERE former_id = ?", [student_id])
    return in_uploads + former_ids


def move_student(connection: sa.Connection, student_id: str, into: str) -> None:
    """The other account keeps any name that it has."""
    left = _leave_all(connection, student_id)
    for number, name, by_teacher in left:
        add(connection, number, [into])
        unnamed = members.update().filter_by(class_number=number, student_id=into, name=None)
        connection.execute(unnamed.values(name=name, named_by_teacher=bool(by_teacher)))
    connection.execute(merged_ids.update().filter_by(student_id=student_id).values(student_id=into))
    if left:
        connection.execute(merged_ids.delete().filter_by(former_id=student_id))
        connection.execute(merged_ids.insert().values(former_id=student_id, student_id=into))


def former_ids(connection: sa.Connection, number: int) -> dict[str, str]:
    """Returns the member that each merged account has become."""
    query = sa.select(merged_ids).join(members, members.c.student_id == merged_ids.c.student_id)
    rows = connection.execute(query.where(members.c.class_number == number))
    return {row.former_id: row.student_id for row in rows}


def _leave_all(connection: sa.Connection, student_id: str) -> list[Any]:
    _lock(connection)
    delete = (
        "DELETE FROM members WHERE student_id = ? RETURNING class_number, name, named_by_teacher"
    )
    left = sql.execute(connection, delete, [student_id])
    for number, *_ in left:
        _count(connection, number, -1)
    return left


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
    status.raise_catalogue_revision(connection)
    row = {"course": course, "class_number": number}
    connection.execute(sql.upsert(connection, owned_courses).on_conflict_do_nothing(), row)


def _lock(connection: sa.Connection) -> None:
    if not sql.on_sqlite(connection):
        connection.execute(sa.select(state.c.id).with_for_update())


def _count(connection: sa.Connection, number: int, more: int) -> None:
    if more:
        update = "UPDATE classes SET students = students + ? WHERE id = ?"
        sql.execute(connection, update, [more, number])
