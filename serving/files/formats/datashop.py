"""DataShop's transaction and student-step exports, and the KDD Cup 2010 files."""

import re
import unicodedata

import duckdb

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.formats.generic import with_column_overrides
from tutortrace.serving.files.formats.layout import Layout, NamedColumns
from tutortrace.serving.files.options import Format, ReadOptions
from tutortrace.serving.files.tables.columns import normalized
from tutortrace.serving.files.tables.delimited import Delimited
from tutortrace.serving.files.tables.sheet import Sheet
from tutortrace.serving.files.values.timestamps import AMBIGUOUS_ZONES, STARTED

NAMES = {"anonstudentid", "problemname", "stepname"}
# KC (Default), and what R and pandas make of it: KC..Default., KC (Default).1, kc_default.
KC_COLUMN = re.compile(r"(?i)kc(?![ ._]category)(?: ?\((.+)\)|\.\.?(.+?)\.|_(.+))(?:\.\d+)?")


def read(db: duckdb.DuckDBPyConnection, sheet: Sheet, options: ReadOptions) -> Layout:
    """An item is a problem's step, and an answer the first attempt at it. A hint first is wrong."""
    column = NamedColumns(sheet, Format.DATASHOP)
    problem = f"unquoted({column('Problem Name')})"
    step = f"{problem} || ' / ' || unquoted({column('Step Name')})"
    skills, notes = _knowledge_components(sheet, options.skill_model)
    cells = {
        "student_id": column("Anon Student Id"),
        "item_id": f"shortened({step})",
        "bundle": f"shortened({problem})",
        "skills": skills,
    }
    if column.all("Attempt At Step"):
        outcome, first = column("Outcome"), f"number({column('Attempt At Step')}) = 1"
        time, seconds = column("Time"), f"number({column.optional('Duration (sec)')})"
        cells["timestamp"] = _zoned(time, column.optional("Time Zone"))
        cells["elapsed_ms"] = f"round(1000 * {seconds})::VARCHAR"
        cells["event_id"] = f"cell_name({column.optional('Transaction Id')})"
    else:  # one row a step, whose duration would include the later attempts
        outcome = column.optional("Correct First Attempt")
        outcome = outcome if column.all("Correct First Attempt") else column("First Attempt")
        start, time = column.optional("Step Start Time"), column("First Transaction Time")
        cells["timestamp"], first = f"cell_value({time})", "true"
        cells[STARTED] = f"cell_value({start})"
    cells["correct"] = f"if(contains(lower({outcome}), 'hint'), '0', {outcome})"

    file = sheet.source
    if isinstance(file, Delimited) and file.separator == "\t" and not file.header_is_quoted:
        file.quote = ""  # students' input is written unescaped, so a quote is ordinary text
    sheet.load(db)
    layout = Layout(
        sheet=sheet,
        cells=cells,
        is_answer=f"coalesce({first} AND truth({cells['correct']}) IS NOT NULL, false)",
        non_answers="not graded first attempts",
        notes=notes,
    )
    return with_column_overrides(db, layout, options)


def _zoned(time: str, zone: str) -> str:
    """DataShop names a zone as Java does, and writes UNKNOWN where it has none."""
    known = f"""(SELECT any_value(name) FROM pg_timezone_names()
        WHERE name = {zone} AND name NOT IN {AMBIGUOUS_ZONES})"""
    other = f"regexp_full_match({zone}, '[A-Z]{{3,4}}([+-].*)?|.*/.*')"
    return f"""coalesce(
        timezone({known}, try_cast({time} AS TIMESTAMP))::VARCHAR,
        {time} || if({other}, ' ' || {zone}, ''))"""


def _knowledge_components(sheet: Sheet, chosen: str | None) -> tuple[str, list[str]]:
    """Returns SQL for the skills, and notes. A KC model may span several columns of one name."""
    models: dict[str, list[str]] = {}
    for i, name in enumerate(sheet.header):
        if match := KC_COLUMN.fullmatch(unicodedata.normalize("NFKC", name).strip()):
            model = match[1] or match[2] or match[3]
            models.setdefault(model, []).append(f"unquoted(cell_name(c{i}))")
    wanted = chosen or "Default"
    alike = [model for model in models if normalized(model) == normalized(wanted)]
    if chosen is not None and not alike:
        listed = ", ".join(models) or "none"
        raise TutorTraceError(f"--skill-model {chosen}: the file's skill models are {listed}.")
    if not models:
        return "NULL::VARCHAR", []
    name = wanted if wanted in models else (alike or list(models))[0]
    joined = f"replace(replace(concat_ws('~~', {', '.join(models[name])}), ';', ','), '~~', ';')"
    examples = ", ".join(list(models)[:6]) + (", ..." if len(models) > 6 else "")
    note = f"Skills are those of the model {name}. --skill-model chooses among: {examples}."
    return joined, [note] if chosen is None and len(models) > 1 else []
