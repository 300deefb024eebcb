"""Replays a whole log through the live model.

The first pass goes by time. Of a large log it keeps only the shared part of each estimate, 18 bytes
an answer. The rest is worked out again for a few students at a time, when their answers are read.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from tutortrace.serving.model.features import estimates
from tutortrace.serving.model.features.history import History, run_starts
from tutortrace.serving.model.live.beliefs import (
    NO_BELIEFS,
    SortedRecords,
    complete_estimates,
    groups_of,
    rows_of,
    widened,
)
from tutortrace.serving.model.live.evidence import Evidence
from tutortrace.serving.model.live.kernels.items import estimate_items
from tutortrace.serving.model.live.kernels.replay import replay_all
from tutortrace.serving.model.live.kernels.students import BELIEF, Rows, Students
from tutortrace.serving.model.live.model import LiveModel

WHOLE_BYTES = 2**28  # estimates that fit in this are kept whole, which saves the second pass


@dataclass(frozen=True)
class Replay(ABC):
    """The estimates of a log's answers, as the model made them when each was shown."""

    model: LiveModel
    item_rows: np.ndarray  # of the log's items, in the model

    @abstractmethod
    def estimated(self, history: History) -> History:
        """Returns some students' answers, each from their first, with the estimates filled in."""

    def evidence(self, history: History) -> Evidence:
        """Returns what an `estimated` history adds, by the numbers of the log's items."""
        columns = history.item, history.credit, history.timestamp, history.estimates
        return Evidence.of(len(self.item_rows), *columns)


@dataclass(frozen=True)
class FrozenReplay(Replay):
    """A replay in which the items and the weights stay fixed, and only the students learn."""

    by_item: np.ndarray  # the shared part of each item's estimate

    @classmethod
    def of(cls, model: LiveModel, item_ids: list[str]) -> "FrozenReplay":
        rows = model.rows.add(item_ids)
        return cls(model, rows, estimate_items(model.items.tables, rows))

    def estimated(self, history: History, shared: np.ndarray | None = None) -> History:
        """`shared` replaces the items' part of each answer's estimate."""
        before = [NO_BELIEFS] * len(np.unique(history.student))
        shared = self.by_item[history.item] if shared is None else shared
        tables, weights = self.model.items.tables, self.model.weights
        completed = complete_estimates(tables, history, self.item_rows, shared, before, weights)
        return replace(history, estimates=completed)


@dataclass(frozen=True)
class LearningReplay(Replay):
    """Each group is predicted and then learned, by its last timestamp and then its position."""

    before: Mapping[int, SortedRecords]  # by student number, for those with answers before this log
    students: np.ndarray  # their numbers, ascending
    first_rows: np.ndarray  # of each student, in `by_answer`
    by_answer: np.ndarray  # each answer's estimate, or its shared part

    @classmethod
    def of(
        cls,
        model: LiveModel,
        item_ids: list[str],
        histories: Iterable[History],
        before: Mapping[int, SortedRecords] | None = None,
        shared_only: bool = False,
    ) -> "LearningReplay":
        """The histories' students must ascend. This changes the model's items."""
        item_rows, before = model.rows.add(item_ids), before or {}
        numbers, first_rows, rows, students, groups = _gather(model, item_rows, histories, before)
        whole = len(rows.item) * len(estimates.UNLEARNED) <= WHOLE_BYTES
        width = estimates.WIDTH if whole and not shared_only else estimates.SHARED_WIDTH
        by_answer = np.zeros((len(rows.item), width), np.int16)
        weights = model.weights.copy()
        covariance = model.weight_evidence.covariance(model.prior.weights)
        replay_all(model.items.tables, students, rows, groups, by_answer, weights, covariance)
        return cls(model, item_rows, before, numbers, first_rows, by_answer)

    def shared(self, student: np.ndarray) -> np.ndarray:
        """Returns the shared columns of a history's estimates, given its `student` column."""
        return self._kept(student)[:, : estimates.SHARED_WIDTH]

    def _kept(self, student: np.ndarray) -> np.ndarray:
        within = np.arange(len(student)) - run_starts(student[1:] == student[:-1])
        return self.by_answer[self.first_rows[self.students.searchsorted(student)] + within]

    def estimated(self, history: History) -> History:
        if self.by_answer.shape[1] == estimates.WIDTH:
            return replace(history, estimates=self._kept(history.student))
        before = [
            self.before.get(number, NO_BELIEFS) for number in np.unique(history.student).tolist()
        ]
        tables, shared = self.model.items.tables, self.shared(history.student)
        completed = complete_estimates(tables, history, self.item_rows, shared, before)
        return replace(history, estimates=completed)


def _sort_keys(history: History, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each group's position and last timestamp, such that no student's groups swap."""
    last = np.nan_to_num(np.fmax.reduceat(history.timestamp, starts), nan=-1)
    student = history.student[starts]
    tie = run_starts((student[1:] == student[:-1]) & (last[1:] == last[:-1]))
    stride = history.position.max() + 1
    return np.maximum.accumulate(tie * stride + history.position[starts]) % stride, last


def _gather(
    model: LiveModel,
    item_rows: np.ndarray,
    histories: Iterable[History],
    before: Mapping[int, SortedRecords],
) -> tuple[np.ndarray, np.ndarray, Rows, Students, tuple[np.ndarray, np.ndarray]]:
    """Joins the histories. Returns each student's number and first row, and the kernel's input."""
    # A buffer grows in place. Pieces that were joined at the end would be in memory twice.
    buffers: dict[str, bytearray] = defaultdict(bytearray)
    types: dict[str, np.dtype] = {}
    answers = students = 0
    for history in histories:
        numbers, first_rows = np.unique(history.student, return_index=True)
        rows, (starts, ends) = rows_of(history, item_rows), groups_of(history)
        known = [before.get(number, NO_BELIEFS) for number in numbers.tolist()]
        beliefs = widened(model.items.tables, rows, known)
        position, last = _sort_keys(history, starts)
        for name, values in {
            **rows._replace(student=rows.student + np.int32(students))._asdict(),
            "numbers": numbers,
            "first_rows": first_rows + answers,
            "starts": starts + answers,
            "sizes": (ends - starts).astype(np.int32),
            "position": position,
            "last": last,
            "scopes": np.array([len(student.keys) for student in beliefs]),
            "keys": np.concatenate([student.keys for student in beliefs]),
            "beliefs": np.concatenate([student.values for student in beliefs], dtype=BELIEF),
        }.items():
            buffers[name] += values.tobytes()
            types[name] = values.dtype
        answers, students = answers + len(history), students + len(numbers)

    def take(name: str) -> np.ndarray:
        return np.frombuffer(buffers.pop(name), types[name])

    order = np.lexsort((take("position"), take("last")))
    starts = take("starts")[order]
    groups = starts, starts + take("sizes")[order]
    del order
    all_students = Students(np.append(0, np.cumsum(take("scopes"))), take("keys"), take("beliefs"))
    return take("numbers"), take("first_rows"), Rows(*map(take, Rows._fields)), all_students, groups
