"""Counts of answers by item, kept in the transaction that changes the answers."""

from collections import Counter
from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from tutortrace.schemas.tables import item_tallies
from tutortrace.serving.store.database import in_chunks, upsert

Outcome = tuple[str, bool]  # item_id, correct


def change(
    connection: sa.Connection, added: Iterable[Outcome] = (), removed: Iterable[Outcome] = ()
) -> None:
    net = Counter(added)
    net.subtract(removed)
    # In one order, so that two writers cannot each hold a row that the other waits for.
    rows = [
        {"item_id": i, "answers": net[i, True] + net[i, False], "rights": net[i, True]}
        for i in sorted({item_id for item_id, _ in net})
    ]
    if rows:
        insert = upsert(connection, item_tallies)
        sums = {
            name: item_tallies.c[name] + insert.excluded[name] for name in ("answers", "rights")
        }
        connection.execute(
            insert.on_conflict_do_update(index_elements=["item_id"], set_=sums), rows
        )


def read(connection: sa.Connection, item_ids: Sequence[str]) -> dict[str, tuple[int, int]]:
    """Answers and right answers, of the items that have any."""
    return {
        item_id: (answers, rights)
        for chunk in in_chunks(item_ids)
        for item_id, answers, rights in connection.execute(
            item_tallies.select().where(item_tallies.c.item_id.in_(chunk))
        )
    }
