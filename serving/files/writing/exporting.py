"""Writes the stored answers, items and skills in our own columns, in a file of the named kind."""

import csv
import gzip
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import xlsxwriter

from tutortrace.schemas import clock
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.records import Answer, Interaction, Item
from tutortrace.schemas.tutoring import Skill
from tutortrace.serving.files.tables import containers
from tutortrace.serving.files.values.cells import guarded
from tutortrace.serving.files.values.skill_lists import skills_in
from tutortrace.serving.files.writing.outputs import replacing
from tutortrace.serving.permissions import make_private_file
from tutortrace.serving.store.answers import histories
from tutortrace.serving.store.database import Database
from tutortrace.serving.store.items import catalogue
from tutortrace.serving.store.students import classes

Rows = Iterable[Sequence[Any]]
WORKBOOK_ROWS = 2**20 - 1  # below the header
NOT_WRITTEN = (".xls", ".xlsm", ".ods", ".pq", ".zip", ".npy", ".npz")  # nobody expects CSV there
PARQUET_TYPES = {  # the rest are text
    **dict.fromkeys(["correct", "saw_explanation", "active", "void", "presumed"], "BOOLEAN"),
    **dict.fromkeys(["timestamp", "shown_at", "last_practice", "review_at"], "TIMESTAMPTZ"),
    **dict.fromkeys(["score", "order", "level", "mastery", "low", "high", "probability"], "DOUBLE"),
    "needs_amount": "DOUBLE",
    **dict.fromkeys(["elapsed_ms", "hints", "rating", "attempts", "items_answered"], "BIGINT"),
}


def export_answers(
    database: Database, path: Path, student_ids: Sequence[str] | None = None, voided: bool = False
) -> int:
    """Returns the number of answers. For named students, `voided` adds their names and classes."""

    def row(student: str, *fields: Any) -> list[Any]:
        a, void = Answer(*fields[: len(Answer._fields)]), fields[len(Answer._fields) :]
        timestamp, shown_at = (m and clock.to_iso(m) for m in (a.timestamp, a.shown_at))
        details = personal.get(student, ())
        return [student, *a[:3], timestamp, a.elapsed_ms, shown_at, *a[6:], *void, *details]

    with database.read() as connection:
        names = classes.names(connection, student_ids or ())
        personal = {
            student_id: (
                names.get(student_id),
                "; ".join(classes.of_student(connection, student_id)) or None,
            )
            for student_id in student_ids or ()
            if voided
        }
        answers = histories.everything(connection, student_ids, voided=voided)
        header = [*Interaction.model_fields, *["void"] * voided]
        header += ["name", "classes"] if personal else []
        return write_table(path, header, (row(*fields) for fields in answers))


def export_items(database: Database, path: Path) -> int:
    with database.read() as connection:
        items = catalogue.everything(connection)
    rows = ([_cell(*field) for field in item] for item in items.values())
    return write_table(path, list(Item.model_fields), rows)


def export_skills(skills: Iterable[Skill], path: Path) -> int:
    header = ["skill", "name", "prerequisites", "course", "order"]
    rows = (
        [s.skill, s.name, _cell("skills", s.prerequisites or None), s.course, s.order]
        for s in skills
    )
    return write_table(path, header, rows)


def export_vectors(path: Path, item_ids: Sequence[str], vectors: np.ndarray) -> int:
    header = ["item_id", *(f"v{n}" for n in range(vectors.shape[1]))]
    numbers = (vector.astype(float).round(6).tolist() for vector in vectors)
    return write_table(path, header, ([i, *row] for i, row in zip(item_ids, numbers, strict=True)))


def _cell(name: str, value: Any) -> Any:
    if name == "skills" and value and skills_in(";".join(value)) == value:
        return ";".join(value)
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


def write_table(path: Path, header: list[str], rows: Rows) -> int:
    """The file appears only once it is whole."""
    count = 0

    def counted() -> Iterator[Sequence[Any]]:
        nonlocal count
        for row in rows:
            count += 1
            yield row

    writers: dict[str, Callable[[Path, list[str], Rows], None]] = {
        ".xlsx": _workbook,
        ".parquet": _parquet,
        **dict.fromkeys([".jsonl", ".ndjson", ".json"], _json_lines),
    }
    kind, gzipped = containers.kind(path), path.suffix.lower() == ".gz"
    if kind in NOT_WRITTEN or (gzipped and kind in (".xlsx", ".parquet")):
        raise TutorTraceError(f"{path}: export writes .csv, .tsv, .jsonl, .parquet and .xlsx.")
    with replacing(path) as partial:
        writers.get(kind, _delimited)(partial, header, counted())
    return count


def _opened(path: Path) -> Any:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "wt", encoding="utf-8", newline="")


def _delimited(path: Path, header: list[str], rows: Rows) -> None:
    with _opened(path) as file:
        writer = csv.writer(file, delimiter="\t" if containers.kind(path) == ".tsv" else ",")
        writer.writerow(header)
        writer.writerows(
            [guarded(v) if type(v) is str else int(v) if type(v) is bool else v for v in row]
            for row in rows
        )


def _json_lines(path: Path, header: list[str], rows: Rows) -> None:
    with _opened(path) as file:
        for row in rows:
            print(json.dumps(dict(zip(header, row, strict=True)), ensure_ascii=False), file=file)


def _parquet(path: Path, header: list[str], rows: Rows) -> None:
    lines = path.with_name(f"{path.name}.jsonl")
    types = {name: PARQUET_TYPES.get(name, "VARCHAR") for name in header}
    types |= {name: "DOUBLE" for name in header if name.removeprefix("v").isdecimal()}
    try:
        make_private_file(lines)
        _json_lines(lines, header, rows)
        table = duckdb.connect().read_json(str(lines), columns=types)
        table.write_parquet(str(path), use_tmp_file=False)  # a temporary file would be public
    finally:
        lines.unlink(missing_ok=True)


def _workbook(path: Path, header: list[str], rows: Rows) -> None:
    with xlsxwriter.Workbook(path, {"constant_memory": True}) as book:
        tab = book.add_worksheet()
        tab.write_row(0, 0, header)
        for number, row in enumerate(rows, 1):
            if number > WORKBOOK_ROWS:
                raise TutorTraceError(f"A workbook holds {WORKBOOK_ROWS:,} rows. Export to CSV.")
            for column, value in enumerate(row):
                if isinstance(value, float) and float(f"{value:.16g}") != value:
                    value = repr(value)  # a number is written with only 16 digits
                if not isinstance(value, str):
                    tab.write(number, column, value)
                    continue
                # As a string, it is no formula; only what reading would change is guarded.
                exact = value == value.strip() and not value.startswith("'")
                if tab.write_string(number, column, value if exact else guarded(value)):
                    raise TutorTraceError(
                        f"{header[column]} is too long for a cell. Export to CSV."
                    )
