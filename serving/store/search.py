"""Searching a table by id, one bounded page at a time.

Text is matched in Python, because the two databases agree on neither case nor accents.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import sqlalchemy as sa

from tutortrace.schemas import limits

AT_ONCE = 2000  # ids
_ACCENTS = re.compile("[\u0300-\u036f]")  # other scripts' combining marks make other letters
_UNDECOMPOSED = dict(zip("øłđħıæœ’", [*"oldhi", "ae", "oe", "'"], strict=True))  # noqa: RUF001


def fold(text: str) -> str:
    """Returns the text without case and accents."""
    if text.isascii():
        return text.lower()
    text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    for letter, plain in _UNDECOMPOSED.items():
        text = text.replace(letter, plain)
    return unicodedata.normalize("NFC", text)


def page_of_ids(
    connection: sa.Connection,
    query: sa.Select[*tuple[Any, ...]],
    limit: int,
    cursor: str | None,
    wanted: Callable[..., bool] | None,
    first: str | None,
    visible: Callable[[str], bool] | None = None,
) -> tuple[list[str], str | None]:
    """Returns a page's ids and the next cursor. `query` selects an id and its bytes in a reply.

    `wanted` is given an id and any further columns. A row that is not `visible` is never a cursor.
    Ids ascend, except that `first` comes before all. A row larger than a page comes alone.
    """
    chosen: list[str] = []
    room = limits.PAGE_BYTES
    step = AT_ONCE if wanted or visible else min(limit + 1, AT_ONCE)
    rows = _rows(connection, query, cursor, first, step)
    rows = (row for row in rows if visible(row[0])) if visible else rows
    for row_id, size, *further in islice(rows, limits.SEARCHED):
        if wanted is None or wanted(row_id, *further):
            room -= size
            if chosen and (len(chosen) == limit or room < 0):
                return chosen, chosen[-1]
            chosen.append(row_id)
        cursor = row_id
    return chosen, cursor if next(rows, None) else None


def _rows(
    connection: sa.Connection,
    query: sa.Select[*tuple[Any, ...]],
    cursor: str | None,
    first: str | None,
    step: int,
) -> Iterator[Any]:
    id_column = query.selected_columns[0]
    if first and not cursor:
        yield from connection.execute(query.where(id_column == first)).all()
    after = cursor if cursor and cursor != first else ""  # all other ids follow `first`
    query = query.order_by(id_column).limit(step)
    while rows := connection.execute(query.where(id_column > after)).all():
        yield from (row for row in rows if row[0] != first)
        after = rows[-1][0]
