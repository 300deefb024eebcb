"""Sums over answers, by item and overall, kept in the transaction that changes the answers."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from tutortrace.schemas.tables import (
    NEVER,
    UNTIMED,
    answers,
    item_evidence,
    items,
    state,
    weight_evidence,
)
from tutortrace.serving.store import sql
from tutortrace.serving.store.derived import unfolded


class Shard(NamedTuple):
    id: int
    version: int
    weights: bytes
    first_moment: int
    last_moment: int


class ItemChange(NamedTuple):
    item_id: str
    answers: int
    rights: int
    precision: int
    shift: int
    first_moment: int
    voided: int


_ADD = (
    "INSERT INTO item_evidence AS old "
    '(item_id, answers, right_answers, "precision", shift, first_moment, voided, shard, version) '
    "VALUES {rows} ON CONFLICT (item_id) DO UPDATE SET "
    "answers = old.answers + excluded.answers, "
    "right_answers = old.right_answers + excluded.right_answers, "
    '"precision" = old."precision" + excluded."precision", shift = old.shift + excluded.shift, '
    "voided = old.voided + excluded.voided, first_moment = CASE "
    f"WHEN old.answers + excluded.answers + old.voided + excluded.voided = 0 THEN {NEVER} "
    "WHEN excluded.first_moment < old.first_moment THEN excluded.first_moment "
    "ELSE old.first_moment END, shard = excluded.shard, version = excluded.version"
)
_SHARDS = f"SELECT {', '.join(Shard._fields)} FROM weight_evidence"
_SAVE_SHARD = (
    "UPDATE weight_evidence SET version = ?, weights = ?, first_moment = ?, last_moment = ? "
    "WHERE id = ?"
)


def take_shard(connection: sa.Connection) -> Shard:
    """Returns a shard that is this transaction's alone, with the version that it will commit."""
    free = "" if sql.on_sqlite(connection) else " FOR UPDATE SKIP LOCKED"
    if rows := sql.execute(connection, f"{_SHARDS} ORDER BY id LIMIT 1{free}"):
        shard = Shard._make(rows[0])
    else:
        blank = weight_evidence.insert().values(
            version=0, weights=b"", first_moment=NEVER, last_moment=UNTIMED
        )
        shard = Shard._make(connection.execute(blank.returning(weight_evidence)).one())
    return shard._replace(version=shard.version + 1)


def save(connection: sa.Connection, shard: Shard, changes: Sequence[ItemChange]) -> None:
    """Writes a shard that was taken, and adds to the items' sums."""
    sql.execute(connection, _SAVE_SHARD, (*shard[1:], shard.id))
    # In one order, so that two writers cannot each hold a row that the other waits for.
    sql.execute_for(connection, _ADD, [(*row, shard.id, shard.version) for row in sorted(changes)])


def set_first_moments(connection: sa.Connection, by_item: Mapping[str, int], overall: int) -> None:
    """Taking answers back leaves first moments too early. This corrects them."""
    shard = take_shard(connection)
    save(connection, shard, [])
    for item_id, moment in sorted(by_item.items()):
        values = {"first_moment": moment, "shard": shard.id, "version": shard.version}
        connection.execute(item_evidence.update().filter_by(item_id=item_id).values(values))
    changed = weight_evidence.update().where(weight_evidence.c.first_moment < overall)
    connection.execute(changed.values(first_moment=overall, version=weight_evidence.c.version + 1))


def first_moments_too_early(connection: sa.Connection) -> dict[str, int]:
    """Returns the true first moment of the items whose stored one differs. Reads every answer."""
    first = sa.func.min(answers.c.moment).label("moment")
    true = sa.select(answers.c.item_id, first).group_by("item_id").subquery()
    query = sa.select(true).join(item_evidence, item_evidence.c.item_id == true.c.item_id)
    rows = connection.execute(query.where(item_evidence.c.first_moment != true.c.moment))
    return {row.item_id: row.moment for row in rows}


def newer_shards(connection: sa.Connection, known: Mapping[int, int]) -> list[Shard]:
    """`known` holds the versions that the caller has."""
    versions = sql.execute(connection, "SELECT id, version FROM weight_evidence")
    newer = [(shard,) for shard, version in versions if version > known.get(shard, 0)]
    rows = sql.execute_for(connection, f"{_SHARDS} WHERE id IN (VALUES {{rows}})", newer)
    return [*map(Shard._make, rows)]


def on_items(connection: sa.Connection, since: tuple[int, int] | None = None) -> Sequence[Any]:
    """Returns each item's id and evidence, or only of those written since a shard's version."""
    query = 'SELECT item_id, answers, "precision", shift, first_moment, voided FROM item_evidence'
    if since is None:
        return sql.execute(connection, query)
    return sql.execute(connection, f"{query} WHERE shard = ? AND version > ?", since)


def counts(connection: sa.Connection, item_ids: Sequence[str]) -> dict[str, Sequence[int]]:
    """Returns each item's answers, right answers and voided answers, unfolded ones included."""
    query = sa.select(*item_evidence.c["item_id", "answers", "right_answers", "voided"])
    by_item = {item_id: [0, 0, 0] for item_id in item_ids}
    rows = sql.where_in(connection, query, item_evidence.c.item_id, item_ids)
    by_item |= {item_id: numbers for item_id, *numbers in rows}
    for outcome in unfolded.everyone(connection):
        if numbers := by_item.get(outcome.item_id):
            numbers[0], numbers[1] = numbers[0] + 1, numbers[1] + outcome.correct
    return dict(by_item)


def delete_unused(connection: sa.Connection, item_ids: Collection[str]) -> None:
    """Deletes the rows of those of the items that have no answers left and are not catalogued.

    The caller has locked `state`, which comes before these rows in every writer's order of locks.
    """
    is_catalogued = sa.exists().where(items.c.item_id == item_evidence.c.item_id)
    delete = item_evidence.delete().filter_by(answers=0, voided=0).where(~is_catalogued)
    item_id = item_evidence.c.item_id
    if sql.where_in(connection, delete.returning(item_id), item_id, sorted(item_ids)):
        connection.execute(state.update().values(item_removals=state.c.item_removals + 1))
