"""Reads only the ids of an item file."""

from pathlib import Path
from typing import Any

import duckdb

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.catalogue.item_file import item_from_cells
from tutortrace.serving.files.catalogue.listings import named_cells, read_listing
from tutortrace.serving.files.opening import open_sheet
from tutortrace.serving.files.tables.columns import ALIASES, normalized, quoted_list

HEADINGS = [normalized(name) for name in ("item_id", *ALIASES["item_id"])]


def read_item_ids(db: duckdb.DuckDBPyConnection, path: Path, encoding: str) -> list[str]:
    """Returns each once, in the file's order."""
    sheet = open_sheet(db, path, dict.fromkeys(HEADINGS, 1), encoding)
    sheet.load(db)
    if not (cells := named_cells(sheet, {"item_id": HEADINGS}, {"item_id"})):
        raise TutorTraceError(
            f"{path} has no item_id column. It has {quoted_list(sheet.header)}. "
            "Head the column of ids item_id."
        )
    return read_listing(db, sheet, cells, _item_id, noun="item")


def _item_id(_position: int, fields: dict[str, Any]) -> tuple[str, str]:
    item_id = item_from_cells(fields).item_id
    return item_id, item_id
