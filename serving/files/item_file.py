"""Reads an item file."""

import json
from typing import Any

import duckdb
from pydantic import ValidationError

from tutortrace.schemas.errors import TutorTraceError, explain
from tutortrace.schemas.records import Item
from tutortrace.serving.files.columns import match_columns, missing_column, spellings
from tutortrace.serving.files.containers import File
from tutortrace.serving.files.opening import open_sheet
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.files.published import question_cells
from tutortrace.serving.files.sheet import Sheet

ITEM_FIELDS = ("item_id", "skills", "topic", "bundle", "text", "parts", "active", "features")
FEATURE_PREFIX = "feature."


def read_items(db: duckdb.DuckDBPyConnection, path: File, options: ReadOptions) -> list[Item]:
    """One update for each row. An empty cell clears its field."""
    # One --column serves both files, and this one may well use our own name.
    known = {name for f in ITEM_FIELDS for c in (options.columns, {}) for name in spellings(f, c)}
    sheet = open_sheet(db, path, known, options.encoding)
    sheet.load(db)
    cells = question_cells(db, sheet) or _own_cells(sheet, options)
    features = {
        name.strip()[len(FEATURE_PREFIX) :].strip().casefold(): _feature(db, f"c{i}")
        for i, name in enumerate(sheet.header)
        if name.strip().casefold().startswith(FEATURE_PREFIX)
    }
    rows = db.execute(
        f"SELECT position, malformed, {', '.join([*cells.values(), *features.values()])} "
        "FROM sheet WHERE NOT blank ORDER BY position"
    ).fetchall()
    if not rows:
        raise TutorTraceError(f"{path} has a header and no items.")

    items: dict[str, Item] = {}
    for position, malformed, *values in rows:
        fields: dict[str, Any] = dict(zip(cells, values, strict=False))
        if features:
            fields["features"] = dict(zip(features, values[len(cells) :], strict=True))
        try:
            if malformed:
                raise TutorTraceError(sheet.MALFORMED)
            item = item_from_cells(fields)
            if items.setdefault(item.item_id, item) != item:
                raise TutorTraceError(
                    f"item {item.item_id!r} is listed again, differently. "
                    "Give each item one row, with ; between its skills"
                )
        except TutorTraceError as error:
            raise sheet.error(position, f"{error}.") from None
    return list(items.values())


def _own_cells(sheet: Sheet, options: ReadOptions) -> dict[str, str]:
    names = {name.strip().casefold() for name in sheet.header}
    chosen = {f: name for f, name in options.columns.items() if name.casefold() in names}
    columns = match_columns(sheet.header, ITEM_FIELDS, chosen, str(sheet.path))
    if "item_id" not in columns:
        raise missing_column("item_id", sheet.header, chosen, str(sheet.path))
    cells = {field: f"cell_text(c{i})" for field, i in columns.items()}
    if active := cells.get("active"):
        cells["active"] = f"if({active} IS NULL, NULL, coalesce(truth({active}), -1))"
    return cells


def _feature(db: duckdb.DuckDBPyConnection, cell: str) -> str:
    """SQL for a feature column. Where most values are numbers, each of those is one."""
    number = f"number(cell_value({cell}))"
    query = f"SELECT 2 * count({number}) > count(cell_value({cell})) FROM sheet"
    if not db.execute(query).fetchall()[0][0]:
        return f"cell_text({cell})"
    either = "UNION(number DOUBLE, category VARCHAR)"
    return f"if({number} IS NULL, cell_value({cell})::{either}, {number}::{either})"


def mixed_feature_warnings(items: list[Item]) -> list[str]:
    """Text among a feature's numbers may be meant, as grade K is, or be a spreadsheet's error."""
    numeric: set[str] = set()
    first_text: dict[str, str] = {}
    for item in items:
        for name, value in (item.features or {}).items():
            if isinstance(value, str):
                first_text.setdefault(name, f"{value!r} of item {item.item_id!r}")
            elif value is not None:
                numeric.add(name)
    return [
        f"Warning: feature {name!r} has both numbers and text, such as {example}. The text is "
        "taken as a category; correct or empty it if a number was meant."
        for name, example in first_text.items()
        if name in numeric
    ]


def item_from_cells(fields: dict[str, Any]) -> Item:
    if fields["item_id"] is None:
        raise TutorTraceError("item_id is empty")
    if skills := fields.get("skills"):
        listed = _json(skills) if skills.startswith("[") else None
        fields["skills"] = (listed if isinstance(listed, list) else _distinct(skills)) or None
    for name in ("parts", "features"):
        if isinstance(text := fields.get(name), str):
            fields[name] = _json(text)
            if fields[name] is None:
                raise TutorTraceError(f"{name} is not JSON")
    try:
        return Item.model_validate(fields)
    except ValidationError as error:
        raise TutorTraceError(explain(error)) from None


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _distinct(names: str) -> list[str]:
    return list(dict.fromkeys(name.strip() for name in names.split(";") if name.strip()))
