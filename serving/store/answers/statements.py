"""Answers and voids by the id of their xAPI statement, which names no student."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from tutortrace.schemas.tables import answers, students
from tutortrace.schemas.xapi_tables import HAS_UUID, pending_voids
from tutortrace.serving.store.sql import in_chunks, upsert


def add_voids(connection: sa.Connection, statement_ids: Sequence[str]) -> None:
    rows = [{"statement_id": statement_id} for statement_id in sorted(set(statement_ids))]
    connection.execute(upsert(connection, pending_voids).on_conflict_do_nothing(), rows)


def due_voids(connection: sa.Connection, among: Sequence[str] | None) -> list[Any]:
    """The `student_id`, `event_id` and `void` of the stored answers that a void waits for."""
    waiting = pending_voids.c.statement_id
    pending = [sa.select(waiting)]
    if among is not None:
        pending = [sa.select(waiting).where(waiting.in_(chunk)) for chunk in in_chunks(among)]
    found = sa.select(students.c.student_id, answers.c.event_id, answers.c.void)
    found = found.join_from(answers, students).where(sa.text(HAS_UUID))
    return [
        row
        for query in pending
        for row in connection.execute(found.where(answers.c.event_id.in_(query)))
    ]


def remove_voids(connection: sa.Connection, statement_ids: Sequence[str]) -> None:
    for chunk in in_chunks(statement_ids):
        connection.execute(pending_voids.delete().where(pending_voids.c.statement_id.in_(chunk)))


def stored_moments(connection: sa.Connection, statement_ids: Sequence[str]) -> dict[str, int]:
    """Returns the moments of those statements that are stored as answers."""
    query = sa.select(answers.c.event_id, answers.c.moment).where(sa.text(HAS_UUID))
    return {
        row.event_id: row.moment
        for chunk in in_chunks(statement_ids)
        for row in connection.execute(query.where(answers.c.event_id.in_(chunk)))
    }
