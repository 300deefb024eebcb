"""An item's answers."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from tutortrace.schemas.class_tables import members
from tutortrace.schemas.tables import answers, item_evidence, items, students
from tutortrace.schemas.tutoring_tables import item_regrades
from tutortrace.serving.store.answers.histories import LATEST_FIRST
from tutortrace.serving.store.answers.ownership import owned_by, visible_to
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


def earlier_keys(
    connection: sa.Connection, item_id: str, count: int, key_classes: Collection[int] | None
) -> list[str] | None:
    """Returns the responses that were right before a regrade, if one changed the latest answers."""
    marks = answers.c.correct, item_regrades.c.correct
    query = _OF_ITEM.with_only_columns(answers.c.response, *marks)
    query = query.outerjoin_from(answers, item_regrades).where(owned_by(key_classes))
    rows = connection.execute(query, {"item_id": item_id, "count": count}).all()
    if all(row[2] is None for row in rows):
        return None
    lead = Counter[str]()  # of right answers over wrong ones
    for response, correct, earlier in rows:
        lead[response] += 1 if (correct if earlier is None else earlier) else -1
    return sorted(filter(None, +lead))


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


def answered_ids(connection: sa.Connection, key_classes: Collection[int] | None) -> set[str]:
    """Returns the ids of the items that these classes' students, or else any, have answered."""
    if key_classes is None:
        recent = {outcome.item_id for outcome in unfolded.everyone(connection)}
        query = sa.select(item_evidence.c.item_id).where(item_evidence.c.answers > 0)
        return recent | set(connection.scalars(query))
    roster = sa.select(members.c.student_id).where(members.c.class_number.in_(key_classes))
    query = sa.select(answers.c.item_id).join_from(answers, students).distinct()
    query = query.where(students.c.student_id.in_(roster), ~answers.c.void, visible_to(key_classes))
    return set(connection.scalars(query))


def responses(
    connection: sa.Connection, item_id: str, before: int, key_classes: Collection[int] | None
) -> set[str]:
    """Returns the different responses to an item, those of voided answers too."""
    query = (
        sa.select(answers.c.response).filter_by(item_id=item_id).where(answers.c.moment < before)
    )
    query = query.where(answers.c.response.is_not(None), owned_by(key_classes))
    return set(connection.scalars(query.distinct()))
