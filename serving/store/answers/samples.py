"""An item's answers."""

from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from tutortrace.schemas.tables import answers, item_evidence, items, students
from tutortrace.serving.store.answers.histories import LATEST_FIRST
from tutortrace.serving.store.answers.ownership import owned_by
from tutortrace.serving.store.derived import unfolded
from tutortrace.serving.store.sql import where_in

_OF_ITEM = (
    sa.select(*answers.c["correct", "elapsed_ms", "estimate"], *students.c["answers", "rights"])
    .add_columns(*answers.c["response", "score", "hints"])
    .join_from(answers, students)
    .where(answers.c.item_id == sa.bindparam("item_id"), answers.c.void == sa.false())
    .order_by(*LATEST_FIRST)
    .limit(sa.bindparam("count"))
)


def of_item(
    connection: sa.Connection, item_id: str, count: int, key_classes: Collection[int] | None = None
) -> Sequence[Any]:
    """Returns the latest answers, newest first, with their students' counts of answers."""
    query = _OF_ITEM if key_classes is None else _OF_ITEM.where(owned_by(key_classes))
    return connection.execute(query, {"item_id": item_id, "count": count}).all()


def counts(
    connection: sa.Connection, item_ids: Sequence[str], key_classes: Collection[int]
) -> dict[str, Sequence[int]]:
    """Returns each item's answers, right answers and voided answers, of these classes alone."""
    kinds = ~answers.c.void, ~answers.c.void & answers.c.correct, answers.c.void
    query = sa.select(answers.c.item_id, *(sa.func.count().filter(kind) for kind in kinds))
    query = query.where(owned_by(key_classes)).group_by(answers.c.item_id)
    rows = where_in(connection, query, answers.c.item_id, item_ids)
    return {item_id: numbers for item_id, *numbers in rows}


def item_ids(
    connection: sa.Connection, count: int, after: str | None, only: str | None
) -> list[str]:
    """Returns the next ids among the items that are catalogued or have answers."""
    parts = []
    for column in (items.c.item_id, item_evidence.c.item_id):
        query = sa.select(column).where(column > (after or "")).order_by(column).limit(count)
        query = query if only is None else query.where(column == only)
        parts.append(sa.select(query.subquery()))
    listed = set(connection.scalars(sa.union(*parts)))
    recent = {outcome.item_id for outcome in unfolded.everyone(connection)}
    listed |= {item_id for item_id in recent if item_id > (after or "") and only in (None, item_id)}
    return sorted(listed)[:count]


def responses(
    connection: sa.Connection, item_id: str, before: int, key_classes: Collection[int] | None
) -> set[str]:
    """Returns the different responses to an item, those of voided answers too."""
    query = (
        sa.select(answers.c.response).filter_by(item_id=item_id).where(answers.c.moment < before)
    )
    query = query.where(answers.c.response.is_not(None), owned_by(key_classes))
    return set(connection.scalars(query.distinct()))
