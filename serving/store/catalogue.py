"""The item catalogue, and a worker's copy of it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, takewhile

import sqlalchemy as sa
from pydantic import ValidationError

from tutortrace.schemas.errors import TutorTraceError, explain
from tutortrace.schemas.records import Item
from tutortrace.schemas.tables import items, state
from tutortrace.serving.store import driver
from tutortrace.serving.store.database import in_chunks, upsert

MOST_RECENT = 1000  # revisions kept apart, so that one new item does not rewrite all the others'
_NEWER = "SELECT item_id, fields, revision FROM items WHERE revision > ? ORDER BY revision, item_id"


@dataclass(frozen=True)
class CatalogueSnapshot:
    """The catalogue at one revision. It never changes, so threads may share it."""

    revision: int = 0
    items: dict[str, Item] = field(default_factory=dict)  # a later revision only adds to the end
    revisions: dict[str, int] = field(default_factory=dict)  # of each item, ascending
    recent: dict[str, int] = field(default_factory=dict)  # likewise, and overrides `revisions`

    def refreshed(self, connection: sa.Connection) -> "CatalogueSnapshot":
        rows = driver.execute(connection, _NEWER, (self.revision,))
        if not rows:
            return self
        merged = self.items.copy()
        merged.update((item_id, Item.model_validate_json(fields)) for item_id, fields, _ in rows)
        revisions, recent = self.revisions, _followed(self.recent, {row[0]: row[2] for row in rows})
        if len(recent) > MOST_RECENT:
            revisions, recent = _followed(revisions, recent), {}
        return CatalogueSnapshot(rows[-1][2], merged, revisions, recent)

    def changed_since(self, revision: int) -> list[Item]:
        newest_first = chain(reversed(self.recent.items()), reversed(self.revisions.items()))
        changed = dict(takewhile(lambda pair: pair[1] > revision, newest_first))
        return [self.items[item_id] for item_id in changed]


def _followed(revisions: dict[str, int], newer: dict[str, int]) -> dict[str, int]:
    return {item_id: r for item_id, r in revisions.items() if item_id not in newer} | newer


def update(connection: sa.Connection, updates: Sequence[Item]) -> None:
    """An omitted field stays, and null clears it."""
    _write(connection, updates, lambda stored, update: stored.updated(update))


def fill(connection: sa.Connection, defaults: Sequence[Item]) -> None:
    """Adds the items and the fields that the catalogue was never told about."""

    def filled(stored: Item, default: Item) -> Item:
        fields = default.model_dump(exclude_unset=True) | stored.model_dump(exclude_unset=True)
        return Item.model_validate(fields)

    _write(connection, defaults, filled)


def _write(
    connection: sa.Connection, given: Sequence[Item], merge: Callable[[Item, Item], Item]
) -> None:
    revision = connection.scalar(sa.select(state.c.catalogue_revision + 1).with_for_update())
    stored = {
        item.item_id: item
        for chunk in in_chunks([item.item_id for item in given])
        for item in _parsed(connection, sa.select(items.c.fields).where(items.c.item_id.in_(chunk)))
    }
    merged: dict[str, Item] = {}
    for item in given:
        current = merged.get(item.item_id) or stored.get(item.item_id) or Item(item_id=item.item_id)
        try:
            merged[item.item_id] = merge(current, item)
        except ValidationError as error:
            raise TutorTraceError(
                f"Item {item.item_id!r}, once merged: {explain(error)}."
            ) from None
    rows = [
        {"item_id": item_id, "fields": _json(item), "revision": revision}
        for item_id, item in merged.items()
        if item_id not in stored or _json(item) != _json(stored[item_id])
    ]
    if rows:  # a new revision makes work for every worker
        insert = upsert(connection, items)
        values = {"fields": insert.excluded.fields, "revision": revision}
        connection.execute(
            insert.on_conflict_do_update(index_elements=["item_id"], set_=values), rows
        )
        connection.execute(state.update().values(catalogue_revision=revision))


def _json(item: Item) -> str:
    return item.model_dump_json(exclude_unset=True)


def _parsed(connection: sa.Connection, query: sa.Select[str]) -> Iterable[Item]:
    return map(Item.model_validate_json, connection.scalars(query))
