"""Which columns of a marks grid are questions, and which rows are students."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from tutortrace.serving.files.formats.grid_statistics import statistics_rows, total_columns
from tutortrace.serving.files.formats.quiz import ABSENT, SAMPLE_ROWS
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.files.tables.columns import choice_error, is_named, quoted_list
from tutortrace.serving.files.tables.sheet import Sheet
from tutortrace.serving.files.values.marks import MIN_STUDENTS, is_blank, read_mark
from tutortrace.serving.files.values.names import is_summary, odd_labels

MOST_POINTS = 100  # a column whose every number is higher holds years or ids


class Column(NamedTuple):
    position: int
    heading: str
    label: str  # the heading, without the maximum
    maximum: float | None
    key: str  # the right option, where the cells hold chosen ones

    def mark(self, cells: list[str]) -> str:
        text = cells[self.position].strip()
        if not self.key or is_blank(text) or text.lower() in ABSENT:
            return text
        return "1/1" if text.casefold() == self.key.casefold() else "0/1"

    @property
    def series(self) -> str:
        """The same for Q1, Q2 and Q3b, and empty for a label without a number."""
        return re.sub(r"\d.*", "#", self.label.casefold()) if re.search(r"\d", self.label) else ""


def _marks(rows: list[list[str]], columns: list[Column]) -> np.ndarray:
    def points(text: str) -> float:
        mark = read_mark(text)
        return mark.points / (100 if "%" in text else 1) if mark else np.nan

    cells = (points(column.mark(row)) for row in rows for column in columns)
    return np.fromiter(cells, float).reshape(len(rows), len(columns))


def rows_of_statistics(
    sheet: Sheet,
    rows: list[list[str]],
    student: int | None,
    columns: list[Column],
    options: ReadOptions,
) -> tuple[dict[tuple[str, ...], str], list[str]]:
    """The rows that are no students, with the reason, and the labels that --ignore named."""
    labels = {tuple(row): "" if student is None else row[student].strip() for row in rows}
    ignored = {row: label for row, label in labels.items() if is_named(label, options.ignore)}
    labels = {
        row: label for row, label in labels.items() if row not in ignored and not is_summary(label)
    }
    skipped = dict.fromkeys(ignored, "rows that --ignore leaves out")
    if student is None or len(labels) <= MIN_STUDENTS:
        return skipped, [*ignored.values()]
    marks = _marks([*map(list, labels)], columns)
    marks = np.delete(marks, [*total_columns(marks[:SAMPLE_ROWS], _numbered(columns))], axis=1)
    doubtful = []
    for (row, label), is_certain, is_doubtful in zip(
        labels.items(), *statistics_rows(marks, odd_labels([*labels.values()])), strict=True
    ):
        if is_certain and not is_named(label, options.keep):
            skipped[row] = "rows of statistics"
        elif is_doubtful and label and not is_named(label, options.keep):
            doubtful.append(label)
    if doubtful:
        doubt = f"{sheet.path}: the rows {quoted_list(doubtful)} may be computed from the others."
        raise choice_error(doubt, doubtful, "they are students", "ambiguous_rows")
    return skipped, [*ignored.values()]


def _numbered(columns: list[Column]) -> list[bool]:
    """Which are questions by their heading: they have a key, or are numbered like another."""
    counts = Counter(column.series for column in columns)
    return [bool(c.key or (c.series and counts[c.series] > 1)) for c in columns]


def question_columns(
    sheet: Sheet,
    rows: list[list[str]],
    columns: list[Column],
    has_maxima: bool,
    options: ReadOptions,
) -> list[Column]:
    """Raises if a column of marks may be a fact about the student, such as being late."""
    columns = [column for column in columns if _holds_marks(column, rows)]
    marks, numbered = _marks(rows, columns), _numbered(columns)
    totals = total_columns(marks, numbered)
    others = [i for i in range(len(columns)) if i not in totals]
    # Numbers and stated points show what a question looks like in this grid.
    usual = [i for i in others if numbered[i] or columns[i].maximum is not None]
    is_complete = has_maxima or bool(
        totals
        & total_columns(
            np.where(np.isin(range(len(columns)), [*usual, *totals]), marks, np.nan), numbered
        )
    )
    questions, doubtful = [], []
    for i, column in enumerate(columns):
        values, rest = marks[:, i][~np.isnan(marks[:, i])], marks[:, [j for j in others if j != i]]
        is_fixed = len(set(values)) == 1 and values[0] > max(1, np.nanmax(rest, initial=0))
        if is_named(column.heading, options.keep) or i in usual:
            questions.append(column)
        elif i in totals or not len(values) or values.min() > MOST_POINTS or (usual and (is_complete or is_fixed)):
            continue
        elif usual or _stands_out(column, columns, rows, values, rest):
            doubtful.append(column.heading)
        else:
            questions.append(column)
    if doubtful:
        doubt = f"{sheet.path}: the columns {quoted_list(doubtful)} are unlike the other questions."
        raise choice_error(doubt, doubtful, "they are questions", "ambiguous_columns")
    return questions


def _holds_marks(column: Column, rows: list[list[str]]) -> bool:
    cells = [
        text for text in map(column.mark, rows) if not is_blank(text) and text.lower() not in ABSENT
    ]
    marks = sum(read_mark(text) is not None for text in cells)
    return not cells or (marks > 0 if column.series else 2 * marks >= len(cells))


def _stands_out(
    column: Column,
    columns: list[Column],
    rows: list[list[str]],
    values: np.ndarray,
    rest: np.ndarray,
) -> bool:
    """Whether it is alone in having words such as yes, or is always above all other marks."""
    in_words = [
        c for c in columns if any(c.mark(row).isalpha() and read_mark(c.mark(row)) for row in rows)
    ]
    is_above = len(values) >= MIN_STUDENTS and values.min() > np.nanmax(rest, initial=0) > 0
    return bool(is_above or (column in in_words and 2 * len(in_words) < len(columns)))
