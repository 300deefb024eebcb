"""Which imports have listed each member of a class, and the names that they replaced."""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from tutortrace.schemas.class_tables import members
from tutortrace.schemas.import_tables import import_members
from tutortrace.serving.store import sql


class Listing(NamedTuple):
    """What undoing an import means for one member."""

    class_number: int
    student_id: str
    earlier_names: dict[str, str | None]  # to put back
    other_import: int | None  # that lists them too


def add(
    connection: sa.Connection, import_id: int, number: int, student_ids: Collection[str]
) -> None:
    insert = sql.upsert(connection, import_members).values(import_id=import_id, class_number=number)
    connection.execute(
        insert.on_conflict_do_nothing(), [{"student_id": s} for s in set(student_ids)]
    )


def keep_names(
    connection: sa.Connection,
    import_id: int | None,
    number: int,
    student_ids: Sequence[str],
    columns: list[str],
) -> None:
    """Comes before these columns are set. No undo takes back a name that no import gave."""
    update = import_members.update().filter_by(class_number=number)
    if import_id is None:
        sql.where_in(
            connection, update.values(earlier=None), import_members.c.student_id, student_ids
        )
        return
    query = sa.select(*members.c["student_id", *columns]).filter_by(class_number=number)
    rows = [
        {"member": student_id, "earlier": json.dumps(dict(zip(columns, names, strict=True)))}
        for student_id, *names in sql.where_in(connection, query, members.c.student_id, student_ids)
    ]
    if rows:
        update = update.filter_by(import_id=import_id, student_id=sa.bindparam("member"))
        connection.execute(update.where(import_members.c.earlier.is_(None)), rows)


def of_student(connection: sa.Connection, student_id: str) -> defaultdict[int, list[int]]:
    """Returns the imports, by the class's number."""
    by_class = defaultdict[int, list[int]](list)
    for row in connection.execute(import_members.select().filter_by(student_id=student_id)):
        by_class[row.class_number].append(row.import_id)
    return by_class


def take(connection: sa.Connection, import_id: int) -> list[Listing]:
    """Deletes some of an import's rows. A later one that gave a name inherits the name before."""
    taken = []
    query = import_members.select().filter_by(import_id=import_id).limit(sql.CHUNK)
    for _, number, student_id, earlier in connection.execute(query).all():
        member = {"class_number": number, "student_id": student_id}
        connection.execute(import_members.delete().filter_by(import_id=import_id, **member))
        others = connection.execute(
            import_members.select().filter_by(**member).order_by("import_id")
        ).all()
        names = json.loads(earlier or "{}")
        if heir := next((o for o in others if o.import_id > import_id and o.earlier), None):
            inherited = json.loads(heir.earlier)
            inherited |= {column: names.pop(column) for column in inherited.keys() & names.keys()}
            update = import_members.update().filter_by(import_id=heir.import_id, **member)
            connection.execute(update.values(earlier=json.dumps(inherited)))
        taken.append(Listing(number, student_id, names, others[0].import_id if others else None))
    return taken
