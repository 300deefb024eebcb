"""Pages of the catalogue, bounded in items, in bytes and in how far they search."""

from collections.abc import Callable, Iterator
from itertools import islice

import sqlalchemy as sa

from tutortrace.schemas import limits
from tutortrace.schemas.records import Item
from tutortrace.schemas.tables import items
from tutortrace.serving.store.sql import in_chunks

AT_ONCE = 2000  # ids
UNSET_BYTES = len(Item(item_id="-").model_dump_json())  # a reply spells out the fields not stored


def page(
    connection: sa.Connection,
    limit: int,
    cursor: str | None,
    only: str | None = None,
    wanted: Callable[[str], bool] | None = None,
) -> tuple[list[Item], str | None]:
    """Returns items by id, and the next cursor. An item larger than a page comes alone."""
    chosen: list[str] = []
    room, following = limits.PAGE_BYTES, None
    sizes = _sizes(connection, cursor, only, AT_ONCE if wanted else min(limit + 1, AT_ONCE))
    for item_id, size in islice(sizes, limits.SEARCHED):
        if wanted is None or wanted(item_id):
            room -= size + UNSET_BYTES
            if chosen and (len(chosen) == limit or room < 0):
                following = chosen[-1]
                break
            chosen.append(item_id)
        cursor = item_id
    else:
        following = cursor if next(sizes, None) else None
    query = sa.select(items.c.fields).order_by(items.c.item_id)
    found = [
        Item.model_validate_json(fields)
        for chunk in in_chunks(chosen)
        for fields in connection.scalars(query.where(items.c.item_id.in_(chunk)))
    ]
    return found, following


def _sizes(
    connection: sa.Connection, after: str | None, only: str | None, step: int
) -> Iterator[tuple[str, int]]:
    if connection.dialect.name == "sqlite":
        size = sa.func.length(sa.cast(items.c.fields, sa.LargeBinary))
    else:
        size = sa.func.octet_length(items.c.fields)
    query = sa.select(items.c.item_id, size).order_by(items.c.item_id).limit(step)
    query = query if only is None else query.where(items.c.item_id == only)
    while rows := connection.execute(query.where(items.c.item_id > (after or ""))).all():
        yield from map(tuple, rows)
        after = rows[-1][0]
