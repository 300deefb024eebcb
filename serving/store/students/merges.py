"""The ids of merged accounts, which stay aliases of the accounts that they became."""

from collections.abc import Collection

import sqlalchemy as sa

from tutortrace.schemas.class_tables import members, merged_ids
from tutortrace.serving.store.sql import where_in


def current_ids(connection: sa.Connection, student_ids: Collection[str]) -> dict[str, str]:
    """Maps each id to that of its account, which is the same unless it was merged."""
    merged = dict(where_in(connection, sa.select(merged_ids), merged_ids.c.former_id, student_ids))
    return {student_id: merged.get(student_id, student_id) for student_id in student_ids}


def former_ids(connection: sa.Connection, student_ids: Collection[str]) -> list[str]:
    rows = where_in(connection, sa.select(merged_ids), merged_ids.c.student_id, student_ids)
    return [row.former_id for row in rows]


def of_class(connection: sa.Connection, number: int) -> dict[str, str]:
    """Returns the member that each merged account has become."""
    query = sa.select(merged_ids).join(members, members.c.student_id == merged_ids.c.student_id)
    rows = connection.execute(query.where(members.c.class_number == number))
    return {row.former_id: row.student_id for row in rows}


def add(connection: sa.Connection, student_id: str, into: str) -> None:
    """The aliases of the account that goes follow it."""
    connection.execute(merged_ids.update().filter_by(student_id=student_id).values(student_id=into))
    connection.execute(merged_ids.insert().values(former_id=student_id, student_id=into))


def remove(connection: sa.Connection, former_id: str) -> None:
    connection.execute(merged_ids.delete().filter_by(former_id=former_id))


def forget(connection: sa.Connection, student_id: str) -> list[str]:
    """Removes an account's aliases, and returns them."""
    delete = merged_ids.delete().filter_by(student_id=student_id)
    return list(connection.scalars(delete.returning(merged_ids.c.former_id)))
