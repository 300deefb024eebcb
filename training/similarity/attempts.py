"""Students' first attempts, which are all that the similarity network learns from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tutortrace.serving.files.logs.cohort import Cohort
from tutortrace.training.data.stats import first_attempts


class Attempts(NamedTuple):
    """One student's, in history order."""

    item: np.ndarray
    correct: np.ndarray
    easiness: np.ndarray  # the logit of the item's first-attempt mean, among other students

    def take(self, rows: np.ndarray) -> "Attempts":
        return Attempts(*(column[rows] for column in self))


def collect(cohort: Cohort, easiness: np.ndarray, fold: np.ndarray | None = None) -> list[Attempts]:
    """`easiness` is (folds, items), and `fold` says which row each student reads."""
    students = []
    for history in cohort.histories():
        firsts = history[first_attempts(history)]
        row = 0 if fold is None else fold[firsts.student]
        every = Attempts(firsts.item, firsts.correct, easiness[row, firsts.item])
        ends = np.flatnonzero(np.diff(firsts.student)) + 1
        students += [every.take(rows) for rows in np.split(np.arange(len(firsts)), ends)]
    return students


def padded(students: Sequence[Attempts]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Item, correct, easiness, and 1 where these are real. Each is (students, attempts)."""
    columns = np.zeros((4, len(students), max(len(s.item) for s in students)))
    for row, student in enumerate(students):
        columns[:3, row, : len(student.item)] = student
        columns[3, row, : len(student.item)] = 1
    item, correct, easiness, real = torch.from_numpy(columns)
    return item.long(), correct.float(), easiness.float(), real.float()
