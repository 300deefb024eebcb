"""A delimited file as a table of text. Nothing is typed here, so `007` stays `007`."""

import csv
import glob
import gzip
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

import duckdb

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.training.data.columns import plain

SEPARATORS = ",;\t|"
TITLE_LINES = 50  # searched for the header
LINE_BYTES = 2 * 2**20
SPARE_COLUMNS = 3  # read past the header, to notice rows that are too long

csv.field_size_limit(LINE_BYTES)


@dataclass(frozen=True)
class Sheet:
    """The table `sheet` holds the rows: `position` counts from 0, and cells are c0, c1..."""

    path: Path
    encoding: str
    header: list[str]
    separator: str
    header_line: int

    @classmethod
    def load(
        cls, db: duckdb.DuckDBPyConnection, path: Path, encoding: str, known: Collection[str]
    ) -> "Sheet":
        """The header is the first line with the most `known` names, which also shows the separator.

        duckdb's own sniffer is not used: one ragged row makes it choose another separator, and it
        takes an id that starts with # for a comment.
        """
        with _opened(path, encoding) as file:
            lines = [file.readline(LINE_BYTES) for _ in range(TITLE_LINES)]
        if not "".join(lines).strip():
            raise TutorTraceError(f"{path} is empty.")
        if "\0" in lines[0]:
            raise _undecodable(path, encoding)
        readings = [
            cls(path, encoding, next(csv.reader([line], delimiter=separator)), separator, number)
            for number, line in enumerate(lines, 1)
            for separator in SEPARATORS
            if line.strip()
        ]
        named = [len({plain(name) for name in r.header} & set(known)) for r in readings]
        best = [r for r, count in zip(readings, named, strict=True) if count == max(named)]
        on_first = [r for r in best if r.header_line == best[0].header_line]
        sheet = max(on_first, key=lambda reading: len(reading.header))
        sheet._copy_into(db)
        return sheet

    def _copy_into(self, db: duckdb.DuckDBPyConnection) -> None:
        (database,) = db.execute(
            "SELECT path FROM duckdb_databases() WHERE NOT internal"
        ).fetchall()
        body = Path(database[0]).with_name("body.csv")
        # Python decodes and evens out line ends; duckdb knows few encodings and refuses mixed ends.
        with _opened(self.path, self.encoding) as file, body.open("w", encoding="utf-8") as copy:
            for _ in range(self.header_line):
                file.readline()
            while block := file.read(2**22):
                copy.write(block)
        width = len(self.header)
        cells = [f"c{i}" for i in range(width + SPARE_COLUMNS)]
        try:
            db.execute(
                f"""CREATE OR REPLACE TABLE sheet AS
                SELECT row_number() OVER () - 1 AS position, {", ".join(cells[:width])},
                    trim(concat({", ".join(cells[width:])})) != '' AS too_long,
                    trim(concat({", ".join(cells)})) = '' AS blank
                FROM read_csv($path, columns = $cells, delim = $separator, auto_detect = false,
                    header = false, quote = '"', escape = '"', comment = '', null_padding = true,
                    strict_mode = false, parallel = false, max_line_size = {LINE_BYTES})""",
                {
                    "path": glob.escape(str(body)),
                    "cells": dict.fromkeys(cells, "VARCHAR"),
                    "separator": self.separator,
                },
            )
        except duckdb.InvalidInputException as error:
            raise TutorTraceError(f"{self.path} is not a table: {error}".split("\n")[0]) from None
        body.unlink()
        self._refuse_open_quote(db)

    def _refuse_open_quote(self, db: duckdb.DuckDBPyConnection) -> None:
        """A quote that is never closed swallows the rows after it into one cell."""
        joined = "concat(*COLUMNS('^c\\d+$'))"
        if db.execute(f"SELECT 1 FROM sheet WHERE contains({joined}, chr(10)) LIMIT 1").fetchall():
            for _ in self._records(strict=True):
                pass

    def _records(self, *, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        with _opened(self.path, self.encoding) as file:
            body = islice(file, self.header_line, None)
            reader = csv.reader(body, delimiter=self.separator, strict=strict)
            line = self.header_line + 1
            try:
                for cells in reader:
                    if cells:
                        yield line, cells
                    line = self.header_line + reader.line_num + 1
            except csv.Error:
                raise TutorTraceError(f"{self.path}, line {line}: a quote is not closed.") from None

    def locate(self, positions: Collection[int]) -> dict[int, tuple[int, list[str]]]:
        """The line number and cells of some rows."""
        wanted = set(positions)
        records = enumerate(islice(self._records(), max(wanted, default=-1) + 1))
        return {position: record for position, record in records if position in wanted}

    def error(self, position: int, reason: str) -> TutorTraceError:
        line, _ = self.locate([position])[position]
        return TutorTraceError(f"{self.path}, line {line}: {reason}")


@contextmanager
def _opened(path: Path, encoding: str) -> Iterator[TextIO]:
    codec = "utf-8-sig" if plain(encoding) == "utf8" else encoding
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding=codec) as f:
            yield f
    except UnicodeError:
        raise _undecodable(path, encoding) from None
    except LookupError:
        raise TutorTraceError(f"--encoding {encoding} is not a known encoding.") from None
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise TutorTraceError(f"Cannot read {path}: {reason}.") from None


def _undecodable(path: Path, encoding: str) -> TutorTraceError:
    return TutorTraceError(
        f"{path} is not {encoding} text. Save it as UTF-8 CSV, or name its encoding, "
        "such as --encoding cp1252 or --encoding utf-16."
    )
