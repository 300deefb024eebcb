"""Sums over answers, by item and overall, kept in the transaction that changes the answers."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from tutortrace.schemas.tables import NEVER, answers, item_tallies, live_shards
from tutortrace.serving.store import driver
from tutortrace.serving.store.database import in_chunks


class Shard(NamedTuple):
    id: int
    version: int
    weights: bytes
    first_moment: int


class ItemChange(NamedTuple):
    item_id: str
    answers: int
    rights: int
    precision: int
    shift: int
    first_moment: int


_EVIDENCE = 'item_id, answers, "precision", shift, first_moment'
_ADD = (
    "INSERT INTO item_tallies AS old "
    '(item_id, answers, rights, "precision", shift, first_moment, shard, version) '
    "VALUES {rows} ON CONFLICT (item_id) DO UPDATE SET "
    "answers = old.answers + excluded.answers, rights = old.rights + excluded.rights, "
    '"precision" = old."precision" + excluded."precision", shift = old.shift + excluded.shift, '
    f"first_moment = CASE WHEN old.answers + excluded.answers = 0 THEN {NEVER} "
    "WHEN excluded.first_moment < old.first_moment THEN excluded.first_moment "
    "ELSE old.first_moment END, shard = excluded.shard, version = excluded.version"
)
_SHARDS = "SELECT id, version, weights, first_moment FROM live_shards"
_SAVE_SHARD = "UPDATE live_shards SET version = ?, weights = ?, first_moment = ? WHERE id = ?"


def take_shard(connection: sa.Connection) -> Shard:
    """Returns a shard that is this transaction's alone, with the version that it will commit."""
    free = "" if connection.dialect.name == "sqlite" else " FOR UPDATE SKIP LOCKED"
    if rows := driver.execute(connection, f"{_SHARDS} ORDER BY id LIMIT 1{free}"):
        shard = Shard._make(rows[0])
    else:
        blank = live_shards.insert().values(version=0, weights=b"", first_moment=NEVER)
        shard = Shard._make(connection.execute(blank.returning(live_shards)).one())
    return shard._replace(version=shard.version + 1)


def save(
    connection: sa.Connection, shard: Shard, changes: Sequence[ItemChange]
) -> list[driver.Row] | None:
    """Writes a shard that was taken, and adds to the items' sums.

    Returns their `evidence`, unless they are many.
    """
    save_shard = _SAVE_SHARD, (*shard[1:], shard.id)
    # In one order, so that two writers cannot each hold a row that the other waits for.
    rows = [(*row, shard.id, shard.version) for row in sorted(changes)]
    if len(rows) <= driver.AT_ONCE:
        return driver.execute_for(connection, f"{_ADD} RETURNING {_EVIDENCE}", rows, save_shard)
    driver.execute_for(connection, _ADD, rows, save_shard)
    return None


def set_first_moments(connection: sa.Connection, by_item: Mapping[str, int], overall: int) -> None:
    """Taking answers back leaves first moments too early. This corrects them."""
    shard = take_shard(connection)
    save(connection, shard, [])
    for item_id, moment in sorted(by_item.items()):
        values = {"first_moment": moment, "shard": shard.id, "version": shard.version}
        connection.execute(item_tallies.update().filter_by(item_id=item_id).values(values))
    changed = live_shards.update().where(live_shards.c.first_moment < overall)
    connection.execute(changed.values(first_moment=overall, version=live_shards.c.version + 1))


def first_moments_too_early(connection: sa.Connection) -> dict[str, int]:
    """Returns the true first moment of the items whose stored one differs. Reads every answer."""
    first = sa.func.min(answers.c.moment).label("moment")
    true = sa.select(answers.c.item_id, first).where(~answers.c.void).group_by("item_id").subquery()
    query = sa.select(true).join(item_tallies, item_tallies.c.item_id == true.c.item_id)
    rows = connection.execute(query.where(item_tallies.c.first_moment != true.c.moment))
    return {row.item_id: row.moment for row in rows}


def versions(connection: sa.Connection) -> dict[int, int]:
    return dict(driver.execute(connection, "SELECT id, version FROM live_shards"))


def read_shard(connection: sa.Connection, shard: int) -> Shard:
    return Shard._make(driver.execute(connection, f"{_SHARDS} WHERE id = ?", (shard,))[0])


def newer_shards(connection: sa.Connection, known: Mapping[int, int]) -> list[Shard]:
    stored = versions(connection).items()
    return [read_shard(connection, n) for n, version in stored if version > known.get(n, 0)]


def evidence(connection: sa.Connection, since: tuple[int, int] | None = None) -> Sequence[Any]:
    """Returns each item's id and evidence, or only of those written since a shard's version."""
    query = f"SELECT {_EVIDENCE} FROM item_tallies"
    if since is None:
        return connection.exec_driver_sql(query).all()
    return driver.execute(connection, f"{query} WHERE shard = ? AND version > ?", since)


def read(connection: sa.Connection, item_ids: Sequence[str]) -> dict[str, tuple[int, int]]:
    """Returns the answers and the right answers of the items that have any."""
    counts = sa.select(*item_tallies.c["item_id", "answers", "rights"])
    return {
        item_id: (count, rights)
        for chunk in in_chunks(item_ids)
        for item_id, count, rights in connection.execute(
            counts.where(item_tallies.c.item_id.in_(chunk))
        )
    }
