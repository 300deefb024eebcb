"""For formats that hold many answers in a row: Python turns the file into our columns."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

import duckdb

from tutortrace.serving.files.formats.layout import Layout
from tutortrace.serving.files.tables.delimited import Delimited
from tutortrace.serving.files.tables.sheet import Record, Sheet


class Row(NamedTuple):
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
    problem: str = ""  # why it cannot be read


Entries = Iterator[tuple[int, Row | str]]  # a line, and an answer or what stands there instead


class Converted(Sheet):
    def __init__(self, source: Sheet, entries: Callable[[], Entries]) -> None:
        self.path, self.LINE, self.header = source.path, source.LINE, list(Row._fields)
        self._entries = entries
        self.passed_over: Counter[str] = Counter()

    def records(self) -> Iterator[Record]:
        for line, entry in self._entries():
            if isinstance(entry, Row):
                yield Record(self.path, line, list(entry))
            else:
                self.passed_over[entry] += 1

    def write_body(self, body: IO[str]) -> None:
        self.passed_over.clear()
        super().write_body(body)


def convert(
    db: duckdb.DuckDBPyConnection,
    source: Sheet,
    entries: Callable[[], Entries],
    origins: dict[str, str],
    unused: list[str],
    choosable: tuple[str, ...] = (),
    **layout: Any,
) -> Layout:
    """Loads the answers. `origins` says where each field that they have comes from."""
    sheet = Converted(source, entries)
    sheet.load(db)
    cells = {name: f"cell_text(c{i})" for i, name in enumerate(Row._fields)}
    return Layout(
        sheet=sheet,
        problem=cells.pop("problem"),
        cells=cells,
        costly=False,
        choosable=choosable,
        passed_over=dict(sheet.passed_over),
        origins=dict.fromkeys(cells, "") | origins,
        unused=unused,
        **layout,
    )


def table_rows(sheet: Sheet) -> Iterator[tuple[int, list[str]]]:
    """Lines and their cells, padded to the header. Empty rows and repeated headers are left out."""
    sheet.require_narrow()
    checked = False
    for _, line, cells in sheet.records():
        text = "".join(cells)
        if "\n" in text and not checked and isinstance(sheet, Delimited):
            sheet.require_closed_quotes()
            checked = True
        if text.strip() and cells != sheet.header:
            yield line, cells + [""] * (len(sheet.header) - len(cells))


def is_too_long(sheet: Sheet, cells: list[str]) -> bool:
    return any(map(str.strip, cells[len(sheet.header) :]))
