"""Running summaries of practice and surprise, per scope: overall, item, topic and skill.

Every column follows `state = decay * state + value`. So one scan gives the state after each answer,
and a state kept from earlier answers can stand in for them.
"""

from dataclasses import dataclass, field

import numpy as np

from tutortrace.serving.features.history import History, Questions, run_starts
from tutortrace.serving.features.items import NO_KEY, trim

TRIES, WINS, MARGIN, VARIANCE, RECENT, LAST, FAST, MEDIUM, SLOW, LAST_TIME, LAST_ROW = range(11)
DECAY = np.array([1, 1, 1, 1, 0.75, 0, 0.6, 0.9, 0.98, 0, 0])
SCOPES = 4
PRACTICE_WIDTH = 8 * SCOPES
SURPRISE_WIDTH = 4 * SCOPES
LOG_TRIES_AND_WINS = [1, 2]  # among a scope's columns of the practice input
_STUDENT_STRIDE = np.uint64(0x9E3779B97F4A7C15)  # odd, so that students' keys stay apart


@dataclass(frozen=True)
class Summary:
    """One student's state after their first `count` answers."""

    count: int = 0
    keys: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))  # sorted
    states: np.ndarray = field(default_factory=lambda: np.zeros((0, len(DECAY))))

    def advanced(self, history: History, table: np.ndarray) -> "Summary":
        """The state after these further answers."""
        keys, _, states = _scan(history, table, self, np.arange(len(self.keys)))
        last = np.append(keys[1:] != keys[:-1], True)[: len(keys)]
        return Summary(self.count + len(history), keys[last], states[last])


def summarise(
    history: History, table: np.ndarray, past: Summary, questions: Questions
) -> tuple[np.ndarray, np.ndarray]:
    """The practice and the surprise input of each question, as things stood at its cut."""
    wanted, held = _keys(questions.student, questions.item, table)  # (questions, keys)
    question = np.nonzero(held)[0]
    cuts = questions.cut[question]
    state = _states_at(history, table, past, wanted[held], cuts)  # (held keys, columns)

    seen = state[:, TRIES] > 0
    waited = questions.shown[question] - state[:, LAST_TIME]
    waited = np.where(state[:, LAST_TIME] > 0, np.fmax(waited, 0), 0)
    between = np.where(seen, past.count + cuts - state[:, LAST_ROW], 0)
    rates = [FAST, MEDIUM, SLOW]
    values = np.zeros((*held.shape, (PRACTICE_WIDTH + SURPRISE_WIDTH) // SCOPES), np.float32)
    values[held] = np.column_stack(  # each scaled to a spread near 1
        [
            seen,
            np.log1p(state[:, TRIES]) / 2,
            np.log1p(state[:, WINS]) / 2,
            np.log1p(state[:, TRIES] - state[:, WINS]) / 2,
            state[:, RECENT] * (1 - DECAY[RECENT]),
            state[:, LAST],
            np.log1p(waited / 1000) / 6,
            np.log1p(between) / 3,
            state[:, rates] * np.sqrt(1 - DECAY[rates] ** 2) * 1.5,
            state[:, MARGIN] / (1 + state[:, VARIANCE]),  # one Newton step toward an ability
        ]
    )
    skills = values[:, 3:].sum(axis=1) / np.maximum(held[:, 3:].sum(axis=1), 1)[:, None]
    scopes = np.concatenate([values[:, :3], skills[:, None]], axis=1, dtype=np.float32)
    practice, surprise = np.split(scopes, [PRACTICE_WIDTH // SCOPES], axis=2)
    return practice.reshape(-1, PRACTICE_WIDTH), surprise.reshape(-1, SURPRISE_WIDTH)


def _keys(
    student: np.ndarray, item: np.ndarray, table: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's scope keys, made particular to its student, and which of them it has."""
    keys = trim(table["keys"], least=SCOPES)[item]
    return keys + (student.astype(np.uint64) * _STUDENT_STRIDE)[:, None], keys != NO_KEY


def _states_at(
    history: History, table: np.ndarray, past: Summary, wanted: np.ndarray, cuts: np.ndarray
) -> np.ndarray:
    """The state of each wanted key after the rows before its cut. Zero if it has none."""
    # Only wanted keys leave the past, so a long past costs no more than a short one.
    carried = np.unique(np.searchsorted(past.keys, wanted)) if past.count else cuts[:0]
    keys, rows, states = _scan(history, table, past, carried[carried < len(past.keys)])
    if not len(keys):
        return np.zeros((len(wanted), len(DECAY)))
    stride = len(history) + 2
    order = run_starts(keys[1:] == keys[:-1]) * stride + rows + 1  # ascending
    found = np.searchsorted(order, np.searchsorted(keys, wanted) * stride + cuts + 1) - 1
    return states[found] * ((found >= 0) & (keys[found] == wanted))[:, None]


def _scan(
    history: History, table: np.ndarray, past: Summary, carried: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Key, row and the state after it, by key and then row. A carried state has row -1."""
    mean = table["mean"][history.item].astype(np.float64)
    sign, surprise = 2 * history.correct - 1, history.correct - mean
    values = np.empty((len(history), len(DECAY)))
    values[:, TRIES] = 1
    values[:, WINS] = history.correct
    values[:, VARIANCE] = mean * (1 - mean)
    values[:, [RECENT, LAST]] = sign[:, None]
    values[:, [MARGIN, FAST, MEDIUM, SLOW]] = surprise[:, None]
    values[:, LAST_TIME] = np.nan_to_num(history.timestamp)
    values[:, LAST_ROW] = past.count + np.arange(len(history))

    keys, held = _keys(history.student, history.item, table)
    rows = np.nonzero(held)[0]
    keys = np.concatenate([past.keys[carried], keys[held]])
    order = np.argsort(keys, kind="stable")
    keys, states = keys[order], np.concatenate([past.states[carried], values[rows]])[order]
    rows = np.concatenate([np.full(len(carried), -1), rows])[order]

    # After the pass with reach r, each state holds the last 2r values of its key.
    depth = np.arange(len(keys)) - run_starts(keys[1:] == keys[:-1])[: len(keys)]
    deep, reach = np.flatnonzero(depth), 1
    while len(deep):
        states[deep] += DECAY**reach * states[deep - reach]
        reach *= 2
        deep = deep[depth[deep] >= reach]
    return keys, rows, states
