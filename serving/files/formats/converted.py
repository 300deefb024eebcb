"""For formats that hold many answers in a row: Python turns the file into our columns."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import duckdb

from tutortrace.serving.files.formats.layout import Layout
from tutortrace.serving.files.tables.sheet import Record, Sheet


class AnswerRow(NamedTuple):
    """One answer, as the cells of a file in our own columns."""

    student_id: str = ""
    item_id: str = ""
    correct: str = ""
    score: str = ""
    timestamp: str = ""
    elapsed_ms: str = ""
    shown_at: str = ""
    group_id: str = ""
    event_id: str = ""
    skills: str = ""
    response: str = ""
    unanswered: str = ""  # not empty for a question left blank
    problem: str = ""  # why it cannot be read


Entries = Iterator[tuple[int, AnswerRow | str]]  # a line number, and its answer or why it has none


class ConvertedSheet(Sheet):
    def __init__(self, source: Sheet, entries: Callable[[], Entries]) -> None:
        self.path, self.LINE, self.header = source.path, source.LINE, list(AnswerRow._fields)
        self._entries = entries
        self.passed_over: Counter[str] = Counter()

    def records(self) -> Iterator[Record]:
        self.passed_over.clear()
        for line, entry in self._entries():
            if isinstance(entry, AnswerRow):
                yield Record(self.path, line, list(entry))
            else:
                self.passed_over[entry] += 1


def convert(
    db: duckdb.DuckDBPyConnection,
    source: Sheet,
    entries: Callable[[], Entries],
    origins: dict[str, str],
    unused: list[str],
    mappable_fields: tuple[str, ...] = (),
    **layout: Any,
) -> Layout:
    """Loads the answers. `origins` says where each field that they have comes from."""
    sheet = ConvertedSheet(source, entries)
    sheet.load(db)
    cells = {name: f"cell_text(c{i})" for i, name in enumerate(AnswerRow._fields)}
    return Layout(
        sheet=sheet,
        problem=cells.pop("problem"),
        is_blank=f"{cells.pop('unanswered')} IS NOT NULL",
        cells=cells,
        materialize=False,
        mappable_fields=mappable_fields,
        passed_over=dict(sheet.passed_over),
        origins=dict.fromkeys(cells, "") | origins,
        unused=unused,
        **layout,
    )


def table_rows(sheet: Sheet) -> Iterator[tuple[int, list[str]]]:
    """Lines and their cells, padded to the header. Empty rows and repeated headers are left out."""
    sheet.check_column_limit()
    for _, line, cells in sheet.records():
        if "".join(cells).strip() and cells != sheet.header:
            yield line, cells + [""] * (len(sheet.header) - len(cells))


def has_extra_cells(sheet: Sheet, cells: list[str]) -> bool:
    return any(map(str.strip, cells[len(sheet.header) :]))
