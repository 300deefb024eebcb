"""Pages of the catalogue, bounded in items, in bytes and in how far they search."""

from collections.abc import Callable

import sqlalchemy as sa

from tutortrace.schemas.records import Item
from tutortrace.schemas.tables import items
from tutortrace.serving.store.search import page_of_ids
from tutortrace.serving.store.sql import where_in

UNSET_BYTES = len(Item(item_id="-").model_dump_json())  # a reply spells out the fields not stored


def page(
    connection: sa.Connection,
    limit: int,
    cursor: str | None,
    only: str | None = None,
    wanted: Callable[[str], bool] | None = None,
    first: str | None = None,
    visible: Callable[[str], bool] | None = None,
) -> tuple[list[Item], str | None]:
    """Returns items by id, with the item `first` before all, and the next cursor."""
    if connection.dialect.name == "sqlite":
        size = sa.func.length(sa.cast(items.c.fields, sa.LargeBinary))
    else:
        size = sa.func.octet_length(items.c.fields)
    sizes = sa.select(items.c.item_id, size + UNSET_BYTES)
    sizes = sizes if only is None else sizes.where(items.c.item_id == only)
    chosen, following = page_of_ids(connection, sizes, limit, cursor, wanted, first, visible)
    query = sa.select(items.c.item_id, items.c.fields)
    fields = dict(where_in(connection, query, items.c.item_id, chosen))
    return [Item.model_validate_json(fields[item_id]) for item_id in chosen], following
