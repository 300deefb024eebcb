"""Running summaries of practice and surprise, per scope: overall, item, topic and skill.

Every column follows `state = decay * state + value`. So one scan gives the state after each answer,
and a state kept from earlier answers can stand in for them.
"""

from dataclasses import dataclass, field

import numpy as np

from tutortrace.schemas.inputs import Input
from tutortrace.serving.model.features.history import History, Queries, or_zero, run_starts
from tutortrace.serving.model.features.items import NO_KEY, trim

TRIES, WINS, MARGIN, VARIANCE, RECENT, LAST, FAST, MEDIUM, SLOW, LAST_TIME, LAST_ROW = range(11)
DECAY = np.array([1, 1, 1, 1, 0.75, 0, 0.6, 0.9, 0.98, 0, 0])
SCOPES = 4
PRACTICE_WIDTH, SURPRISE_WIDTH = Input.PRACTICE.spec.width, Input.SURPRISE.spec.width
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
    history: History, table: np.ndarray, past: Summary, queries: Queries
) -> tuple[np.ndarray, np.ndarray]:
    """The practice and the surprise input of each question, as things stood at its cut."""
    wanted, held = _keys(queries.student, queries.item, table)  # (questions, keys)
    question = np.nonzero(held)[0]
    cuts = queries.cut[question]
    state = _states_at(history, table, past, wanted[held], cuts)  # (held keys, columns)

    seen = state[:, TRIES] > 0
    waited = queries.shown[question] - state[:, LAST_TIME]
    waited = np.where(state[:, LAST_TIME] > 0, np.fmax(waited, 0), 0)
    between = np.where(seen, past.count + cuts - state[:, LAST_ROW], 0)
    rates = slice(FAST, SLOW + 1)
    columns = np.empty((len(state), (PRACTICE_WIDTH + SURPRISE_WIDTH) // SCOPES), np.float32)
    columns[:, 0] = seen  # each is scaled to a spread near 1
    columns[:, 1:3] = np.log1p(state[:, TRIES : WINS + 1]) / 2
    columns[:, 3] = np.log1p(state[:, TRIES] - state[:, WINS]) / 2
    columns[:, 4] = state[:, RECENT] * (1 - DECAY[RECENT])
    columns[:, 5] = state[:, LAST]
    columns[:, 6] = np.log1p(waited / 1000) / 6
    columns[:, 7] = np.log1p(between) / 3
    columns[:, 8:11] = state[:, rates] * np.sqrt(1 - DECAY[rates] ** 2) * 1.5
    columns[:, 11] = state[:, MARGIN] / (1 + state[:, VARIANCE])  # a Newton step toward an ability
    values = np.zeros((*held.shape, columns.shape[1]), np.float32)
    values[held] = columns
    skills = values[:, 3:].sum(axis=1) / np.maximum(held[:, 3:].sum(axis=1), 1)[:, None]
    values[:, 3], split = skills, PRACTICE_WIDTH // SCOPES
    practice, surprise = values[:, :SCOPES, :split], values[:, :SCOPES, split:]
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
    carried = np.flatnonzero(np.bincount(past.keys.searchsorted(wanted)))
    keys, rows, states = _scan(history, table, past, carried[carried < len(past.keys)])
    if not len(keys):
        return np.zeros((len(wanted), len(DECAY)))
    stride = len(history) + 2
    order = run_starts(keys[1:] == keys[:-1]) * stride + rows + 1  # ascending
    found = order.searchsorted(keys.searchsorted(wanted) * stride + cuts + 1) - 1
    return np.where(
        ((found >= 0) & (keys[found] == wanted))[:, None], states.take(found, axis=0), 0
    )


def _scan(
    history: History, table: np.ndarray, past: Summary, carried: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Key, row and the state after it, by key and then row. A carried state has row -1."""
    mean = table["mean"][history.item].astype(np.float64)
    sign, surprise = 2 * history.credit - 1, history.credit - mean
    values = np.empty((len(history), len(DECAY)))
    values[:, TRIES] = 1
    values[:, WINS] = history.credit
    values[:, VARIANCE] = mean * (1 - mean)
    values[:, RECENT : LAST + 1] = sign[:, None]
    values[:, MARGIN] = surprise
    values[:, FAST : SLOW + 1] = surprise[:, None]
    values[:, LAST_TIME] = or_zero(history.timestamp)
    values[:, LAST_ROW] = past.count + np.arange(len(history))

    keys, held = _keys(history.student, history.item, table)
    rows = np.nonzero(held)[0]
    keys = np.concatenate([past.keys[carried], keys[held]])
    order = np.argsort(keys, kind="stable")
    states = np.concatenate([past.states[carried], values.take(rows, axis=0)]).take(order, axis=0)
    keys, rows = keys[order], np.concatenate([np.full(len(carried), -1), rows])[order]

    # After the pass with reach r, each state holds the last 2r values of its key.
    depth = np.arange(len(keys)) - run_starts(keys[1:] == keys[:-1])[: len(keys)]
    deep, reach, decay = np.flatnonzero(depth), 1, DECAY
    while len(deep):
        states[deep] = states.take(deep, axis=0) + decay * states.take(deep - reach, axis=0)
        reach, decay = 2 * reach, decay * decay
        deep = deep[depth[deep] >= reach]
    return keys, rows, states
