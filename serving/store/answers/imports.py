"""The list of imports."""

from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from tutortrace.schemas import clock
from tutortrace.schemas.class_tables import classes
from tutortrace.schemas.imports import StoredImport
from tutortrace.schemas.tables import answers, imports
from tutortrace.serving.store.answers.ownership import visible_to


def latest(
    connection: sa.Connection,
    count: int | None,
    up_to: int | None,
    class_numbers: Collection[int] | None,
    by_teachers: bool,
) -> list[StoredImport]:
    """Returns the latest first. With `class_numbers`, only those into these classes."""
    query = sa.select(*imports.c["id", "file", "started_at", "stored", "changed", "members"])
    query = query.add_columns(classes.c.class_id)
    query = query.outerjoin(classes, classes.c.id == imports.c.class_number)
    if up_to is not None:
        query = query.where(imports.c.id <= up_to)
    if class_numbers is not None:
        query = query.where(imports.c.class_number.in_(class_numbers))
    if by_teachers:
        query = query.where(imports.c.by_teacher)
    return [
        StoredImport(**row._asdict() | {"started_at": clock.to_iso(row.started_at)})
        for row in connection.execute(query.order_by(imports.c.id.desc()).limit(count))
    ]


def begin(connection: sa.Connection, file: str, **columns: Any) -> int:
    entry = imports.insert().values(file=file, started_at=clock.now(), **columns)
    return int(connection.execute(entry.returning(imports.c.id)).scalar_one())


def finish(connection: sa.Connection, import_id: int, **counts: int) -> None:
    connection.execute(imports.update().filter_by(id=import_id).values(counts))


def delete(connection: sa.Connection, import_id: int) -> None:
    connection.execute(imports.delete().filter_by(id=import_id))


def time_zones(connection: sa.Connection) -> dict[int, str]:
    query = sa.select(*imports.c["id", "time_zone"]).where(imports.c.time_zone.is_not(None))
    return {row.id: row.time_zone for row in connection.execute(query)}


def with_digest(connection: sa.Connection, digest: bytes) -> Any:
    """Returns the finished import of the same file that stored the most, if there is one."""
    query = imports.select().filter_by(digest=digest).where(imports.c.stored > 0)
    return connection.execute(query.order_by(imports.c.stored.desc()).limit(1)).first()


def file_of_item(connection: sa.Connection, item_id: str) -> str | None:
    """Returns the name of a file that has brought answers to the item."""
    query = sa.select(imports.c.file).join(answers, answers.c.import_id == imports.c.id)
    return connection.scalar(
        query.where(answers.c.item_id == item_id).order_by(imports.c.id).limit(1)
    )


def last_answer_number(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(sa.func.max(answers.c.id))) or 0


def marks_of(
    connection: sa.Connection, student: int, key_classes: Collection[int] | None
) -> Sequence[Any]:
    """Returns the item, moment, marks as sent, group and `void` of each answer, in order."""
    is_changed = answers.c.sent_correct.is_not(None)
    query = sa.select(
        answers.c.item_id,
        sa.func.coalesce(answers.c.sent_moment, answers.c.moment).label("moment"),
        sa.func.coalesce(answers.c.sent_correct, answers.c.correct).label("correct"),
        sa.case((is_changed, answers.c.sent_score), else_=answers.c.score).label("score"),
        *answers.c["group_id", "void"],
    )
    return connection.execute(
        query.where(answers.c.student == student, visible_to(key_classes)).order_by(
            "moment", answers.c.id
        )
    ).all()
