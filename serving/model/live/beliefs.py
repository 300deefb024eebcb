"""What the live model believes of students, and how their answers change that."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tutortrace.serving.model.features import estimates
from tutortrace.serving.model.features.history import History
from tutortrace.serving.model.live.kernels.items import ItemTables
from tutortrace.serving.model.live.kernels.replay import replay_students
from tutortrace.serving.model.live.kernels.students import BELIEF, Rows, Students, scope_keys, widen


class SortedRecords(NamedTuple):
    """A record for each scope that one student has met, sorted by the scope's key."""

    keys: np.ndarray
    values: np.ndarray

    @classmethod
    def empty(cls, record: np.dtype) -> "SortedRecords":
        return cls(np.zeros(0, np.uint64), np.zeros(0, record))

    @property
    def nbytes(self) -> int:
        return self.keys.nbytes + self.values.nbytes

    def has(self, keys: np.ndarray) -> np.ndarray:
        return self.keys.searchsorted(keys, "right") > self.keys.searchsorted(keys)

    def of(self, keys: np.ndarray) -> np.ndarray:
        """Returns the record for each key. One that the student has not met is all zeros."""
        records, present = np.zeros(len(keys), self.values.dtype), self.has(keys)
        records[present] = self.values.take(self.keys.searchsorted(keys[present]))
        return records


NO_BELIEFS = SortedRecords.empty(BELIEF)


def joined(beliefs: Sequence[SortedRecords]) -> Students:
    if len(beliefs) == 1:
        return Students(np.array([0, len(beliefs[0].keys)]), *beliefs[0])
    return Students(
        np.cumsum([0, *(len(student.keys) for student in beliefs)]),
        np.concatenate([student.keys for student in beliefs]),
        np.concatenate([student.values for student in beliefs], dtype=BELIEF),
    )


def rows_of(history: History, item_rows: np.ndarray) -> Rows:
    """Numbers the students from 0. `item_rows` maps the history's items to the live model's."""
    return Rows(
        np.cumsum(np.diff(history.student, prepend=history.student[:1]) != 0, dtype=np.int32),
        item_rows[history.item],
        history.correct.astype(bool),
        history.credit.astype(np.float32),
        np.ascontiguousarray(history.timestamp),
        history.shown(),
        history.elapsed.astype(np.float32),
        history.rating.astype(np.float32),
    )


def groups_of(history: History) -> tuple[np.ndarray, np.ndarray]:
    """Returns the first row of each group, and one past its last."""
    starts = np.flatnonzero(history.cuts() == np.arange(len(history)))
    return starts, np.append(starts[1:], len(history))


def widened(tables: ItemTables, rows: Rows, before: Sequence[SortedRecords]) -> list[SortedRecords]:
    """Returns copies of the students' beliefs that have every scope of their answers."""
    edges = rows.student.searchsorted(np.arange(len(before) + 1)).tolist()
    return [
        SortedRecords(*widen(*beliefs, scope_keys(tables, rows.item[start:end])))
        for beliefs, start, end in zip(before, edges, edges[1:], strict=False)
    ]


def complete_estimates(
    tables: ItemTables,
    history: History,
    item_rows: np.ndarray,
    shared: np.ndarray,
    before: Sequence[SortedRecords],
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """Returns whole estimates, given their `shared` part and the students' beliefs beforehand."""
    rows = rows_of(history, item_rows)
    students = joined(widened(tables, rows, before))
    completed = np.zeros((len(history), estimates.WIDTH), np.int16)
    completed[:, : estimates.SHARED_WIDTH] = shared[:, : estimates.SHARED_WIDTH]
    replay_students(tables, students, rows, groups_of(history), completed, weights)
    return completed
