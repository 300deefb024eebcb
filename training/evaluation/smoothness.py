"""Checks that time alone moves a model's predictions smoothly."""

from dataclasses import replace

import numpy as np

from tutortrace.schemas.manifest import MAX_JUMP, Jump
from tutortrace.serving.files.logs.cohort import Cohort
from tutortrace.serving.model.features.history import History
from tutortrace.serving.model.inference.network import Catalogue, OnnxNetwork
from tutortrace.serving.model.live.prior import LivePrior
from tutortrace.serving.service.evaluation.scoring import replay

STUDENTS, ITEMS = 16, 10
# In seconds. They include both sides of a minute, half an hour and a day, where jumps are likely.
FIRST_LAGS = [0, 1, 2, 59, 60, 1799, 1800, 1801, 86_399, 86_400, *4 ** np.arange(1, 13)]


def largest_jump(
    network: OnnxNetwork, prior: LivePrior, cohort: Cohort, catalogue: Catalogue
) -> Jump | None:
    """Lets a few students pause after their first answers. Returns None without timestamps.

    Any span of lags over which a prediction moves by more than `MAX_JUMP` is halved, until none is
    left or one is a single second.
    """
    histories = _first_answers(cohort, network.window // 2)
    if not histories:
        return None
    live = replay(prior, cohort, catalogue, frozen=True)
    table = network.table(cohort.log.item_ids, catalogue)

    def mean_predictions(lags: np.ndarray) -> np.ndarray:
        """Returns (lags, students)."""
        paused = History.joined([_asked_again(own, lag) for lag in lags for own in histories])
        asked = paused.position < 0
        probability = network.score(live.estimated(paused), table, asked)[asked]
        return probability.reshape(len(lags), len(histories), ITEMS).mean(axis=2)

    means: dict[int, np.ndarray] = {}
    new_lags = np.array(FIRST_LAGS)
    while True:
        means |= zip(new_lags.tolist(), mean_predictions(new_lags), strict=True)
        lags = np.array(sorted(means))
        spans = np.diff(lags)
        changes = np.abs(np.diff([means[lag] for lag in lags], axis=0)).max(axis=1)
        worst = np.where(spans == 1, changes, -1).argmax()
        new_lags = (lags[:-1] + spans // 2)[changes > MAX_JUMP]
        if changes[worst] > MAX_JUMP or not len(new_lags):
            return Jump(size=changes[worst], lag_seconds=lags[worst + 1])


def _first_answers(cohort: Cohort, count: int) -> list[History]:
    """Returns the first timed answers of each of a few students."""
    found: list[History] = []
    for history in cohort.histories():
        timed = history[~np.isnan(history.timestamp)]
        for student in np.unique(timed.student)[: STUDENTS - len(found)]:
            found.append(timed[np.flatnonzero(timed.student == student)[:count]])
        if len(found) == STUDENTS:
            break
    return found


def _asked_again(history: History, lag_seconds: int) -> History:
    """Appends the latest items once more, as one group after a pause. Their position is -1."""
    latest = np.resize(np.arange(len(history))[::-1], ITEMS)
    moment = np.full(ITEMS, history.timestamp[-1] + 1000 * lag_seconds)
    group = np.full(ITEMS, history.group.max() + 2)
    asked = replace(
        history[latest], timestamp=moment, shown_at=moment, group=group, position=np.full(ITEMS, -1)
    )
    both = History.joined([history, asked])
    return replace(both, student=np.zeros(len(both), np.int64))
