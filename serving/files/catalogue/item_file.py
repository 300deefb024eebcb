"""Reads an item file."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import duckdb
from pydantic import ValidationError

from tutortrace.schemas.errors import TutorTraceError, explain
from tutortrace.schemas.records import Item
from tutortrace.serving.files.catalogue.feature_columns import (
    feature_cell,
    feature_columns,
)
from tutortrace.serving.files.catalogue.listings import Listing, read_listing
from tutortrace.serving.files.formats.ednet import question_cells
from tutortrace.serving.files.formats.layout import Layout, add_path_columns
from tutortrace.serving.files.opening import open_sheet
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.files.tables.columns import (
    is_own_export,
    match_columns,
    missing_column_error,
    normalized,
    spellings,
)
from tutortrace.serving.files.tables.containers import File
from tutortrace.serving.files.tables.selection import select
from tutortrace.serving.files.tables.sheet import Sheet
from tutortrace.serving.files.values.cells import MISSING, RIGHT, WRONG
from tutortrace.serving.files.values.json_values import json_or_none
from tutortrace.serving.files.values.marks import read_mark
from tutortrace.serving.files.values.names import is_summary, lookalike_warnings, shortened
from tutortrace.serving.files.values.skill_lists import (
    merge_unicode_variants,
    refuse_joined_skills,
    skills_in,
)

ITEM_FIELDS = tuple(Item.model_fields)
ONES = {*RIGHT, "1.0", "1,0", "x"}  # in a Q-matrix
ZEROS = {*WRONG, *MISSING, "0.0", "0,0", ""}


@dataclass(frozen=True)
class ItemFile(Listing):
    items: list[Item]  # one update for each row; an empty cell clears its field


def read_item_file(db: duckdb.DuckDBPyConnection, path: File, options: ReadOptions) -> ItemFile:
    # --column applies to the log too, so this file may still use our name for the field.
    known = {
        name: 1 for f in ITEM_FIELDS for c in (options.columns, {}) for name in spellings(f, c)
    }
    sheet = select(open_sheet(db, path, known, options.encoding), options.where, options.ignore)
    sheet.load(db)
    cells = question_cells(db, sheet) or _generic_cells(db, sheet, options)
    notes = _drop_totals(db, sheet, cells)
    features = {name: feature_cell(db, sheet, i) for name, i in feature_columns(sheet).items()}
    layout = Layout(sheet=sheet, cells=cells | {f"feature.{n}": sql for n, sql in features.items()})
    columns, unused = layout.columns(), layout.unused_columns()
    skill_columns, ticked = ([], {}) if "skills" in cells else _q_matrix(db, sheet, unused)
    if skill_columns:
        columns["skills"] = f"{len(skill_columns):,} columns of 0 and 1, as a Q-matrix"
        skills = {sheet.header[i] for i in skill_columns}
        unused = [name for name in unused if name not in skills]

    def parse(position: int, row: dict[str, Any]) -> tuple[str, Item]:
        fields = {name: row[name] for name in cells}
        if features:
            fields["features"] = {name: row[f"feature.{name}"] for name in features}
        if skill_columns:
            fields["skills"] = ticked.get(position)
        item = item_from_cells(fields)
        return item.item_id, item

    items = read_listing(db, sheet, layout.cells, parse, noun="item", list_field="skills")
    items = with_course(items, options.course)
    if not is_own_export(sheet.header, ITEM_FIELDS, "features") and not skill_columns:
        refuse_joined_skills(items, str(path), options.keep)
    unused += sheet.ignored_columns
    return ItemFile(path, columns, unused, notes, merge_unicode_variants(items))


def with_course(items: list[Item], course: str | None) -> list[Item]:
    return [i if i.course or not course else i.model_copy(update={"course": course}) for i in items]


def _generic_cells(
    db: duckdb.DuckDBPyConnection, sheet: Sheet, options: ReadOptions
) -> dict[str, str]:
    requested = {field: name for field, name in options.columns.items() if field in ITEM_FIELDS}
    add_path_columns(
        db, sheet, {f: n for f, n in requested.items() if n.split(".")[0] in sheet.objects}
    )
    names = {name.strip().casefold() for name in sheet.header}
    chosen = {field: name for field, name in requested.items() if name.casefold() in names}
    columns = match_columns(sheet.header, ITEM_FIELDS, chosen, str(sheet.path))
    if "item_id" not in columns:
        raise missing_column_error("item_id", sheet.header, chosen, str(sheet.path))
    cells = {field: f"cell_text(c{i})" for field, i in columns.items()}
    # NA means a missing value, except in our own export, where it is a real name.
    if not is_own_export(sheet.header, ITEM_FIELDS, "features"):
        cells |= {field: f"cell_name(c{i})" for field, i in columns.items() if field != "item_id"}
    if active := cells.get("active"):
        cells["active"] = f"if({active} IS NULL, NULL, coalesce(truth({active}), -1))"
    return cells


def _drop_totals(db: duckdb.DuckDBPyConnection, sheet: Sheet, cells: dict[str, str]) -> list[str]:
    """Drops final rows labelled as totals that have no skill, topic or text. Returns notes."""
    text_cells = [cells[name] for name in ("skills", "topic", "bundle", "text") if name in cells]
    last = db.execute(
        f"SELECT position, {', '.join([cells['item_id'], *text_cells])} FROM sheet WHERE NOT blank "
        "ORDER BY position DESC LIMIT 3"
    ).fetchall()
    notes = []
    for position, *values in last:
        labels = [value for value in values if value and any(map(str.isalpha, value))]
        if len(labels) != 1 or not is_summary(labels[0]) or values[0] not in (None, labels[0]):
            break
        db.execute("UPDATE sheet SET blank = true WHERE position = ?", [position])
        notes.append(f"Passed over the row of totals {labels[0]!r} at the end of {sheet.path}.")
    return notes


def _q_matrix(
    db: duckdb.DuckDBPyConnection, sheet: Sheet, unused: list[str]
) -> tuple[list[int], dict[int, list[str]]]:
    """The columns of 0 and 1, each a skill, and the skills that each position ticks."""
    names = set(unused)
    candidates = [i for i, name in enumerate(sheet.header) if name in names and normalized(name)]
    if len(candidates) < 2:
        return [], {}
    ticked: dict[int, list[int]] = {}
    invalid: dict[int, tuple[int, str]] = {}  # the first cell of a column that is neither
    cursor = db.execute(
        f"SELECT position, {', '.join(f'c{i}' for i in candidates)} FROM sheet WHERE NOT blank"
    )
    for position, *values in iter(cursor.fetchone, None):
        for i, value in zip(candidates, values, strict=True):
            word = (value or "").strip().lower()
            if word in ONES or (word not in ZEROS and read_mark(word) == (1, None)):
                ticked.setdefault(position, []).append(i)
            elif word not in ZEROS and read_mark(word) != (0, None):
                invalid.setdefault(i, (position, value))
    in_use = {i for ticks in ticked.values() for i in ticks}
    columns = [i for i in candidates if i not in invalid]
    if len(columns) < 2 or in_use.isdisjoint(columns):
        return [], {}
    for i in sorted(in_use & invalid.keys()):
        raise sheet.error(
            invalid[i][0],
            f"{invalid[i][1][:40]!r} under {sheet.header[i]!r} is not 0 or 1, as a Q-matrix needs. "
            "If the column is no skill, give --ignore, or name it feature.NAME.",
        )
    return columns, {
        p: [shortened(sheet.header[i].strip()) for i in ticks] for p, ticks in ticked.items()
    }


def item_warnings(items: Sequence[Item]) -> list[str]:
    return [
        *lookalike_warnings("items", (item.item_id for item in items)),
        *tag_warnings(items),
    ]


def tag_warnings(items: Sequence[Item], stored: Collection[Item] | None = None) -> list[str]:
    """Warns of tags that look like each other or, if `stored` is given, like stored ones."""
    known = None if stored is None else _tags(stored)
    return [
        warning
        for kind, names in _tags(items).items()
        for warning in lookalike_warnings(kind, names, known and known[kind])
    ]


def _tags(items: Collection[Item]) -> dict[str, list[str]]:
    return {
        "skills": [skill for item in items for skill in item.skills or ()],
        "topics": [item.topic for item in items if item.topic],
        "courses": [item.course for item in items if item.course],
        "bundles": [item.bundle for item in items if item.bundle],
    }


def item_from_cells(fields: dict[str, Any]) -> Item:
    if fields["item_id"] is None:
        raise TutorTraceError("item_id is empty")
    if isinstance(skills := fields.get("skills"), str):
        fields["skills"] = skills_in(skills) or None
    for name in ("parts", "features", "embedding"):
        if isinstance(text := fields.get(name), str):
            fields[name] = json_or_none(text)
            if fields[name] is None:
                raise TutorTraceError(f"{name} is not JSON")
    try:
        return Item.model_validate(fields)
    except ValidationError as error:
        raise TutorTraceError(explain(error)) from None
