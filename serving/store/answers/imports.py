"""The list of imports."""

from collections.abc import Collection

import sqlalchemy as sa

from tutortrace.schemas import clock
from tutortrace.schemas.class_tables import classes
from tutortrace.schemas.imports import StoredImport
from tutortrace.schemas.tables import imports


def latest(
    connection: sa.Connection,
    count: int | None,
    up_to: int | None,
    class_numbers: Collection[int] | None,
    by_teachers: bool,
) -> list[StoredImport]:
    """Returns the latest first. With `class_numbers`, only those into these classes."""
    query = sa.select(*imports.c["id", "file", "started_at", "stored"], classes.c.class_id)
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
