"""Which answers are private to a class.

An answer's `owner` is set when it is stored, unless its item is a shared one. It hides the answer
from other classes' keys until an admin shares the item.
"""

from collections import Counter, defaultdict
from collections.abc import Collection
from itertools import pairwise

import sqlalchemy as sa

from tutortrace.schemas.tables import HAS_OWNER, answers, items
from tutortrace.serving.store import sql

LAST_OWNER = 2**62

# Ranges of owners let the index pass over a class's own answers, however many those are.
_HIDDEN = (
    "SELECT student, item_id, count(*) FROM (VALUES {rows}) AS wanted CROSS JOIN answers "
    f"WHERE student = column1 AND owner > column2 AND owner < column3 AND {HAS_OWNER} "
    "AND NOT EXISTS (SELECT 1 FROM items WHERE items.item_id = answers.item_id "
    "AND items.owner IS NULL) GROUP BY student, item_id"
)
_ANSWERED = "EXISTS (SELECT 1 FROM answers WHERE item_id = column1 AND {})"


def visible_to(classes: Collection[int] | None) -> sa.ColumnElement[bool]:
    """Selects the answers that a key of these classes may read. None is an unbound key's."""
    if classes is None:
        return sa.true()
    is_shared = sa.exists().where(items.c.item_id == answers.c.item_id, items.c.owner.is_(None))
    return answers.c.owner.is_(None) | answers.c.owner.in_(classes) | is_shared.correlate(answers)


def owned_by(classes: Collection[int] | None) -> sa.ColumnElement[bool]:
    """Selects the answers that a teacher of these classes may void, regrade and analyse."""
    return sa.true() if classes is None else answers.c.owner.in_(classes)


def hidden_counts(
    connection: sa.Connection, students: Collection[int], classes: Collection[int]
) -> dict[int, Counter[str]]:
    """Returns, by student and item, how many answers a key of these classes may not read."""
    gaps = [(a, b) for a, b in pairwise([0, *sorted(classes), LAST_OWNER]) if b > a + 1]
    ranges = [(student, *gap) for student in set(students) for gap in gaps]
    counts = defaultdict[int, Counter[str]](Counter)
    for student, item_id, count in sql.execute_for(connection, _HIDDEN, ranges):
        counts[student][item_id] += count
    return counts


def visibly_answered(
    connection: sa.Connection, student: int, item_ids: list[str], classes: Collection[int]
) -> set[str]:
    """Returns those of the items to which the student has an answer that such a key may read."""
    query = sa.select(answers.c.item_id).filter_by(student=student, void=False)
    query = query.where(visible_to(classes)).distinct()
    return {row.item_id for row in sql.where_in(connection, query, answers.c.item_id, item_ids)}


def answered(connection: sa.Connection, item_ids: Collection[str]) -> set[str]:
    return _matching(connection, item_ids, _ANSWERED.format("1 = 1"))


def answered_by(connection: sa.Connection, item_ids: Collection[str], owner: int) -> set[str]:
    return _matching(connection, item_ids, _ANSWERED.format(f"owner = {owner:d}"))


def answered_by_others(
    connection: sa.Connection, item_ids: Collection[str], owner: int
) -> set[str]:
    return _matching(connection, item_ids, _ANSWERED.format(f"coalesce(owner, 0) <> {owner:d}"))


def foreign_ids(connection: sa.Connection, prefix: str, owner: int) -> set[str]:
    """Returns the item ids that begin so, and have answers that are private to another class."""
    query = sa.select(answers.c.item_id).where(sa.text(HAS_OWNER), answers.c.owner != owner)
    return set(
        connection.scalars(query.where(answers.c.item_id.startswith(prefix, autoescape=True)))
    )


def answered_only_privately(connection: sa.Connection, item_ids: Collection[str]) -> set[str]:
    answered, publicly = _ANSWERED.format("1 = 1"), _ANSWERED.format("owner IS NULL")
    return _matching(connection, item_ids, f"{answered} AND NOT {publicly}")


def _matching(connection: sa.Connection, item_ids: Collection[str], condition: str) -> set[str]:
    query = f"SELECT column1 FROM (VALUES {{rows}}) AS wanted WHERE {condition}"
    return {row[0] for row in sql.execute_for(connection, query, [(one,) for one in item_ids])}
