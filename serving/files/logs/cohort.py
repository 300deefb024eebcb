"""Some of a log's students, read a piece at a time."""

import json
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

    def active_after(self, moment: float) -> "Cohort":
        """Returns the students who have a later answer, or one student if none has."""
        query = "SELECT DISTINCT student FROM answers WHERE timestamp > ?"
        active = self.log.db.execute(query, [moment]).fetchnumpy()["student"]
        students = np.intersect1d(self.students, active)
        return replace(self, students=students if len(students) else self.students[:1])

    def timestamps(self) -> np.ndarray:
        """Returns those of the answers that have one."""
        (moments,) = self.columns("coalesce(timestamp::DOUBLE, 'nan')")
        return moments[~np.isnan(moments)]

    def columns(self, *expressions: str) -> list[np.ndarray]:
        """Returns SQL expressions' values for each answer, in the order of `histories`."""
        columns = self.log.db.execute(
            f"""SELECT {", ".join(expressions)} FROM answers
            WHERE student IN (SELECT unnest(from_json(?, '["BIGINT"]')))
                AND (timestamp >= ?) IS NOT TRUE ORDER BY rowid""",
            [json.dumps(self.students.tolist()), self.before],
        ).fetchnumpy()
        return [np.asarray(column) for column in columns.values()]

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
