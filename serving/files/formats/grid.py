"""Which columns of a marks grid are questions, and which rows are students."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from tutortrace.serving.files.formats.grid_statistics import statistics_rows, total_columns
from tutortrace.serving.files.formats.quiz import ABSENT, SAMPLE_ROWS
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.files.tables.columns import choice_error, is_named, quoted_list
from tutortrace.serving.files.tables.sheet import Sheet
from tutortrace.serving.files.values.cells import RIGHT, WRONG
from tutortrace.serving.files.values.marks import MIN_STUDENTS, is_blank, read_mark
from tutortrace.serving.files.values.names import is_summary, odd_labels

WORDS = {*RIGHT, *WRONG} - {"0", "1"}
MOST_POINTS = 100  # a column whose every number is higher holds years or ids


class Column(NamedTuple):
    position: int
    heading: str
    label: str  # the heading, without the maximum
    maximum: float | None
    key: str  # the right option, where the cells hold chosen ones

    def mark(self, cells: Sequence[str]) -> str:
        text = cells[self.position].strip()
        if not self.key or is_blank(text) or text.lower() in ABSENT:
            return text
        return "1/1" if text.casefold() == self.key.casefold() else "0/1"

    def holds_marks(self, rows: Sequence[Sequence[str]]) -> bool:
        cells = [t for t in map(self.mark, rows) if not is_blank(t) and t.lower() not in ABSENT]
        marks = sum(read_mark(text) is not None for text in cells)
        return not cells or (marks > 0 if self.series else 2 * marks >= len(cells))

    @property
    def series(self) -> str:
        """The same for Q1, Q2 and Q3b, and empty for a label without a number."""
        return re.sub(r"\d.*", "#", self.label.casefold()) if re.search(r"\d", self.label) else ""


class Grid:
    """Leaves out what its values show to be no student or no question, and raises if in doubt."""

    def __init__(self, sheet: Sheet, columns: list[Column], options: ReadOptions) -> None:
        self._path, self._options, self.columns = sheet.path, options, columns
        self.ignored: list[str] = []  # labels of rows

    def _marks(self, rows: Sequence[Sequence[str]]) -> tuple[np.ndarray, list[bool], set[int]]:
        """The points, which columns are keyed or numbered like another, and which are totals."""
        texts = (column.mark(row) for row in rows for column in self.columns)
        marks = np.fromiter(map(_points, texts), float).reshape(len(rows), len(self.columns))
        counts = Counter(column.series for column in self.columns)
        numbered = [bool(c.key or (c.series and counts[c.series] > 1)) for c in self.columns]
        return marks, numbered, total_columns(marks[:SAMPLE_ROWS], numbered)

    def students(self, labels: dict[tuple[str, ...], str]) -> list[tuple[str, ...]]:
        """Takes each row with its label, and returns those of students."""
        keep, ignore = self._options.keep, self._options.ignore
        self.ignored = [label for label in labels.values() if is_named(label, ignore)]
        rows = [
            r for r, label in labels.items() if not (is_summary(label) or label in self.ignored)
        ]
        if len(rows) <= MIN_STUDENTS or not any(labels[row] for row in rows):
            return rows
        marks, _, totals = self._marks(rows)
        is_odd = odd_labels([labels[row] for row in rows])
        certain, possible = statistics_rows(np.delete(marks, [*totals], axis=1), is_odd)
        is_open = np.array([not is_named(labels[row], keep) for row in rows])
        doubtful = [labels[row] for row in compress(rows, possible & ~certain & is_open)]
        if doubtful := [*filter(None, doubtful)]:
            doubt = f"{self._path}: the rows {quoted_list(doubtful)} may be statistics."
            raise choice_error(doubt, doubtful, "they are students", "ambiguous_rows")
        return [*compress(rows, ~(certain & is_open))]

    def questions(self, rows: Sequence[Sequence[str]], has_maxima: bool) -> list[Column]:
        """A column of marks may also be a fact about the student, such as being late."""
        columns = self.columns = [column for column in self.columns if column.holds_marks(rows)]
        marks, numbered, totals = self._marks(rows)
        stated = {i for i, column in enumerate(columns) if column.maximum is not None} - totals
        # Numbers and stated points show what a question looks like in this grid.
        usual = stated | set(compress(range(len(columns)), numbered))
        if not stated and 2 * len(usual) < len(columns) - len(totals):
            usual = set()  # headings such as "What is 3 + 4?" are alike by chance
        is_complete = stated and (has_maxima or totals)
        highest = np.nan_to_num(marks).max(axis=0, initial=0)
        highest[[*totals]] = 0
        in_words = [c for c in columns if any(c.mark(row).lower() in WORDS for row in rows)]
        questions, doubtful = [], []
        for i, column in enumerate(columns):
            values = marks[:, i][~np.isnan(marks[:, i])]
            lowest = min(values, default=np.inf)
            is_above = lowest > np.delete(highest, i).max(initial=1) and len(columns) > 1
            is_fixed = is_above and lowest == highest[i] and (usual or len(values) > 1)
            if i in usual or is_named(column.heading, self._options.keep):
                questions.append(column)
            elif i in totals or is_complete or lowest > MOST_POINTS:
                continue
            elif is_fixed and (usual or not self._options.max_points):
                continue  # such as an age or a year
            elif (
                usual
                or (is_above and len(values) >= MIN_STUDENTS)
                or in_words == [column] != columns
            ):
                doubtful.append(column.heading)
            else:
                questions.append(column)
        if doubtful:
            doubt = f"{self._path}: the columns {quoted_list(doubtful)} are unlike the others."
            raise choice_error(doubt, doubtful, "they are questions", "ambiguous_columns")
        return questions


def _points(text: str) -> float:
    mark = read_mark(text)
    return mark.points / (100 if "%" in text else 1) if mark else np.nan
