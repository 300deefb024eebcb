"""Answers and voids by the id of their xAPI statement, which names no student."""

from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from tutortrace.schemas import clock
from tutortrace.schemas.class_tables import key_classes, members
from tutortrace.schemas.tables import answers, items, students
from tutortrace.schemas.xapi_tables import HAS_UUID, pending_voids
from tutortrace.serving.store.sql import in_chunks, upsert, where_in

_WAITING = pending_voids.alias().c.statement_id


def add_voids(connection: sa.Connection, statement_ids: Sequence[str], key_id: str) -> None:
    rows = [{"statement_id": one, "key_id": key_id} for one in sorted(set(statement_ids))]
    connection.execute(upsert(connection, pending_voids).on_conflict_do_nothing(), rows)


def due_voids(connection: sa.Connection, among: Sequence[str] | None) -> list[Any]:
    """Returns `student_id`, `event_id`, `void` and the void's `key_id` for the stored answers that
    a void waits for. That of a bound key waits only for an answer that the key may read.
    """
    waiting, key_id = pending_voids.c.statement_id, pending_voids.c.key_id
    reaches = sa.exists().where(
        key_classes.c.key_id == key_id,
        key_classes.c.class_number == members.c.class_number,
        members.c.student_id == students.c.student_id,
    )
    key_owns = sa.exists().where(
        key_classes.c.key_id == key_id, key_classes.c.class_number == answers.c.owner
    )
    is_shared = sa.exists().where(items.c.item_id == answers.c.item_id, items.c.owner.is_(None))
    may_read = reaches & (answers.c.owner.is_(None) | key_owns | is_shared)
    voided = sa.select(students.c.student_id, answers.c.event_id, answers.c.void, key_id)
    voided = voided.join_from(answers, students).join(pending_voids, waiting == answers.c.event_id)
    voided = voided.where(sa.text(HAS_UUID), (key_id == "") | may_read)
    pending = [sa.select(_WAITING)]
    if among is not None:
        pending = [sa.select(_WAITING).where(_WAITING.in_(chunk)) for chunk in in_chunks(among)]
    return [
        row
        for query in pending
        for row in connection.execute(voided.where(answers.c.event_id.in_(query)))
    ]


def remove_voids(connection: sa.Connection, due: Sequence[Any]) -> None:
    for void in due:
        delete = pending_voids.delete().filter_by(statement_id=void.event_id, key_id=void.key_id)
        connection.execute(delete)


def stored_moments(connection: sa.Connection, statement_ids: Sequence[str]) -> dict[str, int]:
    """Returns the moments of those statements that are stored as answers."""
    query = sa.select(answers.c.event_id, answers.c.moment).where(sa.text(HAS_UUID))
    return dict(where_in(connection, query, answers.c.event_id, statement_ids))


def from_report(
    connection: sa.Connection, student_id: str, minute: int, key_classes: Collection[int] | None
) -> list[int]:
    """Returns the answers of the attempt that a Moodle report has ending in this minute."""
    query = sa.select(answers.c.id).join(students).where(students.c.student_id == student_id)
    moments = answers.c.moment, answers.c.sent_moment
    query = query.where(sa.or_(*(m.between(minute, minute + clock.MINUTE_MS - 1) for m in moments)))
    query = query.where(answers.c.item_id.like("% / Q. %"))
    if key_classes is not None:
        query = query.where(answers.c.owner.is_(None) | answers.c.owner.in_(key_classes))
    return list(connection.scalars(query))
