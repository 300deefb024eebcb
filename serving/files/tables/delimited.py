"""CSV and its relatives: one file, or EdNet's file for each student."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice, takewhile
from typing import IO, NamedTuple

import duckdb

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.tables import containers
from tutortrace.serving.files.tables.containers import File
from tutortrace.serving.files.tables.sheet import (
    LINE_BYTES,
    TITLE_LINES,
    Record,
    Sheet,
    header_rank,
)

SEPARATORS = ",;\t|"
FENCE = "```"


class Delimited(Sheet):
    errors = "strict"  # what to do with bytes that the encoding does not have

    def __init__(self, path: File, encoding: str, known: Mapping[str, int]) -> None:
        """The header is the first line with the most `known` names, which also shows the separator.

        duckdb's own sniffer is not used: one ragged row makes it choose another separator, and it
        takes an id that starts with # for a comment.
        """
        self.path, self.encoding = path, encoding
        with containers.text(path, encoding, "replace") as file:
            lines = file.read(LINE_BYTES - 1).split("\n")
        if not any(map(str.strip, lines)):
            raise TutorTraceError(f"{path} is empty.")
        if "\0" in lines[0]:
            raise containers.undecodable(path, encoding)
        candidates = [
            _row_at(lines, start, separator)
            for start, line in enumerate(lines[:TITLE_LINES])
            for separator in SEPARATORS
            if line.strip()
        ]
        if not candidates:
            raise TutorTraceError(f"{path} has no header in its first {TITLE_LINES} lines.")
        start, self.header_line, self.separator, self.header = max(
            candidates, key=lambda row: header_rank(row.cells, known)
        )
        self.header_is_quoted = lines[start].startswith('"')
        self._fence = next((n for n in range(start) if lines[n].startswith(FENCE)), None)

    @contextmanager
    def _lines(self, file: File, skipped: int) -> Iterator[Iterator[str]]:
        # Python decodes and evens out line ends; duckdb knows few encodings and refuses mixed ends.
        with containers.text(file, self.encoding, self.errors) as text:
            lines = islice(text, skipped, None)
            yield lines if self._fence is None else _up_to_fence(lines, file)

    def write_body(self, body: IO[str]) -> None:
        with self._lines(self.path, self.header_line) as lines:
            while piece := "".join(islice(lines, 10_000)):
                body.write(piece)

    def load(self, db: duckdb.DuckDBPyConnection) -> None:
        super().load(db)
        joined = "concat(*COLUMNS('^c\\d+$'))"
        if db.execute(f"SELECT 1 FROM sheet WHERE contains({joined}, chr(10)) LIMIT 1").fetchall():
            self._require_closed_quotes()

    def records(self) -> Iterator[Record]:
        checked = False
        for record in self.records_of(self.path, self.header_line):
            if not checked and "\n" in "".join(record.cells):
                self._require_closed_quotes()
                checked = True
            yield record

    def all_records(self) -> Iterator[Record]:
        return self.records_of(self.path, 0 if self._fence is None else self._fence + 1)

    def _require_closed_quotes(self) -> None:
        """A quote that is never closed swallows the rows after it into one cell."""
        for _ in self.records_of(self.path, self.header_line, strict=True):
            pass

    def records_of(self, file: File, skipped: int, *, strict: bool = False) -> Iterator[Record]:
        """Yields the rows of `file`, which must have this sheet's separator and encoding."""
        with self._lines(file, skipped) as lines:
            reader = csv.reader(
                lines,
                delimiter=self.separator,
                quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
                skipinitialspace=True,
                strict=strict,
            )
            line = skipped + 1
            try:
                for cells in reader:
                    if cells:
                        yield Record(file, line, cells)
                    line = skipped + reader.line_num + 1
            except csv.Error:
                raise TutorTraceError(f"{file}, line {line}: a quote is not closed.") from None


class _Candidate(NamedTuple):
    start: int  # lines above it
    end: int  # a question's text may spread a header over several lines
    separator: str
    cells: list[str]


def _row_at(lines: list[str], start: int, separator: str) -> _Candidate:
    following = (f"{line}\n" for line in islice(lines, start, None))
    reader = csv.reader(following, delimiter=separator, skipinitialspace=True)
    cells = next(reader)
    return _Candidate(start, start + reader.line_num, separator, cells)


def _up_to_fence(lines: Iterator[str], file: File) -> Iterator[str]:
    """A table copied from a chat or a README ends at its closing Markdown fence."""
    yield from takewhile(lambda line: not line.startswith(FENCE), lines)
    if any(line.startswith(FENCE) for line in lines):
        raise TutorTraceError(f"{file} holds several Markdown code blocks. Keep one table.")


class StudentFiles(Sheet):
    """Files with one header, each named after its student."""

    def __init__(self, path: File, first: Delimited, files: Sequence[File]) -> None:
        self.path, self.first, self.files = path, first, files
        self.header = ["student_id", *first.header]

    @property
    def saved_separator(self) -> str:
        return self.first.separator

    def records(self) -> Iterator[Record]:
        for file in self.files:
            student_id = containers.stem(file)
            for _, line, cells in self.first.records_of(file, self.first.header_line, strict=True):
                yield Record(file, line, [student_id if any(cells) else "", *cells])
