"""A student's score on a set of items, and what to practise for it.

The live model plays the items out many times, and learns from each answer that it draws. A lucky
start then lifts the rest of a run as far as it does for the store's real students, so the runs
differ by doubt about the student as well as by luck.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from tutortrace.schemas.records import Answer, SkillId
from tutortrace.schemas.stored import StoredAnswer
from tutortrace.schemas.tutoring import Practice
from tutortrace.serving.model.catalogue import UNKNOWN, Catalogue
from tutortrace.serving.model.features import estimates
from tutortrace.serving.model.features.history import numbered
from tutortrace.serving.model.features.recent import Window
from tutortrace.serving.model.inference.predictor import Predictor, Query
from tutortrace.serving.model.live.beliefs import SortedRecords
from tutortrace.serving.model.live.kernels.items import ITEM_VARIANCE
from tutortrace.serving.model.students.state import (
    BELIEFS_ONLY,
    USUAL_WINDOW,
    StudentState,
    advance,
    estimate,
)
from tutortrace.serving.tutoring.mastery import representatives
from tutortrace.serving.tutoring.population import item_estimates

RUNS = 256
LEFT_OUT = RUNS // 10  # the most runs that lie outside the interval
PRACTICE_ANSWERS = 5  # right ones, for a skill's `gain`
PRACTISE = 5  # the most skills that are named
LEAST_GAIN = 0.001
ROUNDING = 1e-9  # so that 12 of 20 reaches a pass mark of 0.6


class Forecast(NamedTuple):
    expected: float
    low: float
    high: float
    p_pass: float
    chances: np.ndarray  # of each different item


class Forecaster:
    """Forecasts one set of items. It holds nothing of a student, so one serves a whole class.

    An item that is listed again has the same chance, and luck of its own.
    """

    def __init__(self, predictor: Predictor, catalogue: Catalogue, item_ids: Sequence[str]) -> None:
        numbers = numbered(item_ids)
        self._predictor, self._rows = predictor, catalogue.rows.find(numbers)
        self._listed = np.array([numbers[item_id] for item_id in item_ids])
        self._weights = np.bincount(self._listed) / len(item_ids)
        self._skill_shares = _skill_shares(catalogue, self._rows)
        self._practice = {
            skill: catalogue.ids(
                np.resize(representatives(catalogue, [skill]).rows, PRACTICE_ANSWERS)
            )
            for skill in self._skill_shares
        }
        # No real id has a NUL, so an id that is hidden from the key stays unknown.
        names = [f"\0{i}" if r == UNKNOWN else i for i, r in zip(numbers, self._rows, strict=True)]
        # With a model of their own, the runs hold up no other request and see no change.
        self._model = predictor.live.private_copy([*names, *chain(*self._practice.values())])
        self._own_rows = self._model.rows.find(names)
        # The draws are the same in every request, and each item's are spread evenly over 0 to 1.
        ranks = np.random.default_rng(0).random((len(item_ids), RUNS)).argsort()
        self._draws = (ranks.T + 0.5) / RUNS
        self._easiness_errors = self._draw_easiness_errors()

    def forecast(
        self, state: StudentState, at: int, pass_mark: float, grouped: bool | None = None
    ) -> Forecast:
        usually_grouped, partial_share = self._habits(state)
        grouped_share = usually_grouped if grouped is None else float(grouped)
        runs = _sigmoid(self._logits(state, at, grouped_share, partial_share))
        credits = _drawn_credits(self._draws, runs[:, self._listed], partial_share)
        scores, chances = np.sort(credits.mean(axis=1)), runs.mean(axis=0)
        low, high = _narrowest_interval(scores)
        expected, passes = float(chances @ self._weights), np.sum(scores >= pass_mark - ROUNDING)
        return Forecast(
            expected=expected,
            low=min(low, expected),
            high=max(high, expected),
            # So few runs cannot show that a thing is certain.
            p_pass=float(passes + 0.5) / (RUNS + 1) if pass_mark else 1.0,
            chances=chances,
        )

    def practice(
        self, state: StudentState, chances: np.ndarray, now: int, at: int
    ) -> list[Practice]:
        """Tries the skills in which most marks would be lost, and returns the best first."""
        model, rows, shares, gains = self._model, self._own_rows, self._skill_shares, {}
        lost = {skill: (self._weights * (1 - chances)) @ shares[skill] for skill in shares}
        before = estimates.logit(model.predict(state.beliefs, rows, at))
        for skill in sorted(lost, key=lambda skill: (-lost[skill], skill))[:PRACTISE]:
            practised = self._after_practice(state, skill, now)
            after = estimates.logit(model.predict(practised, rows, at))
            rise = _sigmoid(_logit(chances) + after - before) - chances
            gains[skill] = float((self._weights * rise) @ (shares[skill] > 0))
        return [
            Practice(skill=skill.name, course=skill.course or None, gain=gain)
            for skill, gain in sorted(gains.items(), key=lambda entry: -entry[1])
            if gain >= LEAST_GAIN
        ]

    def _draw_easiness_errors(self) -> np.ndarray:
        """Returns (runs, items). A new item's easiness comes from its skills and all items.

        The error of that is common to many, and so does not average out as luck does.
        """
        rows = np.append(self._own_rows, np.int32(UNKNOWN))
        *common, overall = (item_estimates(self._model, rows).variance - ITEM_VARIANCE).clip(0)
        of_all = np.minimum(common, overall)
        shares = np.reshape([*self._skill_shares.values()], (-1, len(common)))
        loadings = np.sqrt(np.vstack([of_all, shares * (common - of_all)]))
        errors = np.random.default_rng(1).standard_normal((len(loadings), RUNS // 2)).T @ loadings
        return np.vstack([errors, -errors])

    def _habits(self, state: StudentState) -> tuple[float, float]:
        """Returns how far the student's latest answers came in groups, and had partial credit."""
        courses = sorted(set(self._model.column("course_key", self._own_rows).tolist()))
        records = np.concatenate(
            [state.windows.get(course, Window()).records[-USUAL_WINDOW:] for course in courses]
        )
        if not len(records):
            return 0.0, 0.0
        starts, credit = records["starts_group"] > 0, records["credit"]
        is_alone = starts & np.append(starts[1:], True)
        # A credit between 0 and 1 lacks this much of the variance of a right-or-wrong answer.
        lacking = (credit * (1 - credit)).sum()
        variance = np.square(credit - estimates.probability(records["estimate"])).sum()
        # One more answer of even odds keeps a short history from deciding the share.
        return 1 - is_alone.mean(), lacking / (lacking + variance + 0.25)

    def _logits(
        self, state: StudentState, at: int, grouped_share: float, partial_share: float
    ) -> np.ndarray:
        """Returns (runs, items)."""
        draws = self._draws[:, np.unique(self._listed, return_index=True)[1]]
        logits = self._model.simulate(state.beliefs, self._own_rows, at, draws, partial_share)
        served = _logit(self._predictor.predict(state, self._rows, at=at))
        # A network corrects the next answer's chance, which says ever less of those after it.
        correction = served - _logit(self._predictor.predict_live(Query(state, self._rows, at)))
        one_by_one = correction / np.sqrt(1 + np.arange(len(served)))
        # A group gives no feedback, so its items keep the chances that they have at its start.
        as_group = served - _logit(_sigmoid(logits).mean(axis=0))
        shifts = (1 - grouped_share) * one_by_one + grouped_share * as_group
        return np.asarray(logits + shifts + self._easiness_errors)

    def _after_practice(self, state: StudentState, skill: SkillId, now: int) -> SortedRecords:
        """Returns the beliefs then, as if the practice had used none of the items to be asked."""
        item_ids, state = self._practice[skill], StudentState(state.beliefs)
        estimated, _ = estimate(state, self._model.rows.find(item_ids), self._model, now)
        answers = [
            StoredAnswer.of(Answer(item_id, True, timestamp=now, group_id="practice"), packed)
            for item_id, packed in zip(item_ids, estimates.pack(estimated), strict=True)
        ]
        beliefs = advance(state, answers, self._model, BELIEFS_ONLY).beliefs
        is_asked = np.isin(beliefs.keys, self._model.column("key", self._own_rows))
        beliefs.values[is_asked] = state.beliefs.of(beliefs.keys[is_asked])
        return beliefs


def _narrowest_interval(scores: np.ndarray) -> tuple[float, float]:
    """Scores come in steps, so two tails of at most 5% would leave well over 90% between them."""
    lows, highs = scores[: LEFT_OUT + 1], scores[-LEFT_OUT - 1 :]
    off_centre = np.abs(np.arange(LEFT_OUT + 1) - LEFT_OUT / 2)
    best = np.argmin(highs - lows + ROUNDING * off_centre)
    return float(lows[best]), float(highs[best])


def _skill_shares(catalogue: Catalogue, rows: np.ndarray) -> dict[SkillId, np.ndarray]:
    """Returns each skill's share of each of the items."""
    shares = defaultdict[SkillId, np.ndarray](lambda: np.zeros(len(rows)))
    for place, item in enumerate(map(catalogue.item, rows.tolist())):
        for skill in (skills := item.skill_ids if item else []):
            shares[skill][place] = 1 / len(skills)
    return dict(shares)


def _drawn_credits(draws: np.ndarray, chances: np.ndarray, partial_share: float) -> np.ndarray:
    """Does as the kernel `drawn_credit`, for arrays."""
    right = (1 - partial_share) * chances
    return np.where(draws < right, 1.0, chances * (draws < right + partial_share))


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits))


def _logit(chances: np.ndarray) -> np.ndarray:
    chances = chances.astype(np.float64).clip(1e-6, 1 - 1e-6)
    return np.log(chances / (1 - chances))
