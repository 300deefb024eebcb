"""Files whose cells have types: workbooks and Parquet. Each cell becomes its text."""

import glob
import json
from collections.abc import Iterator, Mapping
from datetime import date
from itertools import islice
from typing import Any

import duckdb
from python_calamine import CalamineError, CalamineWorkbook

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.tables import containers
from tutortrace.serving.files.tables.containers import File
from tutortrace.serving.files.tables.sheet import TITLE_LINES, Record, Sheet, header_rank

MAX_EXACT = 2**53  # a float holds every whole number below this


def as_text(value: Any) -> str:
    match value:
        case None:
            return ""
        case float() if value.is_integer() and abs(value) < MAX_EXACT:
            return str(int(value))
        case list() | dict():
            return json.dumps(value, default=str)
        case date():
            return value.isoformat()
    return str(value)


class Workbook(Sheet):
    LINE = "row"

    def __init__(self, path: File, known: Mapping[str, int], tab: str | None) -> None:
        """Reads the tab named, or else the one whose header has the most `known` names."""
        self.path = path
        try:
            with containers.binary(path) as file:
                book = CalamineWorkbook.from_filelike(file)
            if tab is not None and tab not in book.sheet_names:
                available = ", ".join(map(repr, book.sheet_names))
                raise TutorTraceError(f"{path} has no sheet {tab!r}. It has {available}.")
            names = book.sheet_names if tab is None else [tab]
            tabs = {n: book.get_sheet_by_name(n).to_python(skip_empty_area=False) for n in names}
        except CalamineError as error:
            raise TutorTraceError(f"{path} is not a workbook: {error}.") from None
        headers = {
            (name, number): header_rank([*map(as_text, row)], known)
            for name, rows in tabs.items()
            for number, row in enumerate(rows[:TITLE_LINES])
            if any(row)
        }
        if not headers:
            raise TutorTraceError(f"{path} is empty.")
        name, self.header_row = best = max(headers, key=headers.__getitem__)
        fitting = {other for (other, _), rank in headers.items() if rank[0] == headers[best][0] > 0}
        if len(fitting) > 1:
            listed = " and ".join(map(repr, sorted(fitting)))
            raise TutorTraceError(f"{path}: the sheets {listed} both fit. Choose with --sheet.")
        self.rows = tabs[name]
        self.header = [*map(as_text, self.rows[self.header_row])]

    def records(self) -> Iterator[Record]:
        return islice(self.all_records(), self.header_row + 1, None)

    def all_records(self) -> Iterator[Record]:
        for number, row in enumerate(self.rows, 1):
            yield Record(self.path, number, [*map(as_text, row)])


class Parquet(Sheet):
    LINE = "row"

    def __init__(self, path: File, db: duckdb.DuckDBPyConnection) -> None:
        self.path, self.db, self._source = path, db.cursor(), [glob.escape(str(path))]
        with containers.binary(path):  # gives the usual message if the file cannot be opened
            columns = self._query("DESCRIBE FROM read_parquet(?)").fetchall()
        self.header = [name for name, *_ in columns]
        self.objects = {
            name: kind.removeprefix("STRUCT(").split()[0].strip('"')
            for name, kind, *_ in columns
            if kind.startswith("STRUCT(") and kind.endswith(")")
        }
        self._cells = ", ".join(
            f"{_as_sql_text(f'#{i + 1}', column[1])} AS c{i}" for i, column in enumerate(columns)
        )

    def _query(self, sql: str) -> duckdb.DuckDBPyConnection:
        try:
            return self.db.execute(sql, self._source)
        except (duckdb.InvalidInputException, duckdb.IOException) as error:
            raise TutorTraceError(f"{self.path} is not Parquet: {error}".split("\n")[0]) from None

    def load(self, db: duckdb.DuckDBPyConnection) -> None:
        self.check_column_limit()
        self._query(
            f"""CREATE OR REPLACE TABLE sheet AS
            SELECT row_number() OVER () - 1 AS position, *, false AS malformed,
                concat(*COLUMNS(*)) = '' AS blank
            FROM (SELECT {self._cells} FROM read_parquet(?))"""
        )

    def records(self) -> Iterator[Record]:
        rows = self._query(f"SELECT {self._cells} FROM read_parquet(?)")
        for number, row in enumerate(iter(rows.fetchone, None), 1):
            yield Record(self.path, number, [*map(as_text, row or ())])


def _as_sql_text(column: str, kind: str) -> str:
    """`as_text` in SQL. A column of whole numbers with gaps is often saved as floats."""
    if kind.endswith(("]", ")")) and not kind.startswith("DECIMAL"):
        return f"to_json({column})::VARCHAR"
    if kind in ("FLOAT", "DOUBLE"):
        whole = f"{column} = trunc({column}) AND abs({column}) < {MAX_EXACT}"
        return f"if({whole}, {column}::BIGINT::VARCHAR, {column}::VARCHAR)"
    return f"guarded({column}::VARCHAR)"
