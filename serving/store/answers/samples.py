"""An item's answers."""

from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from tutortrace.schemas.tables import answers, item_evidence, items, students
from tutortrace.serving.store.answers.histories import LATEST_FIRST

_OF_ITEM = (
    sa.select(*answers.c["correct", "elapsed_ms", "estimate"], *students.c["answers", "rights"])
    .add_columns(answers.c.response)
    .join_from(answers, students)
    .where(answers.c.item_id == sa.bindparam("item_id"), answers.c.void == sa.false())
    .order_by(*LATEST_FIRST)
    .limit(sa.bindparam("count"))
)


def of_item(connection: sa.Connection, item_id: str, count: int) -> Sequence[Any]:
    """Returns the latest answers, newest first, with their students' counts of answers."""
    return connection.execute(_OF_ITEM, {"item_id": item_id, "count": count}).all()


def item_ids(
    connection: sa.Connection, count: int, after: str | None, only: str | None
) -> list[str]:
    """Returns the next ids among the items that are catalogued or were ever answered."""
    parts = []
    for column in (items.c.item_id, item_evidence.c.item_id):
        query = sa.select(column).where(column > (after or "")).order_by(column).limit(count)
        query = query if only is None else query.where(column == only)
        parts.append(sa.select(query.subquery()))
    return list(connection.scalars(sa.union(*parts).order_by("item_id").limit(count)))


def with_responses(connection: sa.Connection, item_id: str, before: int | None) -> Iterator[Any]:
    """Yields all of an item's answers that name a response, voided ones too."""
    query = sa.select(students.c.student_id, *answers.c["event_id", "response", "correct", "score"])
    query = query.join_from(answers, students).where(answers.c.item_id == item_id)
    query = query.where(answers.c.response.is_not(None))
    query = query if before is None else query.where(answers.c.moment < before)
    yield from connection.execute(query, execution_options={"yield_per": 10_000})
