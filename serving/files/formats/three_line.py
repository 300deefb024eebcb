"""Lines of a count, item ids and outcomes for each student, as in DKT's data.

Later papers added lines: AKT has four, with skills, and pyKT's data.txt six, with times.
"""

import re
from collections.abc import Iterator
from itertools import islice

import duckdb

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.formats.converted import AnswerRow, Entries, convert
from tutortrace.serving.files.formats.layout import Layout
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.files.tables import containers
from tutortrace.serving.files.tables.columns import normalized, spellings
from tutortrace.serving.files.tables.sheet import COLUMNS, TITLE_LINES, Sheet
from tutortrace.serving.files.values.marks import read_mark

NAMES: set[str] = set()
LINES = {
    3: ("item_id", "correct"),
    4: ("item_id", "skills", "correct"),
    6: ("item_id", "skills", "correct", "timestamp", "elapsed_ms"),
}  # below the first line of a student
Line = tuple[int, list[str]]


def _lines(sheet: Sheet) -> Iterator[Line]:
    """From the first student on, without the empty cells that end a line."""
    started = False
    for _, number, row in sheet.all_records():
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        started = started or _is_first_line(cells)
        if started and cells:
            yield number, cells
        elif not started and number > TITLE_LINES:
            return


def _is_first_line(cells: list[str]) -> bool:
    """A count, or a student's id and a number."""
    return 0 < len(cells) <= 2 and _count(cells[-1]) is not None


def _count(cell: str) -> int | None:
    """Reads 12, also as a program may print it: 12.0 or 1.2e+01."""
    if not re.fullmatch(r"\d{1,18}(\.\d*)?([eE]\+?\d{1,2})?", cell):
        return None
    return int(float(cell)) if float(cell).is_integer() else None


def _lines_per_student(sheet: Sheet) -> int | None:
    """Returns the block size (3, 4 or 6) that best fits the file's first lines, if any does."""
    lines = [cells for _, cells in islice(_lines(sheet), 60)]

    def fit(size: int) -> float:
        place = 1 + LINES[size].index("correct")
        blocks = [lines[start : start + size] for start in range(0, len(lines), size)]
        fitting = [
            block
            for block in blocks
            if len(block) == size
            and _is_first_line(block[0])
            and (
                size == 4
                or len(block[0]) == (1 if size == 3 else 2)
                or _count(block[0][-1]) == len(block[place])
            )
            and all(len(line) == len(block[place]) or line == ["NA"] for line in block[1:])
            and all(read_mark(cell) in ((0, None), (1, None)) for cell in set(block[place]))
        ]
        return len(fitting) / max(len(blocks), 1)

    best = max(LINES, key=fit)
    return best if fit(best) >= 0.5 else None


def matches(sheet: Sheet, options: ReadOptions) -> bool:
    """Whether the lines form blocks, and no header names a student or an item column."""
    named = spellings("student_id", options.columns) | spellings("item_id", options.columns)
    return (
        not named & {normalized(name) for name in sheet.header[:COLUMNS]}
        and _lines_per_student(sheet) is not None
    )


def read(db: duckdb.DuckDBPyConnection, sheet: Sheet, options: ReadOptions) -> Layout:
    size, stem = _lines_per_student(sheet) or 3, containers.stem(sheet.path)

    def entries() -> Entries:
        lines = _lines(sheet)
        for place, (number, first) in enumerate(lines, 1):
            block = dict(zip(LINES[size], islice(lines, size - 1), strict=False))
            where = f"{sheet.path}, {sheet.LINE} {number}"
            if not _is_first_line(first) or len(block) < size - 1:
                raise TutorTraceError(
                    f"{where}: a count and {size - 1} more lines should start here."
                )
            fields = {name: cells for name, (_, cells) in block.items() if cells != ["NA"]}
            lengths = {len(cells) for cells in fields.values()}
            if size != 4:  # where the first line holds a row number and an id
                lengths.add(_count(first[-1]) or 0)
            if len(lengths) > 1:
                counts = " and ".join(map(str, sorted(lengths)))
                raise TutorTraceError(f"{where}: this student's lines count {counts} answers.")
            # The file's name keeps the students of a training file and a test file apart.
            student_id = first[0] if len(first) == 2 and size != 4 else f"{stem}-{place}"
            fields.setdefault("item_id", fields.get("skills", []))
            if size == 6 and "skills" in fields:
                fields["skills"] = [cell.replace("_", ";") for cell in fields["skills"]]
            for values in zip(*fields.values(), strict=False):
                cells = dict(zip(fields, values, strict=True))
                yield block["correct"][0], AnswerRow(student_id, **cells)

    origins = {name: f"line {n} of each student's {size}" for n, name in enumerate(LINES[size], 2)}
    student = "line 1" if size == 6 else "the file's name and the student's place in it"
    return convert(db, sheet, entries, {"student_id": student} | origins, [])
