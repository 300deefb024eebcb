"""The item catalogue. Every write names who makes it, and so cannot reach another's items."""

from collections.abc import Callable, Collection, Sequence

import sqlalchemy as sa
from pydantic import ValidationError

from tutortrace.schemas.errors import NotFoundError, TutorTraceError, explain
from tutortrace.schemas.records import Item
from tutortrace.schemas.stored import SHARED, StoredItem
from tutortrace.schemas.tables import items, state
from tutortrace.serving.store import sql, status
from tutortrace.serving.store.answers import ownership
from tutortrace.serving.store.items import features
from tutortrace.serving.store.students import classes

_ITEMS = sa.select(
    *items.c["fields", "revision", "tag_revision", "voided_at"],
    sa.func.coalesce(items.c.owner, SHARED),
)


def changed_since(connection: sa.Connection, revision: int) -> list[StoredItem]:
    query = _ITEMS.where(items.c.revision > revision).order_by("revision", items.c.item_id)
    return _parsed(connection.execute(query).all())


def everything(connection: sa.Connection, owner: int | None = None) -> dict[str, Item]:
    """Returns all items, or one owner's."""
    stored = changed_since(connection, 0)
    return {entry.item.item_id: entry.item for entry in stored if owner in (None, entry.owner)}


def update(connection: sa.Connection, updates: Sequence[Item], writer: int) -> bool:
    """An omitted field stays, and null clears it. Returns False if it passed over others' items.

    `writer` is a class's number, or `SHARED` for the installation, which may change every item.
    """
    revision, stored = _lock_and_read(connection, updates)
    owners = _owners(connection, updates, stored, writer)
    grown = _save(connection, revision, stored, _merged(updates, stored, owners, Item.updated))
    features.require_within_limits(connection, grown)
    return all(item.item_id in owners for item in updates)


def fill(connection: sa.Connection, defaults: Sequence[Item], writer: int) -> None:
    """Adds the items and the fields that the catalogue was never told about.

    It passes over those that the writer may not change, and a course that is another class's.
    """

    def filled(stored: Item, default: Item) -> Item:
        fields = default.model_dump(exclude_unset=True)
        course = default.course or ""
        is_foreign = course.startswith(classes.COURSE_PREFIX) and courses.get(course) != writer
        if writer != SHARED and is_foreign:
            del fields["course"]
        return Item.model_validate(fields | stored.model_dump(exclude_unset=True))

    revision, stored = _lock_and_read(connection, defaults)
    owners, courses = _owners(connection, defaults, stored, writer), classes.courses(connection)
    if writer == SHARED:  # a bare id says nothing new, and must not publish what a class has sent
        bare_ids = {i for i, owner in owners.items() if owner == SHARED and i not in stored}
        bare_ids -= {item.item_id for item in defaults if len(item.model_fields_set) > 1}
        for item_id in ownership.answered_only_privately(connection, bare_ids):
            del owners[item_id]
    _save(connection, revision, stored, _merged(defaults, stored, owners, filled))


def share(connection: sa.Connection, item_ids: Collection[str]) -> int:
    """Gives classes' items to the installation, and returns how many were not its own yet."""
    revision, stored = _lock_and_read(connection, [Item(item_id=one) for one in item_ids])
    if missing := [item_id for item_id in item_ids if item_id not in stored]:
        raise NotFoundError(f"There is no item {missing[0]!r}.", code="unknown_item")
    private = [entry._replace(owner=SHARED) for entry in stored.values() if entry.owner != SHARED]
    features.require_within_limits(connection, _save(connection, revision, stored, private))
    return len(private)


def set_voided_at(connection: sa.Connection, item_id: str, moment: int) -> None:
    revision = status.raise_catalogue_revision(connection)
    connection.execute(
        items.update().filter_by(item_id=item_id).values(voided_at=moment, revision=revision)
    )


def _lock_and_read(
    connection: sa.Connection, wanted: Sequence[Item]
) -> tuple[int, dict[str, StoredItem]]:
    """Returns the next revision, and those of the items that are stored."""
    revision = connection.scalar(sa.select(state.c.last_revision + 1).with_for_update())
    rows = sql.where_in(connection, _ITEMS, items.c.item_id, {item.item_id for item in wanted})
    return revision or 0, {entry.item.item_id: entry for entry in _parsed(rows)}


def _owners(
    connection: sa.Connection, written: Sequence[Item], stored: dict[str, StoredItem], writer: int
) -> dict[str, int]:
    """Returns the owner of each of the items that the writer may make or change."""
    owners = {item_id: entry.owner for item_id, entry in stored.items()}
    new_ids = {item.item_id for item in written} - stored.keys()
    courses = classes.courses(connection) if new_ids else {}
    owners |= {i: owner for i in new_ids if (owner := courses.get(i.partition("/")[0]))}
    new_ids -= owners.keys()
    if writer == SHARED:
        return owners | dict.fromkeys(new_ids, SHARED)
    new_ids -= ownership.answered_by_others(connection, new_ids, writer)
    return {i: o for i, o in owners.items() if o == writer} | dict.fromkeys(new_ids, writer)


def _merged(
    changes: Sequence[Item],
    stored: dict[str, StoredItem],
    owners: dict[str, int],
    merge: Callable[[Item, Item], Item],
) -> list[StoredItem]:
    """Returns the items that have an owner, as they are after the changes."""
    merged: dict[str, StoredItem] = {}
    for change in (change for change in changes if change.item_id in owners):
        item_id = change.item_id
        entry = merged.get(item_id) or stored.get(item_id)
        entry = entry or StoredItem(Item(item_id=item_id), 0, 0, 0, owners[item_id])
        try:
            merged[item_id] = entry._replace(item=merge(entry.item, change))
        except ValidationError as error:
            raise TutorTraceError(f"Item {item_id!r}, once merged: {explain(error)}.") from None
    return list(merged.values())


def _save(
    connection: sa.Connection, revision: int, stored: dict[str, StoredItem], new: list[StoredItem]
) -> list[tuple[int, str]]:
    """Writes the entries that differ, and returns what `features.recount` does."""
    rows, before, after = [], [], []
    for entry in new:
        item, old = entry.item, stored.get(entry.item.item_id)
        if old and (_json(item), entry.owner) == (_json(old.item), old.owner):
            continue
        is_retagged = item.tags != (old.item if old else Item(item_id=item.item_id)).tags
        tag_revision = revision if is_retagged else entry.tag_revision
        owner = entry.owner or None
        row = item.item_id, _json(item), revision, tag_revision, entry.voided_at, owner
        rows.append(dict(zip(items.c.keys(), row, strict=True)))
        before += [old] if old else []
        after.append(entry)
    if rows:  # a new revision makes work for every worker
        insert = sql.upsert(connection, items)
        changed = "fields", "revision", "tag_revision", "owner"
        values = {name: insert.excluded[name] for name in changed}
        connection.execute(
            insert.on_conflict_do_update(index_elements=["item_id"], set_=values), rows
        )
        connection.execute(state.update().values(last_revision=revision))
    return features.recount(connection, before, after)


def _json(item: Item) -> str:
    return item.model_dump_json(exclude_unset=True)


def _parsed(rows: Sequence[sql.Row]) -> list[StoredItem]:
    return [StoredItem(Item.model_validate_json(fields), *rest) for fields, *rest in rows]
