"""What the live model believes of students, and how their answers change that."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from tutortrace.schemas.stored import StoredAnswer
from tutortrace.serving.features import estimates
from tutortrace.serving.features.history import History, shown_alone
from tutortrace.serving.live import kernels
from tutortrace.serving.live.kernels import ItemTables, Rows, Students

NO_WEIGHTS, NO_COVARIANCE = np.zeros(0), np.zeros((0, 0))


@dataclass(frozen=True)
class Beliefs:
    """One student's ability and practice in each scope that they have met, sorted by its key."""

    keys: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    values: np.ndarray = field(default_factory=lambda: np.zeros(0, kernels.BELIEF))

    @property
    def nbytes(self) -> int:
        return self.keys.nbytes + self.values.nbytes

    @classmethod
    def from_bytes(cls, data: bytes) -> "Beliefs":
        count = len(data) // (8 + kernels.BELIEF.itemsize)
        buffer = bytearray(data)  # the kernels are compiled for arrays that can be written to
        keys = np.frombuffer(buffer, np.uint64, count)
        return cls(keys, np.frombuffer(buffer, kernels.BELIEF, count, keys.nbytes))

    def to_bytes(self) -> bytes:
        """Snapshots hold this, so a migration must delete them if `BELIEF` or its use changes."""
        return self.keys.tobytes() + self.values.tobytes()

    def of(self, keys: Sequence[int] | np.ndarray) -> np.ndarray:
        """Returns the belief for each key. One that the student has not met is all zeros."""
        wanted, found = np.array(keys, np.uint64), np.zeros(len(keys), kernels.BELIEF)
        if len(self.keys):
            positions = self.keys.searchsorted(wanted).clip(max=len(self.keys) - 1)
            held = self.keys[positions] == wanted
            found[held] = self.values[positions[held]]
        return found

    def widened(self, keys: np.ndarray) -> "Beliefs":
        """Returns a copy that has these keys too."""
        return Beliefs(*kernels.widen(self.keys, self.values, keys))

    def as_students(self) -> Students:
        return Students(np.array([0, len(self.keys)]), self.keys, self.values)


def joined(beliefs: Sequence[Beliefs]) -> Students:
    if len(beliefs) == 1:
        return beliefs[0].as_students()
    return Students(
        np.cumsum([0, *(len(own.keys) for own in beliefs)]),
        np.concatenate([own.keys for own in beliefs]),
        np.concatenate([own.values for own in beliefs], dtype=kernels.BELIEF),
    )


def rows_of(history: History, item_rows: np.ndarray) -> Rows:
    """Numbers the students from 0. `item_rows` maps the history's items to the live model's."""
    return Rows(
        np.cumsum(np.diff(history.student, prepend=history.student[:1]) != 0, dtype=np.int32),
        item_rows[history.item],
        history.correct.astype(bool),
        np.ascontiguousarray(history.timestamp),
        history.shown(),
    )


def groups_of(history: History) -> tuple[np.ndarray, np.ndarray]:
    """Returns the first row of each group, and one past its last."""
    starts = np.flatnonzero(history.cuts() == np.arange(len(history)))
    return starts, np.append(starts[1:], len(history))


def with_room(tables: ItemTables, rows: Rows, before: Sequence[Beliefs]) -> list[Beliefs]:
    """Returns copies of the students' beliefs that have every scope of their answers."""
    edges = rows.student.searchsorted(np.arange(len(before) + 1)).tolist()
    return [
        beliefs.widened(kernels.scope_keys(tables, rows.item[start:end]))
        for beliefs, start, end in zip(before, edges, edges[1:], strict=False)
    ]


def follow(
    tables: ItemTables,
    history: History,
    item_rows: np.ndarray,
    shared: np.ndarray,
    before: Sequence[Beliefs],
    weights: np.ndarray = NO_WEIGHTS,
) -> tuple[np.ndarray, Students]:
    """Takes each student through their answers, given the `shared` part of the estimates.

    Returns the whole estimates, and the beliefs afterwards. Nothing shared is changed.
    """
    rows = rows_of(history, item_rows)
    students = joined(with_room(tables, rows, before))
    found = np.zeros((len(history), estimates.WIDTH), np.int16)
    found[:, : estimates.SHARED_WIDTH] = shared[:, : estimates.SHARED_WIDTH]
    kernels.replay(tables, students, rows, *groups_of(history), found, weights, NO_COVARIANCE)
    return found, students


def follow_one(tables: ItemTables, answer: StoredAnswer, item_row: int, before: Beliefs) -> Beliefs:
    """Does as `follow` for a lone answer, which every turn brings, in one call."""
    timestamp = np.nan if answer.timestamp is None else float(answer.timestamp)
    outcome = item_row, bool(answer.correct), timestamp, shown_alone(answer)
    (estimate,) = estimates.unpack([answer.estimate])
    return Beliefs(*kernels.follow_one(tables, before.keys, before.values, *outcome, estimate))
