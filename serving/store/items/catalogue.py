"""The item catalogue."""

from collections.abc import Callable, Sequence

import sqlalchemy as sa
from pydantic import ValidationError

from tutortrace.schemas.errors import TutorTraceError, explain
from tutortrace.schemas.records import Item
from tutortrace.schemas.stored import StoredItem
from tutortrace.schemas.tables import items, state
from tutortrace.serving.store import sql, status

_ITEMS = "SELECT fields, revision, tag_revision, voided_at FROM items WHERE "


def changed_since(connection: sa.Connection, revision: int) -> list[StoredItem]:
    return _parsed(
        sql.execute(connection, f"{_ITEMS} revision > ? ORDER BY revision, item_id", [revision])
    )


def everything(connection: sa.Connection) -> dict[str, Item]:
    return {entry.item.item_id: entry.item for entry in changed_since(connection, 0)}


def update(connection: sa.Connection, updates: Sequence[Item]) -> None:
    """An omitted field stays, and null clears it."""
    _write(connection, updates, lambda stored, update: stored.updated(update))


def fill(connection: sa.Connection, defaults: Sequence[Item]) -> None:
    """Adds the items and the fields that the catalogue was never told about."""

    def filled(stored: Item, default: Item) -> Item:
        fields = default.model_dump(exclude_unset=True) | stored.model_dump(exclude_unset=True)
        return Item.model_validate(fields)

    _write(connection, defaults, filled)


def set_voided_at(connection: sa.Connection, item_id: str, moment: int) -> None:
    revision = status.raise_catalogue_revision(connection)
    connection.execute(
        items.update().filter_by(item_id=item_id).values(voided_at=moment, revision=revision)
    )


def _write(
    connection: sa.Connection, given: Sequence[Item], merge: Callable[[Item, Item], Item]
) -> None:
    revision = connection.scalar(sa.select(state.c.last_revision + 1).with_for_update())
    wanted = [(item.item_id,) for item in given]
    found = _parsed(sql.execute_for(connection, f"{_ITEMS} item_id IN (VALUES {{rows}})", wanted))
    stored = {entry.item.item_id: entry for entry in found}
    merged: dict[str, Item] = {}
    for item in given:
        old = stored.setdefault(item.item_id, StoredItem(Item(item_id=item.item_id), 0, 0))
        current = merged.get(item.item_id) or old.item
        try:
            merged[item.item_id] = merge(current, item)
        except ValidationError as error:
            raise TutorTraceError(
                f"Item {item.item_id!r}, once merged: {explain(error)}."
            ) from None
    rows = []
    for item_id, item in merged.items():
        old = stored[item_id]
        if not old.revision or _json(item) != _json(old.item):
            tagged = old.tag_revision if item.tags == old.item.tags else revision
            row = item_id, _json(item), revision, tagged, old.voided_at
            rows.append(dict(zip(items.c.keys(), row, strict=True)))
    if rows:  # a new revision makes work for every worker
        insert = sql.upsert(connection, items)
        values = {name: insert.excluded[name] for name in ("fields", "revision", "tag_revision")}
        connection.execute(
            insert.on_conflict_do_update(index_elements=["item_id"], set_=values), rows
        )
        connection.execute(state.update().values(last_revision=revision))


def _json(item: Item) -> str:
    return item.model_dump_json(exclude_unset=True)


def _parsed(rows: Sequence[sql.Row]) -> list[StoredItem]:
    return [StoredItem(Item.model_validate_json(fields), *rest) for fields, *rest in rows]
