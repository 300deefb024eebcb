"""The rows of item statistics that teachers add to a marks grid."""

import re
from collections import Counter
from statistics import fmean

from tutortrace.serving.files.values.marks import read_mark
from tutortrace.serving.files.values.names import is_summary

LAST_ROWS = 12  # only these can be told by their values
MIN_STUDENTS = 3  # the mean of fewer is too likely a real student's marks
STATISTIC = re.compile(
    r"(item )?(facility|difficulty|discrimination|variance|p[- ]?values?|minimum)( index)?( .{,4})?"
    r"|(standard|std?\.?) ?dev(iation|\.)?|(point[- ])?biserial.*|.*correlation"
    r"|(%|#|n|no\.|number|percent(age)?|proportion|total) ?(in)?correct",
    re.IGNORECASE,
)
ALSO_A_NAME = re.compile(r"min|max|mode|range|sd|n|p|r", re.IGNORECASE)


class StatisticsFinder:
    """Is shown a grid's rows in order, and compares each with the students above it."""

    def __init__(self, width: int, rows: int, student: int | None) -> None:
        self._student, self._rows_left = student, rows
        self._columns = [Counter[str]() for _ in range(width)]  # the students' cells
        self._follows_statistics = False

    def label(self, cells: list[str]) -> str:
        own = "" if self._student is None else cells[self._student].strip()
        return own or next(cell.strip() for cell in cells if cell.strip())

    def is_statistics(self, cells: list[str]) -> bool:
        self._rows_left -= 1
        label = self.label(cells).strip(":* ")
        found = is_summary(label) or STATISTIC.fullmatch(label) is not None
        if not found and self._rows_left < LAST_ROWS and self._columns[0].total() >= MIN_STUDENTS:
            found = self._has_computed_values(cells, label)
        if not found:
            for column, cell in zip(self._columns, cells, strict=False):
                column[cell] += 1
        self._follows_statistics = found
        return found

    def _has_computed_values(self, cells: list[str], label: str) -> bool:
        values = [
            (mark.points, above)
            for i, (cell, column) in enumerate(zip(cells, self._columns, strict=False))
            if i != self._student and (mark := read_mark(cell)) and (above := _marks(column))
        ]
        given = {points for _, above in values for points in above}
        unseen = [value for value, _ in values if value not in given]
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
    """In marks or as a share of the top mark, to two decimals or in whole percent."""
    mean = fmean(list(marks), list(marks.values()))
    share = mean / (max(marks) or 1)
    return min(abs(value - mean), abs(value - share), abs(value / 100 - share)) < 0.0051
