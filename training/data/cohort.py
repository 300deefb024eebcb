"""Some of a log's students, read a piece at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tutortrace.serving.files.logs.answer_table import AnswerTable
from tutortrace.serving.model.features.history import NO_GROUP, History


@dataclass(frozen=True)
class Cohort:
    log: AnswerTable
    students: np.ndarray  # ascending
    before: float | None = None  # a moment from which answers are left out
    row_by_row: bool = False  # ignore groups, as the paper does

    @classmethod
    def everyone(cls, log: AnswerTable) -> "Cohort":
        return cls(log, np.arange(len(log.student_ids)))

    @property
    def answers(self) -> int:
        return int(self.log.sizes[self.students].sum())

    def sample(self, answers: int) -> "Cohort":
        """The same few students every time, with about this many answers, or all if fewer."""
        shuffled = np.random.default_rng(0).permutation(self.students)
        count = 1 + (np.cumsum(self.log.sizes[shuffled]) < answers).sum()
        return replace(self, students=np.sort(shuffled[:count]))

    def timestamps(self) -> np.ndarray:
        """Returns those of the answers that have one."""
        pieces = (h.timestamp[~np.isnan(h.timestamp)] for h in self.histories())
        return np.concatenate([np.zeros(0), *pieces])

    def histories(self) -> Iterator[History]:
        for students in self.log.pieces(self.students):
            history = self.log.history(students)
            if self.before is not None:
                history = history[~(history.timestamp >= self.before)]
            if self.row_by_row:
                history = replace(history, group=np.full(len(history), NO_GROUP))
            else:
                history = history.with_ties_grouped()
            if len(history):
                yield history
