"""The rows of item statistics that teachers add to a marks grid."""

import re
from collections import Counter
from statistics import fmean

from tutortrace.serving.files.values.marks import read_mark
from tutortrace.serving.files.values.names import is_summary

LAST_ROWS = 12  # only the last rows are recognised by their values as well as their label
MIN_STUDENTS = 3  # the mean of fewer is too likely a real student's marks
STATISTIC = re.compile(
    r"(item )?(facility|difficulty|discrimination|variance|p[- ]?values?|minimum)( index)?( .{,4})?"
    r"|(standard|std?\.?) ?dev(iation|\.)?|(point[- ])?biserial.*|.*correlation"
    r"|(%|#|n|no\.|number|percent(age)?|proportion|total) ?(in)?correct",
    re.IGNORECASE,
)
ALSO_A_NAME = re.compile(r"min|max|mode|range|sd|n|p|r", re.IGNORECASE)


class StatisticsFinder:
    """Takes a grid's rows in order, and finds statistics by comparing each with the rows above."""

    def __init__(self, width: int, rows: int, student: int | None) -> None:
        self._student, self._rows_left = student, rows
        self._columns = [Counter[str]() for _ in range(width)]  # the students' cells
        self._follows_statistics = False

    def label(self, cells: list[str]) -> str:
        student_id = "" if self._student is None else cells[self._student].strip()
        return student_id or next(cell.strip() for cell in cells if cell.strip())

    def is_statistics(self, cells: list[str]) -> bool:
        self._rows_left -= 1
        label = self.label(cells).strip(":* ")
        is_stats = is_summary(label) or STATISTIC.fullmatch(label) is not None
        if (
            not is_stats
            and self._rows_left < LAST_ROWS
            and self._columns[0].total() >= MIN_STUDENTS
        ):
            is_stats = self._has_computed_values(cells, label)
        if not is_stats:
            for column, cell in zip(self._columns, cells, strict=False):
                column[cell] += 1
        self._follows_statistics = is_stats
        return is_stats

    def _has_computed_values(self, cells: list[str], label: str) -> bool:
        values = [
            (mark.points, above)
            for i, (cell, column) in enumerate(zip(cells, self._columns, strict=False))
            if i != self._student and (mark := read_mark(cell)) and (above := _marks(column))
        ]
        student_marks = {points for _, above in values for points in above}
        unseen = [value for value, _ in values if value not in student_marks]
        if self._follows_statistics and ALSO_A_NAME.fullmatch(label):
            return True
        if self._follows_statistics and any(value % 1 or value < 0 for value in unseen):
            return True
        return bool(unseen) and len(values) > 1 and all(_is_mean(*pair) for pair in values)


def _marks(column: Counter[str]) -> Counter[float]:
    counts = Counter[float]()
    for cell, count in column.items():
        if mark := read_mark(cell):
            counts[mark.points] += count
    return counts


def _is_mean(value: float, marks: Counter[float]) -> bool:
    """Whether `value` is the rounded mean: in marks, or as a share or percent of the top mark."""
    mean = fmean(list(marks), list(marks.values()))
    share = mean / (max(marks) or 1)
    return min(abs(value - mean), abs(value - share), abs(value / 100 - share)) < 0.0051
