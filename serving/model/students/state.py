"""All that predictions and tutoring know of one student, as one value that never changes.

Each key in it belongs to one course, and each course has its own window, so courses stay apart.
"""

import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tutortrace.schemas.stored import StoredAnswer
from tutortrace.serving.model.features.history import visible
from tutortrace.serving.model.features.recent import (
    ANSWER_RECORD,
    Window,
    to_records,
)
from tutortrace.serving.model.live.beliefs import NO_BELIEFS, SortedRecords
from tutortrace.serving.model.live.kernels.levels import (
    CARD,
    LEVEL,
    REPEAT,
    Thresholds,
    advance_cards,
    advance_levels,
)
from tutortrace.serving.model.live.kernels.replay import advance_beliefs
from tutortrace.serving.model.live.kernels.students import BELIEF
from tutortrace.serving.model.live.model import LiveModel
from tutortrace.serving.settings import Settings

# Raise it with any change to how answers advance a state.
VERSION = 2
_LAYOUT = zlib.crc32(repr([t.descr for t in (BELIEF, LEVEL, REPEAT, CARD, ANSWER_RECORD)]).encode())
ANSWER_BYTES = 600
USUAL_WINDOW = 102  # answers; any preset's network can resume from the checkpoints of any other


class StateSettings(NamedTuple):
    window_length: int  # the fewest answers to keep
    thresholds: Thresholds
    blank_window: Window = Window()

    @classmethod
    def of(cls, settings: Settings) -> "StateSettings":
        return cls(USUAL_WINDOW, Thresholds(settings.review_threshold, settings.retention))

    @property
    def checkpoint_version(self) -> int | None:
        """Checkpoints of another version are passed over. None means that none would do."""
        described = repr((VERSION, _LAYOUT, self.window_length, *self.thresholds))
        return zlib.crc32(described.encode()) >> 1 if self.blank_window.fits_checkpoint else None


BELIEFS_ONLY = StateSettings(0, Thresholds(0.5, 0.5))  # for estimating alone


class StudentState(NamedTuple):
    beliefs: SortedRecords = NO_BELIEFS
    levels: SortedRecords = SortedRecords.empty(LEVEL)
    repeats: SortedRecords = SortedRecords.empty(REPEAT)
    cards: SortedRecords = SortedRecords.empty(CARD)
    windows: Mapping[int, Window] = {}  # by the course's key
    answers: int = 0
    # The trailing answers of a group that may still go on, and the state before them.
    open_group: Sequence[StoredAnswer] = ()
    before_group: "StudentState | None" = None

    @property
    def tables(self) -> list[SortedRecords]:
        return [self.beliefs, self.levels, self.repeats, self.cards]

    @property
    def nbytes(self) -> int:
        size = 2500 + sum(table.nbytes for table in self.tables)
        size += sum(window.nbytes for window in self.windows.values())
        if self.before_group is None:
            return size
        return size + self.before_group.nbytes + ANSWER_BYTES * len(self.open_group)

    def without_group(self, group_id: str | None) -> tuple["StudentState", Sequence[StoredAnswer]]:
        """Returns what a prediction within this group may know, and the answers that it may not."""
        if self.before_group is not None and self.open_group[0].group_id == group_id:
            return self.before_group, self.open_group
        return self, ()

    def latest_items(self, count: int) -> np.ndarray:
        """Returns the rows of the items of up to `USUAL_WINDOW` latest answers, oldest first."""
        windows = [window.records for window in self.windows.values()] or [Window().records]
        items, numbers = (
            np.concatenate([records[name] for records in windows]) for name in ("item", "number")
        )
        latest = np.flatnonzero(numbers > self.answers - count)
        return items[latest[numbers[latest].argsort()]]


class Student(NamedTuple):
    """A state, and the key that says whether it is current.

    It holds while the student's revision is the same, and no item that they have answered has had
    new tags since the catalogue's revision. Answers that were appended since can be added to it.
    """

    id: int = 0
    revision: int = 0
    catalogue_revision: int = 0
    state: StudentState = StudentState()
    checkpointed: int = 0  # answers behind their checkpoint in the store, as far as is known


def advance(
    state: StudentState, answers: Sequence[StoredAnswer], model: LiveModel, settings: StateSettings
) -> StudentState:
    """Returns the state after further answers, each with the estimate that it was given."""
    if not answers:
        return state
    state, begun = state.without_group(answers[0].group_id)
    answers = [*begun, *answers]
    closed = visible(answers, answers[-1].group_id)
    state = state._replace(open_group=(), before_group=None)
    if closed:
        state = _after(state, answers[:closed], model, settings)
    if open_group := answers[closed:]:
        after = _after(state, open_group, model, settings)
        return after._replace(open_group=open_group, before_group=state)
    return state


def _after(
    state: StudentState, groups: Sequence[StoredAnswer], model: LiveModel, settings: StateSettings
) -> StudentState:
    records, thresholds = _records(state, groups, model), settings.thresholds
    with model.tables() as tables:
        beliefs = advance_beliefs(tables, *state.beliefs, records)
        advanced = advance_levels(tables, *state.levels, *state.repeats, records, thresholds)
        cards = advance_cards(tables, *state.cards, *beliefs, records, thresholds)
        courses = tables.items["course_key"][records["item"]]
    windows, met = dict(state.windows), set(courses.tolist())
    for course in met:
        of_course = records if len(met) == 1 else records[courses == course]
        window = windows.get(course, settings.blank_window)
        windows[course] = window.extended(of_course, settings.window_length)
    return StudentState(
        beliefs=SortedRecords(*beliefs),
        levels=SortedRecords(advanced.keys, advanced.levels),
        repeats=SortedRecords(advanced.repeat_keys, advanced.repeats),
        cards=SortedRecords(*cards),
        windows=windows,
        answers=state.answers + len(records),
    )


def _records(state: StudentState, groups: Sequence[StoredAnswer], model: LiveModel) -> np.ndarray:
    rows = model.rows.add([answer.item_id for answer in groups])
    return to_records(groups, rows.tolist(), state.answers)


def level_history(
    state: StudentState,
    groups: Sequence[StoredAnswer],
    skill_key: int,
    model: LiveModel,
    settings: StateSettings,
) -> np.ndarray:
    """Returns a skill's `LEVEL` after each further group that has an answer in it."""
    records = _records(state, groups, model)
    with model.tables() as tables:
        before = *state.levels, *state.repeats
        advanced = advance_levels(tables, *before, records, settings.thresholds)
    return advanced.trace[advanced.trace_keys == skill_key]


def estimate(
    state: StudentState, rows: np.ndarray, model: LiveModel, at: float, group_id: str | None = None
) -> tuple[np.ndarray, StudentState]:
    """Returns the live model's estimate for each item, and the state that they drew on."""
    state, hidden = state.without_group(group_id)
    if not hidden:
        return model.predict(state.beliefs, rows, at), state
    return model.predict(state.beliefs, rows, at, _records(state, hidden, model)), state
