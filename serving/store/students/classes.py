"""Classes and their members.

Whatever changes them locks `state` first, so that two such writers cannot wait for each other.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from tutortrace.schemas.class_tables import classes, key_classes, members, merged_ids, owned_courses
from tutortrace.schemas.errors import ConflictError
from tutortrace.schemas.tables import answers, imports, students
from tutortrace.serving.store import sql, status
from tutortrace.serving.store.students import tags

COURSE_PREFIX = "class "
COURSE_LENGTH = 60  # characters of a class's id, in the name of its course

_MEMBERSHIPS = sa.select(members.c.student_id, members.c.class_number)


def ids(connection: sa.Connection, numbers: Collection[int] | None = None) -> set[str]:
    query = sa.select(classes.c.class_id)
    return set(
        connection.scalars(query if numbers is None else query.where(classes.c.id.in_(numbers)))
    )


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


def by_alias(connection: sa.Connection, key_id: str, aliases: Collection[str]) -> dict[str, str]:
    """Returns the member of the key's classes that each of these aliases stands for, if any."""
    query = sa.select(members.c.alias, sa.func.min(members.c.student_id)).group_by("alias")
    query = query.join(key_classes, key_classes.c.class_number == members.c.class_number)
    query = query.where(key_classes.c.key_id == key_id)
    return dict(sql.where_in(connection, query, members.c.alias, aliases))


def numbers_by_student(
    connection: sa.Connection, student_ids: Collection[str]
) -> dict[str, list[int]]:
    numbers = defaultdict(list)
    for row in sql.where_in(connection, _MEMBERSHIPS, members.c.student_id, student_ids):
        numbers[row.student_id].append(row.class_number)
    return numbers


def aliases(connection: sa.Connection, number: int) -> dict[str, str]:
    """Returns the member that each alias stands for."""
    query = sa.select(*members.c["alias", "student_id"]).filter_by(class_number=number)
    query = query.where(members.c.alias.is_not(None)).order_by(members.c.student_id.desc())
    return {row.alias: row.student_id for row in connection.execute(query)}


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
    viewer_classes: Collection[int] | None = None,
) -> dict[str, str]:
    """Each roster may spell a name its own way. That of a `preferred` class wins."""
    name = name_seen_by(members, viewer_classes)
    query = sa.select(*members.c["class_number", "student_id"], name.label("name"))
    query = query.where(name.is_not(None))
    rows = sql.where_in(connection, query, members.c.student_id, student_ids)
    rows.sort(key=lambda row: (row.class_number in preferred, row.class_number))
    return {row.student_id: row.name for row in rows}


def name_seen_by(
    table: sa.FromClause, viewer_classes: Collection[int] | None
) -> sa.ColumnElement[str]:
    """A bound key sees no name that another class's teacher gave."""
    if viewer_classes is None:
        return table.c.name
    return sa.case(
        (table.c.class_number.in_(viewer_classes), table.c.name), else_=table.c.shared_name
    )


def of_student(connection: sa.Connection, student_id: str) -> list[str]:
    query = sa.select(classes.c.class_id).join(members).where(members.c.student_id == student_id)
    return list(connection.scalars(query.order_by("class_id")))


def known(connection: sa.Connection, student_ids: Collection[str]) -> set[str]:
    """Returns those of the ids that have answers or a class, or are aliases of merged accounts."""
    return {
        row[0]
        for column in (students.c.student_id, members.c.student_id, merged_ids.c.former_id)
        for row in sql.where_in(connection, sa.select(column), column, student_ids)
    }


def with_prefix(connection: sa.Connection, prefix: str) -> list[str]:
    """Returns the ids that have answers or a class, and begin so. It reads every id."""
    parts = (
        sa.select(column).where(sa.func.substr(column, 1, len(prefix)) == prefix)
        for column in (students.c.student_id, members.c.student_id)
    )
    return sorted(connection.scalars(sa.union(*parts)))


def create(connection: sa.Connection, class_id: str) -> None:
    status.lock(connection)
    if number_of(connection, class_id) is not None:
        raise ConflictError(f"There is a class {class_id!r} already.", code="class_exists")
    save(connection, class_id)


def save(connection: sa.Connection, class_id: str, changes: Mapping[str, Any] = {}) -> int:
    """Makes the class if need be, and returns its number."""
    status.lock(connection)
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
    status.lock(connection)
    if student_ids and by_number(connection, number):
        insert = sql.upsert(connection, members).values(class_number=number, import_id=import_id)
        insert = insert.on_conflict_do_nothing()
        rows = [{"student_id": one, "alias": tags.untagged(one)} for one in set(student_ids)]
        added = connection.execute(insert.returning(members.c.student_id), rows).all()
        _count(connection, number, len(added))
    if import_id is None:  # undoing the import that first added them must no longer remove them
        imported = members.update().filter_by(class_number=number)
        imported = imported.where(members.c.import_id.is_not(None)).values(import_id=None)
        sql.where_in(connection, imported, members.c.student_id, student_ids)


def set_names(
    connection: sa.Connection, number: int, by_id: Mapping[str, str | None], by_teacher: bool
) -> None:
    columns = ["name"] if by_teacher else ["name", "shared_name"]
    rows = [{"member": one, **dict.fromkeys(columns, name)} for one, name in by_id.items()]
    _update_members(connection, number, rows)


def _update_members(connection: sa.Connection, number: int, rows: list[dict[str, Any]]) -> None:
    """Each row has a student's id under `member`, and the columns to set."""
    if rows:
        update = members.update().filter_by(class_number=number, student_id=sa.bindparam("member"))
        connection.execute(update, rows)


def remove(connection: sa.Connection, number: int, student_ids: Sequence[str]) -> None:
    status.lock(connection)
    delete = members.delete().filter_by(class_number=number).returning(members.c.student_id)
    gone = sql.where_in(connection, delete, members.c.student_id, student_ids)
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
    of_import = members.c.class_number == number, members.c.import_id == import_id
    return connection.execute(query.where(*of_import)).all()


def undo_joining(connection: sa.Connection, joined: Sequence[Any]) -> None:
    """The rows are those of `joined_by`, once the import's own answers are gone."""
    remove(connection, joined[0].class_number, [row.student_id for row in joined if not row.other])
    kept = [{"member": row.student_id, "import_id": row.other} for row in joined if row.other]
    _update_members(connection, joined[0].class_number, kept)


def move_student(connection: sa.Connection, student_id: str, into: str) -> bool:
    """Returns whether the student had a class. The other account keeps any name that it has."""
    left = leave_all(connection, student_id)
    for number, name, shared_name in left:
        add(connection, number, [into])
        member = members.update().filter_by(class_number=number, student_id=into)
        connection.execute(member.filter_by(name=None).values(name=name, shared_name=shared_name))
    return bool(left)


def leave_all(connection: sa.Connection, student_id: str) -> list[Any]:
    """Returns the number and the two names of each membership that ended."""
    status.lock(connection)
    delete = members.delete().filter_by(student_id=student_id)
    returned = members.c["class_number", "name", "shared_name"]
    left = list(connection.execute(delete.returning(*returned)))
    for number, *_ in left:
        _count(connection, number, -1)
    return left


def delete_if_empty(connection: sa.Connection, number: int) -> bool:
    status.lock(connection)
    if member_ids(connection, number, 1):
        return False
    connection.execute(classes.delete().filter_by(id=number))
    return True


def course_name(class_id: str) -> str:
    """It has no slash, so no other course's ids begin with it and a slash."""
    return COURSE_PREFIX + class_id[:COURSE_LENGTH].replace("/", "-")


def courses(connection: sa.Connection) -> dict[str, int]:
    """Returns the class of each course that uploads go into."""
    return {row.course: row.class_number for row in connection.execute(owned_courses.select())}


def claim_course(connection: sa.Connection, number: int, course: str) -> None:
    """It does nothing if the class has a course by now, or another class has this one."""
    status.raise_catalogue_revision(connection)
    row = {"course": course, "class_number": number}
    connection.execute(sql.upsert(connection, owned_courses).on_conflict_do_nothing(), row)


def _count(connection: sa.Connection, number: int, more: int) -> None:
    if more:
        update = classes.update().filter_by(id=number)
        connection.execute(update.values(students=classes.c.students + more))
