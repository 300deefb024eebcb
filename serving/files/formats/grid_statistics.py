"""Finds the rows and columns of a marks grid that are computed from the others, by their values.

Marks are arrays of (rows, columns), with NaN where a cell holds none.
"""

import numpy as np

from tutortrace.serving.files.values.marks import MIN_STUDENTS

AGREEING = 0.8  # of a total's rows; the rest may be typing errors, or rows of statistics


def total_columns(marks: np.ndarray, is_question: list[bool]) -> set[int]:
    """The sums, means and percentages of a run of columns before or after them."""
    totals: set[int] = set()
    for step in (1, -1):
        parts: list[int] = []
        for i in (i for i in range(marks.shape[1])[::step] if i not in totals):
            runs = parts, parts[::-1], [part for part in parts if is_question[part]]
            if not is_question[i] and any(_is_total(marks[:, i], marks[:, run]) for run in runs):
                totals.add(i)
            else:
                parts.append(i)
    return totals


def _is_total(column: np.ndarray, parts: np.ndarray) -> bool:
    """Whether it follows the sum of the first few parts, and is on another scale than they are."""
    column, parts = column[column >= 0, None], np.nan_to_num(parts[column >= 0])
    if not column.any():
        return False
    sums = parts.cumsum(axis=1)[:, 1:]
    fits = np.isclose(sums, column, atol=0.011).mean(axis=0) >= AGREEING
    if len(column) >= MIN_STUDENTS and len(np.unique(column[column > 0])) > 1:
        scaled = sums * column.max() / np.maximum(sums[column.argmax()], 1e-9)
        fits |= np.isclose(scaled, column, atol=column.max() / 100).all(axis=0)
    is_higher = column.max() > np.maximum.accumulate(parts.max(axis=0))[1:]
    is_finer = (column % 0.5).any() and not (parts % 0.5).any()
    return bool((fits & (is_higher | is_finer)).any())


def statistics_rows(marks: np.ndarray, is_odd: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Returns which rows are statistics, and which may be.

    `is_odd` marks the labels that are unlike the students' ids. Among names it is None, and a row
    stands out only by marks that are finer than halves.
    """
    table, values = np.ma.masked_invalid(marks), np.nan_to_num(marks)
    rounding = np.where(values.round(1) == values, 0.051, 0.0051)

    def equal(*rows: np.ndarray) -> np.ndarray:
        agree = [(abs(table - row) <= rounding).filled(True).all(axis=1) for row in rows]
        return np.asarray(np.any(agree, axis=0) & (table.count(axis=1) > 1))

    has_fractions, fine = (values % 1).any(axis=1), (values % 0.5 != 0).sum(axis=1)
    odd, suspect = (fine > 0, has_fractions) if is_odd is None else (is_odd, is_odd)
    # The others' sum is half the sum of all rows, and their mean is also the mean of all.
    is_sum = equal(table[~odd].sum(axis=0) / (2 if is_odd is None else 1))
    is_sum &= (values >= MIN_STUDENTS).any(axis=1) & (odd | (is_odd is None))
    students = ~odd, ~suspect, odd.cumsum() == 0, ~is_sum
    groups = [table[rows & ~is_sum] for rows in students if (rows & ~is_sum).any()]
    is_mean = suspect & equal(*(g.mean(axis=0) / top for g in groups for top in (1, g.max(axis=0))))
    is_extreme = equal(groups[0].max(axis=0), groups[0].min(axis=0))
    computed = is_sum | (is_mean & odd & has_fractions)
    certain = computed.copy()
    for first in np.flatnonzero(computed):  # other statistics follow, towards the nearer end
        rows = range(first)[::-1] if 2 * first < len(marks) - 1 else range(first + 1, len(marks))
        for count, row in enumerate(rows):
            if not (odd[row] or computed[row] or (count and is_extreme[row])):
                break
            certain[row] = True
    if is_odd is None:
        return certain, is_mean | ((fine > 1) & ((odd & ~certain).sum() == 1))
    is_median = equal(np.ma.median(groups[0], axis=0))
    return certain, odd & (is_mean | has_fractions | is_extreme | is_median)
