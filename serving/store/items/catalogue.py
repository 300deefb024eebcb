"""The item catalogue. Every write names who makes it, and so cannot reach another's items."""

from collections.abc import Callable, Collection, Sequence

import sqlalchemy as sa
from pydantic import ValidationError

from tutortrace.schemas.errors import NotFoundError, TutorTraceError, explain
from tutortrace.schemas.import_tables import withdrawn_items
from tutortrace.schemas.records import Item
from tutortrace.schemas.stored import SHARED, ItemSource, StoredItem
from tutortrace.schemas.tables import items, state
from tutortrace.serving.store import sql, status
from tutortrace.serving.store.answers import ownership
from tutortrace.serving.store.derived import backlog
from tutortrace.serving.store.items import features, retagging, skill_order
from tutortrace.serving.store.students import classes

_ITEMS = sa.select(
    *items.c["fields", "revision", "tag_revision", "voided_at"],
    sa.func.coalesce(items.c.owner, SHARED),
    items.c.source,
)


def changed_since(connection: sa.Connection, revision: int) -> list[StoredItem]:
    query = _ITEMS.where(items.c.revision > revision).order_by("revision", items.c.item_id)
    return _parsed(connection.execute(query).all())


def everything(connection: sa.Connection, owner: int | None = None) -> dict[str, Item]:
    """Returns all items, or one owner's, in the order of their skills and then of their ids."""
    chosen = [entry.item for entry in changed_since(connection, 0) if owner in (None, entry.owner)]
    chosen.sort(key=lambda item: item.item_id)
    ordered = skill_order.in_course_order(chosen, skill_order.read(connection))
    return {item.item_id: item for item in ordered}


def lock_skills(connection: sa.Connection, item_ids: Collection[str]) -> dict[str, list[str]]:
    """Returns these items' skills, which no other writer can change until the transaction ends."""
    _, stored = _lock_and_read(connection, [Item(item_id=one) for one in item_ids])
    return {one: (one in stored and stored[one].item.skills) or [] for one in item_ids}


def update(
    connection: sa.Connection,
    updates: Sequence[Item],
    writer: int,
    source: ItemSource | None = None,
) -> bool:
    """An omitted field stays, and null clears it. Returns False if it passed over others' items.

    `writer` is a class's number, or `SHARED` for the installation, which may change every item.
    """
    revision, stored = _lock_and_read(connection, updates)
    owners = _owners(connection, updates, stored, writer)
    merged = _merged(
        updates, stored | _new(connection, stored, owners, source), owners, Item.updated
    )
    if source is None:  # whoever describes a log's item wants it, but a quiz's are only tagged
        merged = [e._replace(source=None) if e.source == "log" else e for e in merged]
    features.require_within_limits(connection, _save(connection, revision, stored, merged, source))
    retagging.follow(connection, _changes(stored, merged), writer)
    return all(item.item_id in owners for item in updates)


def fill(
    connection: sa.Connection,
    defaults: Sequence[Item],
    writer: int,
    source: ItemSource | None = None,
) -> None:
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
    merged = _merged(defaults, stored | _new(connection, stored, owners, source), owners, filled)
    _save(connection, revision, stored, merged, source)
    retagging.follow(connection, _changes(stored, merged), writer)


def share(connection: sa.Connection, item_ids: Collection[str]) -> int:
    """Gives classes' items to the installation, and returns how many were not its own yet."""
    revision, stored = _lock_and_read(connection, [Item(item_id=one) for one in item_ids])
    if missing := [item_id for item_id in item_ids if item_id not in stored]:
        raise NotFoundError(f"There is no item {missing[0]!r}.", code="unknown_item")
    private = [entry._replace(owner=SHARED) for entry in stored.values() if entry.owner != SHARED]
    features.require_within_limits(connection, _save(connection, revision, stored, private))
    return len(private)


def keep(connection: sa.Connection, item_ids: Collection[str]) -> None:
    """These are wanted for their own sake, so no undo of an import removes them."""
    status.lock(connection)
    imported = items.update().where(items.c.source.is_not(None)).values(source=None)
    sql.where_in(connection, imported, items.c.item_id, item_ids)


def withdraw(connection: sa.Connection, item_ids: Collection[str]) -> None:
    """Removes those of the items that only files of answers brought in, if none is left."""
    _, stored = _lock_and_read(connection, [Item(item_id=one) for one in item_ids])
    unwanted = {item_id for item_id, entry in stored.items() if entry.source}
    unwanted -= ownership.answered(connection, unwanted)
    if not unwanted:
        return
    sql.where_in(connection, items.delete(), items.c.item_id, unwanted)
    entries = [stored[item_id] for item_id in unwanted]
    features.recount(connection, entries, [])
    retagging.follow(connection, [(e.item.skill_ids, []) for e in entries], SHARED)
    tagged = [(e.item.item_id, _json(e.item), e.owner) for e in entries if e.item.skills]
    sql.execute_for(connection, "INSERT INTO withdrawn_items VALUES {rows}", tagged)
    connection.execute(state.update().values(item_removals=state.c.item_removals + 1))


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


def _new(
    connection: sa.Connection,
    stored: dict[str, StoredItem],
    owners: dict[str, int],
    source: ItemSource | None,
) -> dict[str, StoredItem]:
    """Returns the items that are yet to be made, with any fields that they had before."""
    item_ids, delete = owners.keys() - stored.keys(), withdrawn_items.delete()
    rows = sql.where_in(
        connection, delete.returning(withdrawn_items), withdrawn_items.c.item_id, item_ids
    )
    kept = {
        r.item_id: Item.model_validate_json(r.fields) for r in rows if r.owner == owners[r.item_id]
    }
    kind = source.kind if source else None
    return {i: StoredItem(kept.get(i, Item(item_id=i)), 0, 0, 0, owners[i], kind) for i in item_ids}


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
        entry = merged.get(item_id) or stored[item_id]
        try:
            merged[item_id] = entry._replace(item=merge(entry.item, change))
        except ValidationError as error:
            raise TutorTraceError(f"Item {item_id!r}, once merged: {explain(error)}.") from None
    return list(merged.values())


def _changes(stored: dict[str, StoredItem], new: list[StoredItem]) -> list[retagging.Change]:
    before = {item_id: entry.item.skill_ids for item_id, entry in stored.items()}
    return [(before.get(entry.item.item_id, []), entry.item.skill_ids) for entry in new]


def _save(
    connection: sa.Connection,
    revision: int,
    stored: dict[str, StoredItem],
    new: list[StoredItem],
    source: ItemSource | None = None,
) -> list[tuple[int, str]]:
    """Writes the entries that differ, and returns what `features.recount` does."""
    rows, before, after, redescribed = [], [], [], set()
    for entry in new:
        item, old = entry.item, stored.get(entry.item.item_id)
        if old and (_json(item), entry[1:]) == (_json(old.item), old[1:]):
            continue
        earlier = old.item if old else Item(item_id=item.item_id)
        is_retagged = item.tags != earlier.tags
        if is_retagged or item.features != earlier.features:
            redescribed.add(item.item_id)
        tag_revision = revision if is_retagged else entry.tag_revision
        owner = entry.owner or None
        row = (
            item.item_id,
            _json(item),
            revision,
            tag_revision,
            entry.voided_at,
            owner,
            entry.source,
        )
        rows.append(dict(zip(items.c.keys(), row, strict=True)))
        before += [old] if old else []
        after.append(entry)
    if rows:  # a new revision makes work for every worker
        insert = sql.upsert(connection, items)
        changed = "fields", "revision", "tag_revision", "owner", "source"
        values = {name: insert.excluded[name] for name in changed}
        connection.execute(
            insert.on_conflict_do_update(index_elements=["item_id"], set_=values), rows
        )
        connection.execute(state.update().values(last_revision=revision))
    # A file's own answers were learned with the items as it leaves them.
    learned = {i for i in redescribed if source is None or i in source.answered_before}
    if ownership.answered(connection, learned):
        backlog.request_replay(connection)
    return features.recount(connection, before, after)


def _json(item: Item) -> str:
    return item.model_dump_json(exclude_unset=True)


def _parsed(rows: Sequence[sql.Row]) -> list[StoredItem]:
    return [StoredItem(Item.model_validate_json(fields), *rest) for fields, *rest in rows]
