"""Tables that describe one thing in each row: items, skills or students."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import duckdb
from pydantic import ValidationError

from tutortrace.schemas.errors import TutorTraceError, explain
from tutortrace.serving.files.tables.columns import normalized
from tutortrace.serving.files.tables.containers import File
from tutortrace.serving.files.tables.sheet import Sheet

Entry = TypeVar("Entry")


@dataclass(frozen=True)
class Listing:
    path: File
    columns: dict[str, str]  # where each field comes from
    unused: list[str]
    notes: list[str]


def named_cells(sheet: Sheet, columns: dict[str, list[str]], ids: set[str]) -> dict[str, str]:
    """SQL for each field, from the first of its names that the header has. In `ids`, NA is text."""
    header = [normalized(name) for name in sheet.header]
    return {
        field: f"{'cell_text' if field in ids else 'cell_name'}(c{header.index(name)})"
        for field, names in columns.items()
        for name in reversed(names)
        if name in header
    }


def read_listing(
    db: duckdb.DuckDBPyConnection,
    sheet: Sheet,
    cells: Mapping[str, str],
    parse: Callable[[int, dict[str, Any]], tuple[str, Entry]],
    *,
    noun: str,
    list_field: str | None = None,
) -> list[Entry]:
    """Returns each entry once, in the file's order. A bad row raises, with its line.

    `cells` is the SQL of each field. `parse` turns a row's position and fields into an id and an
    entry. `noun` and `list_field` are for messages.
    """
    query = f"SELECT position, malformed, {', '.join(cells.values())} FROM sheet WHERE NOT blank"
    entries: dict[str, Entry] = {}
    for position, malformed, *values in db.execute(f"{query} ORDER BY position").fetchall():
        if malformed:
            raise sheet.error(position, f"{sheet.MALFORMED}.")
        try:
            name, entry = parse(position, dict(zip(cells, values, strict=True)))
        except ValidationError as error:
            raise sheet.error(position, f"{explain(error)}.") from None
        except TutorTraceError as error:
            raise sheet.error(position, f"{error}.") from None
        if entries.setdefault(name, entry) != entry:
            lists = f", with ; between its {list_field}" if list_field else ""
            raise sheet.error(
                position,
                f"{noun} {name!r} is listed again, differently. Give each {noun} one row{lists}.",
            )
    if not entries:
        raise TutorTraceError(f"{sheet.path} has a header and no {noun}s.")
    return list(entries.values())
