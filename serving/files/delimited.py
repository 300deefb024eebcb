"""CSV and its relatives: one file, or EdNet's file for each student."""

import csv
import shutil
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import IO

import duckdb

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files import containers
from tutortrace.serving.files.containers import File
from tutortrace.serving.files.sheet import LINE_BYTES, TITLE_LINES, Record, Sheet, known_names

SEPARATORS = ",;\t|"


class Delimited(Sheet):
    errors = "strict"  # what to do with bytes that the encoding does not have

    def __init__(self, path: File, encoding: str, known: Collection[str]) -> None:
        """The header is the first line with the most `known` names, which also shows the separator.

        duckdb's own sniffer is not used: one ragged row makes it choose another separator, and it
        takes an id that starts with # for a comment.
        """
        self.path, self.encoding = path, encoding
        with containers.text(path, encoding, "replace") as file:
            lines = [file.readline(LINE_BYTES) for _ in range(TITLE_LINES)]
        if not "".join(lines).strip():
            raise TutorTraceError(f"{path} is empty.")
        if "\0" in lines[0]:
            raise containers.undecodable(path, encoding)
        readings = [
            (number, separator, next(csv.reader([line], delimiter=separator)))
            for number, line in enumerate(lines, 1)
            for separator in SEPARATORS
            if line.strip()
        ]
        self.header_line, self.separator, self.header = max(
            readings, key=lambda r: (known_names(r[2], known), -r[0], len(r[2]))
        )

    def write_body(self, body: IO[str]) -> None:
        # Python decodes and evens out line ends; duckdb knows few encodings and refuses mixed ends.
        with containers.text(self.path, self.encoding, self.errors) as file:
            for _ in range(self.header_line):
                file.readline()
            shutil.copyfileobj(file, body, 2**22)

    def load(self, db: duckdb.DuckDBPyConnection) -> None:
        super().load(db)
        # A quote that is never closed swallows the rows after it into one cell.
        joined = "concat(*COLUMNS('^c\\d+$'))"
        if db.execute(f"SELECT 1 FROM sheet WHERE contains({joined}, chr(10)) LIMIT 1").fetchall():
            for _ in self.records(strict=True):
                pass

    def records(self, file: File | None = None, *, strict: bool = False) -> Iterator[Record]:
        """Of this file, or of another that is laid out the same."""
        file = file or self.path
        with containers.text(file, self.encoding, self.errors) as lines:
            reader = csv.reader(
                islice(lines, self.header_line, None),
                delimiter=self.separator,
                quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
                strict=strict,
            )
            line = self.header_line + 1
            try:
                for cells in reader:
                    if cells:
                        yield Record(file, line, cells)
                    line = self.header_line + reader.line_num + 1
            except csv.Error:
                raise TutorTraceError(f"{file}, line {line}: a quote is not closed.") from None


class StudentFiles(Sheet):
    """Files with one header, each named after its student."""

    def __init__(self, path: File, first: Delimited, every: Sequence[File]) -> None:
        self.path, self.first, self.every = path, first, every
        self.header = ["student_id", *first.header]

    def records(self) -> Iterator[Record]:
        for file in self.every:
            student_id = Path(file.name.removesuffix(".gz")).stem
            for _, line, cells in self.first.records(file, strict=True):
                yield Record(file, line, [student_id if any(cells) else "", *cells])
