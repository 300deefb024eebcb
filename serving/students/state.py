"""All that predictions and tutoring know of one student, as one value that never changes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tutortrace.schemas.stored import StoredAnswer
from tutortrace.serving.features.history import visible
from tutortrace.serving.features.recent import Window, WindowSettings, to_records
from tutortrace.serving.live.beliefs import NO_BELIEFS, ScopeTable
from tutortrace.serving.live.kernels.levels import LEVEL, advance_levels
from tutortrace.serving.live.kernels.replay import advance_beliefs
from tutortrace.serving.live.model import LiveModel

# Raise it with any change to what `to_bytes` holds, or to how answers advance that. Snapshots of
# another version are passed over.
VERSION = 1
ANSWER_BYTES = 500


class StudentState(NamedTuple):
    beliefs: ScopeTable = NO_BELIEFS
    levels: ScopeTable = ScopeTable.empty(LEVEL)
    window: Window = Window()
    # The trailing answers of a group that may still go on, and the state before them.
    open_group: Sequence[StoredAnswer] = ()
    before_group: "StudentState | None" = None

    @property
    def answers(self) -> int:
        return self.window.answers

    @property
    def nbytes(self) -> int:
        own = 1500 + self.beliefs.nbytes + self.levels.nbytes + self.window.nbytes
        if self.before_group is None:
            return own
        return own + self.before_group.nbytes + ANSWER_BYTES * len(self.open_group)

    def without_group(self, group_id: str | None) -> tuple["StudentState", Sequence[StoredAnswer]]:
        """Returns what a prediction within this group may know, and the answers that it may not."""
        if self.before_group is not None and self.open_group[0].group_id == group_id:
            return self.before_group, self.open_group
        return self, ()

    def to_bytes(self) -> bytes:
        """The window is left out, since it is quick to read from the answers."""
        counts = np.array([len(self.beliefs.keys), len(self.levels.keys)], "<i8")
        return b"".join(array.tobytes() for array in (counts, *self.beliefs, *self.levels))

    @classmethod
    def from_bytes(cls, data: bytes, window: Window) -> "StudentState":
        offset, tables = 16, []
        for count, blank in zip(np.frombuffer(data, "<i8", 2), cls()[:2], strict=True):
            keys = np.frombuffer(data, np.uint64, count, offset)
            values = np.frombuffer(data, blank.values.dtype, count, offset + keys.nbytes)
            tables.append(ScopeTable(keys.copy(), values.copy()))  # kernels take no read-only array
            offset += tables[-1].nbytes
        return cls(tables[0], tables[1], window)


def advance(
    state: StudentState, answers: Sequence[StoredAnswer], model: LiveModel, window: WindowSettings
) -> StudentState:
    """Returns the state after further answers, each with the estimate that it was given."""

    def after(before: StudentState, groups: Sequence[StoredAnswer]) -> StudentState:
        records = to_records(groups, model.rows.add([answer.item_id for answer in groups]).tolist())
        with model.tables() as tables:
            beliefs = advance_beliefs(tables, *before.beliefs, records)
            levels = advance_levels(tables, *before.levels, records, before.answers)
        longer = before.window.extended(records, window)
        return StudentState(ScopeTable(*beliefs), ScopeTable(*levels), longer)

    if not answers:
        return state
    state, begun = state.without_group(answers[0].group_id)
    answers = [*begun, *answers]
    closed = visible(answers, answers[-1].group_id)
    state = after(state, answers[:closed]) if closed else StudentState(*state[:3])
    if open_group := answers[closed:]:
        return after(state, open_group)._replace(open_group=open_group, before_group=state)
    return state


def estimate(
    state: StudentState, rows: np.ndarray, model: LiveModel, at: float, group_id: str | None = None
) -> tuple[np.ndarray, StudentState]:
    """Returns the live model's estimate for each item, and the state that they drew on."""
    state, hidden = state.without_group(group_id)
    if not hidden:
        return model.predict(state.beliefs, rows, at), state
    records = to_records(hidden, model.rows.find(answer.item_id for answer in hidden).tolist())
    return model.predict(state.beliefs, rows, at, records), state
