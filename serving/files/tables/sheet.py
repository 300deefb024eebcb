"""A file as a table of text. Nothing is typed here, so `007` stays `007`."""

import csv
import glob
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from types import MappingProxyType
from typing import IO, NamedTuple

import duckdb

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.tables.columns import normalized
from tutortrace.serving.files.tables.containers import File

TITLE_LINES = 50  # searched for the header
LINE_BYTES = 2 * 2**20
COLUMNS = 10_000  # the most that a table may have
SPARE_COLUMNS = 3  # read past the header, to notice rows that are too long

csv.field_size_limit(LINE_BYTES)


class Record(NamedTuple):
    file: File
    line: int
    cells: list[str]


class Sheet(ABC):
    """Once loaded, the table `sheet` holds the rows: `position` counts from 0, cells are c0, c1...

    A row is `blank`, or `malformed` if it has cells past the header.
    """

    path: File
    header: list[str]
    # The columns that hold objects, each with one of its keys as an example.
    objects: Mapping[str, str] = MappingProxyType({})
    ignored_columns: Sequence[str] = ()
    where_columns: Sequence[str] = ()
    rows_left_out = 0  # by --where
    separator, quote = ",", '"'
    LINE = "line"
    MALFORMED = "the row has more cells than the header"

    @abstractmethod
    def records(self) -> Iterator[Record]:
        """The rows below the header, one for each position."""

    @property
    def source(self) -> "Sheet":
        """The table before `--where` and `--ignore`."""
        return self

    @property
    def saved_separator(self) -> str:
        """The separator in the user's file, which hints at its decimal mark."""
        return self.separator

    def all_records(self) -> Iterator[Record]:
        """The rows from the top, for a file that may have no header."""
        return self.records()

    def check_column_limit(self) -> None:
        if len(self.header) > COLUMNS:
            raise TutorTraceError(f"{self.path} has more than {COLUMNS:,} columns, the limit.")

    def write_body(self, body: IO[str]) -> None:
        writer = csv.writer(body, lineterminator="\n", quoting=csv.QUOTE_ALL)
        writer.writerows(row.cells for row in self.records())

    def load(self, db: duckdb.DuckDBPyConnection) -> None:
        self.check_column_limit()
        ((database,),) = db.execute(
            "SELECT path FROM duckdb_databases() WHERE NOT internal"
        ).fetchall()
        body = Path(database).with_name("body.csv")
        with body.open("w", encoding="utf-8", newline="") as file:
            self.write_body(file)
        width = len(self.header)
        cells = [f"c{i}" for i in range(width + SPARE_COLUMNS)]
        try:
            db.execute(
                f"""CREATE OR REPLACE TABLE sheet AS
                SELECT row_number() OVER () - 1 AS position, {", ".join(cells[:width])},
                    trim(concat({", ".join(cells[width:])})) != '' AS malformed,
                    trim(concat({", ".join(cells)})) = '' AS blank
                FROM read_csv($path, columns = $cells, delim = $separator, auto_detect = false,
                    header = false, quote = $quote, escape = $quote, comment = '',
                    null_padding = true, strict_mode = false, parallel = false,
                    max_line_size = {LINE_BYTES})""",
                {
                    "path": glob.escape(str(body)),
                    "cells": dict.fromkeys(cells, "VARCHAR"),
                    "separator": self.separator,
                    "quote": self.quote,
                },
            )
        except duckdb.InvalidInputException as error:
            raise TutorTraceError(f"{self.path} is not a table: {error}".split("\n")[0]) from None
        body.unlink()

    def locate(self, positions: Collection[int]) -> dict[int, Record]:
        wanted = set(positions)
        records = enumerate(islice(self.records(), max(wanted, default=-1) + 1))
        return {position: record for position, record in records if position in wanted}

    def error(self, position: int, reason: str) -> TutorTraceError:
        file, line, _ = self.locate([position])[position]
        return TutorTraceError(f"{file}, {self.LINE} {line}: {reason}")


def header_rank(cells: Sequence[str], known: Mapping[str, int]) -> tuple[int, int]:
    """How much a row looks like the header: the weight of its `known` names, then its filled cells.

    A header often leaves one cell empty: its corner, or the heading of a column of row numbers.
    """
    names = {normalized(name) for name in set(cells[:COLUMNS])} & known.keys()
    if len(names) == 1 and normalized(cells[0]) not in names:  # as likely a student's response
        names = set()
    filled = [i for i, cell in enumerate(cells) if cell]
    # A row of fewer cells with a gap among them is likelier a title.
    has_one_gap = len(filled) > 2 and filled[0] == 0 and filled[-1] == len(filled)
    return sum(known[name] for name in names), sum(i > 0 for i in filled) + has_one_gap
