"""Finds the table in whatever a user names: a file of any kind, a folder or a zip."""

import re
from collections.abc import Collection
from pathlib import Path

import duckdb

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files import containers, published
from tutortrace.serving.files.columns import spellings
from tutortrace.serving.files.containers import File
from tutortrace.serving.files.delimited import Delimited, StudentFiles
from tutortrace.serving.files.options import Format, ReadOptions
from tutortrace.serving.files.parse import LOG_FIELDS
from tutortrace.serving.files.sheet import Sheet
from tutortrace.serving.files.typed_sheets import JsonLines, Parquet, Workbook

QUESTIONS = "questions.csv"  # EdNet's and Riiid's item file


def open_sheet(
    db: duckdb.DuckDBPyConnection,
    file: File,
    known: Collection[str],
    encoding: str,
    tab: str | None = None,
) -> Sheet:
    match containers.kind(file):
        case ".parquet" | ".pq":
            return Parquet(file, db)
        case ".jsonl" | ".ndjson" | ".json":
            return JsonLines(file, encoding)
        case ".xlsx" | ".xlsm" | ".xls" | ".ods":
            return Workbook(file, known, tab)
    return Delimited(file, encoding, known)


def open_log(
    db: duckdb.DuckDBPyConnection, path: Path, options: ReadOptions
) -> tuple[Sheet, Format, File | None]:
    """The loaded sheet, its format, and the file of questions that came with it."""
    held = containers.members(path)
    logs = (
        [file for file in held if re.fullmatch(r"u\d+\.csv(\.gz)?", file.name)]
        or [file for file in held if file.name == "train.csv"]
        or held
    )
    if not logs:
        raise TutorTraceError(f"{path} is empty.")
    known = {name for field in LOG_FIELDS for name in spellings(field, options.columns)}
    sheet = open_sheet(db, logs[0], known | published.NAMES, options.encoding, options.sheet)
    layout = published.recognise(sheet.header) if options.format is Format.AUTO else options.format
    if layout is Format.EDNET and isinstance(sheet, Delimited):
        sheet = StudentFiles(path, sheet, logs)
    elif len(logs) > 1:
        names = ", ".join(file.name for file in logs[:5]) + (", ..." if len(logs) > 5 else "")
        raise TutorTraceError(f"{path} holds several files ({names}). Name the one of answers.")
    elif layout is Format.ASSISTMENTS and isinstance(sheet, Delimited):
        sheet.errors = "replace"  # published in Latin-1, though every column read is plain digits
    elif layout is Format.DATASHOP and sheet.separator == "\t":
        sheet.quote = ""  # students' own words stand there as typed
    sheet.load(db)
    if layout not in (Format.EDNET, Format.RIIID):
        return sheet, layout, None
    here = path.absolute().parent
    nearby = [folder / QUESTIONS for folder in (here, here / "contents", here.parent / "contents")]
    found = [file for file in [*held, *nearby] if file.name == QUESTIONS and file.is_file()]
    return sheet, layout, found[0] if found else None
