"""pyKT's sequence files: a row holds a piece of one student's history, as lists."""

import duckdb

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.formats.converted import (
    AnswerRow,
    Entries,
    convert,
    has_extra_cells,
    table_rows,
)
from tutortrace.serving.files.formats.layout import Layout, format_error, has_columns, other_columns
from tutortrace.serving.files.options import Format, ReadOptions
from tutortrace.serving.files.tables.columns import normalized
from tutortrace.serving.files.tables.sheet import Sheet
from tutortrace.serving.files.values.marks import is_blank

NAMES = {"uid", "questions", "concepts", "responses", "timestamps", "selectmasks"}
LISTS = ("questions", "concepts", "responses", "timestamps", "usetimes", "selectmasks")
PADDING = "-1"


def matches(sheet: Sheet, options: ReadOptions) -> bool:
    return any(has_columns(sheet, {"uid", "responses", ids}) for ids in ("questions", "concepts"))


def read(db: duckdb.DuckDBPyConnection, sheet: Sheet, options: ReadOptions) -> Layout:
    if not matches(sheet, options):
        raise format_error(sheet, Format.PYKT, "columns 'uid', 'questions' and 'responses'")
    names = [normalized(name) for name in sheet.header]
    if "qidxs" in names:
        raise TutorTraceError(
            f"{sheet.path} repeats each history for every question. Give test_sequences.csv."
        )
    student, lists = names.index("uid"), {n: names.index(n) for n in LISTS if n in names}
    items = "questions" if "questions" in lists else "concepts"

    def entries() -> Entries:
        for line, cells in table_rows(sheet):
            values = {name: _split(cells[i]) for name, i in lists.items()}
            values = {name: listed for name, listed in values.items() if listed}
            if (
                has_extra_cells(sheet, cells)
                or len({len(listed) for listed in values.values()}) > 1
            ):
                yield line, AnswerRow(cells[student], problem="the row's lists differ in length")
                continue
            for step in (
                dict(zip(values, v, strict=True)) for v in zip(*values.values(), strict=True)
            ):
                if step.get("responses") == PADDING:
                    continue
                if step.get("selectmasks") == PADDING:
                    yield line, "steps that a window repeats"
                else:
                    yield line, _answer(cells[student], step, items)

    sources = {"student_id": "uid", "item_id": items, "correct": "responses"}
    sources |= {"skills": "concepts", "timestamp": "timestamps", "elapsed_ms": "usetimes"}
    origins = {ours: repr(theirs) for ours, theirs in sources.items() if theirs in names}
    return convert(db, sheet, entries, origins, other_columns(sheet, {student, *lists.values()}))


def _split(cell: str) -> list[str]:
    return [] if is_blank(cell) else [value.strip() for value in cell.strip(" []").split(",")]


def _answer(student_id: str, step: dict[str, str], items: str) -> AnswerRow:
    known = {name: value for name, value in step.items() if value not in (PADDING, "NA")}
    return AnswerRow(
        student_id,
        known.get(items, ""),
        known.get("responses", ""),
        timestamp=known.get("timestamps", ""),
        elapsed_ms=known.get("usetimes", ""),
        skills=known.get("concepts", "").replace("_", ";"),
    )
