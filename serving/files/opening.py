"""Finds the table in whatever a user names: a file of any kind, a folder or a zip."""

import re
from collections.abc import Mapping
from pathlib import Path

import duckdb

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files import formats
from tutortrace.serving.files.options import Format, ReadOptions
from tutortrace.serving.files.tables import containers
from tutortrace.serving.files.tables.columns import normalized
from tutortrace.serving.files.tables.containers import File
from tutortrace.serving.files.tables.delimited import Delimited, StudentFiles
from tutortrace.serving.files.tables.json_sheet import JsonSheet
from tutortrace.serving.files.tables.selection import select
from tutortrace.serving.files.tables.sheet import COLUMNS, Sheet
from tutortrace.serving.files.tables.typed_sheets import Parquet, Workbook
from tutortrace.serving.files.values.marks import read_mark

QUESTIONS = "questions.csv"  # EdNet's and Riiid's item file
GENERIC_WEIGHT = 3  # our names outweigh a quiz export's, which also occur in class lists


def open_sheet(
    db: duckdb.DuckDBPyConnection,
    file: File,
    known: Mapping[str, int],
    encoding: str,
    tab: str | None = None,
) -> Sheet:
    match containers.kind(file):
        case ".parquet" | ".pq":
            return Parquet(file, db)
        case ".jsonl" | ".ndjson" | ".json":
            return JsonSheet(file, encoding, known)
        case ".xlsx" | ".xlsm" | ".xls" | ".ods":
            return Workbook(file, known, tab)
        case ".pdf" | ".doc" | ".docx":
            raise TutorTraceError(f"{file} is a document, not a table. Export it as CSV or Excel.")
    return Delimited(file, encoding, known)


def open_log(
    db: duckdb.DuckDBPyConnection, path: Path, options: ReadOptions
) -> tuple[Sheet, Format, File | None]:
    """The sheet, its format, and the file of questions that came with it."""
    members = containers.members(path)
    logs = (
        [file for file in members if re.fullmatch(r"u\d+\.csv(\.gz)?", file.name)]
        or [file for file in members if file.name == "train.csv"]
        or members
    )
    if not logs:
        raise TutorTraceError(f"{path} is empty.")
    expected = [m for f, m in formats.MODULES.items() if options.format in (f, Format.AUTO)]
    known = {name: 1 for module in expected for name in module.NAMES}
    if options.format in (Format.AUTO, Format.TUTORTRACE):
        known |= dict.fromkeys(formats.generic.NAMES, GENERIC_WEIGHT)
    known |= {normalized(name): GENERIC_WEIGHT for name in options.columns.values()}
    sheet = open_sheet(db, logs[0], known, options.encoding, options.sheet)
    # The three-line format has a whole history on a line, so the column limit does not apply.
    if len(sheet.header) > COLUMNS and not formats.three_line.matches(sheet, options):
        sheet.check_column_limit()
    format = formats.recognise(sheet, options)
    if format in (Format.TUTORTRACE, Format.MATRIX) and _lacks_header(sheet, known):
        raise TutorTraceError(
            f"{sheet.path}: the header is missing, and the first row holds data. Add a row above "
            "it that names the columns, such as student_id,item_id,correct."
        )
    if format is Format.EDNET and isinstance(sheet, Delimited):
        sheet = StudentFiles(path, sheet, logs)
    elif len(logs) > 1:
        names = ", ".join(file.name for file in logs[:5]) + (", ..." if len(logs) > 5 else "")
        raise TutorTraceError(f"{path} holds several files ({names}). Name the one of answers.")
    if (selected := select(sheet, options.where, options.ignore)) is not sheet:
        if format in (Format.XAPI, Format.THREE_LINE):
            raise TutorTraceError(f"--where and --ignore do not apply to the {format} format.")
        sheet, format = selected, formats.recognise(selected, options)
    if format not in (Format.EDNET, Format.RIIID):
        return sheet, format, None
    here = path.absolute().parent
    nearby = [folder / QUESTIONS for folder in (here, here / "contents", here.parent / "contents")]
    questions = [file for file in [*members, *nearby] if file.name == QUESTIONS and file.is_file()]
    return sheet, format, questions[0] if questions else None


def _lacks_header(sheet: Sheet, known: Mapping[str, int]) -> bool:
    """Whether the header has no known name, and has marks just where the next row has."""
    if known.keys() & map(normalized, sheet.header):
        return False
    marks = [read_mark(name) for name in sheet.header]
    numbers = [mark.points for mark in marks if mark]
    if not numbers or (len(set(numbers)) == len(numbers) > 1 and 0 < numbers[0] == min(numbers)):
        return False  # a grid's questions may be headed 1, 2, 3
    below = next((cells for *_, cells in sheet.records() if any(cells)), sheet.header)
    return all(bool(a) == bool(read_mark(b)) for a, b in zip(marks, below, strict=False) if b)
