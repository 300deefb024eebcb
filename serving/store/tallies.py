"""Counts of answers by item, kept in the transaction that changes the answers."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from tutortrace.schemas.tables import item_tallies
from tutortrace.serving.store.database import execute_many, in_chunks

Outcome = tuple[str, bool]  # item_id, correct

_ADD = (
    "INSERT INTO item_tallies (item_id, answers, rights) VALUES (?, ?, ?) "
    "ON CONFLICT (item_id) DO UPDATE SET answers = item_tallies.answers + excluded.answers, "
    "rights = item_tallies.rights + excluded.rights"
)


def change(
    connection: sa.Connection, added: Iterable[Outcome] = (), removed: Iterable[Outcome] = ()
) -> None:
    net: defaultdict[str, list[int]] = defaultdict(lambda: [0, 0])
    for sign, outcomes in ((1, added), (-1, removed)):
        for item_id, correct in outcomes:
            counts = net[item_id]
            counts[0] += sign
            counts[1] += sign if correct else 0
    if net:  # in one order, so that two writers cannot each hold a row that the other waits for
        execute_many(connection, _ADD, [(item_id, *net[item_id]) for item_id in sorted(net)])


def read(connection: sa.Connection, item_ids: Sequence[str]) -> dict[str, tuple[int, int]]:
    """Answers and right answers, of the items that have any."""
    return {
        item_id: (answers, rights)
        for chunk in in_chunks(item_ids)
        for item_id, answers, rights in connection.execute(
            item_tallies.select().where(item_tallies.c.item_id.in_(chunk))
        )
    }
