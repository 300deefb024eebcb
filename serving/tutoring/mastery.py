"""Mastery of a skill: the mean predicted probability over the items that stand for it."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tutortrace.schemas.stored import StoredAnswer
from tutortrace.serving.catalogue import Catalogue
from tutortrace.serving.features import estimates
from tutortrace.serving.features.estimates import EASINESS, LOGIT, SCALE
from tutortrace.serving.inference.predictor import Predictor
from tutortrace.serving.students.state import StudentState
from tutortrace.serving.tutoring.population import item_estimates
from tutortrace.serving.tutoring.status import (
    REPRESENTATIVES,
    UNSEEN,
    StatusPolicy,
    levels_in,
    representatives,
    skill_easiness,
)
from tutortrace.serving.tutoring.uncertainty import LevelVariance

Z_90 = 1.645
MAX_SCORED = 16_000  # items in all; a catalogue of many skills has 8, 4 or 2 for each


class MasteryScorer:
    """Holds what does not depend on the student, so that a class shares it."""

    def __init__(
        self, predictor: Predictor, catalogue: Catalogue, skills: Iterable[str] | None
    ) -> None:
        """The skills are sorted, and those without an active item are left out."""
        self.skills = sorted(
            catalogue.skills if skills is None else catalogue.skills.keys() & skills
        )
        count = REPRESENTATIVES
        while count > 2 and count * len(catalogue.skills) > MAX_SCORED:
            count //= 2
        self._predictor, self._catalogue = predictor, catalogue
        self.layout = layout = representatives(catalogue, self.skills, count)
        self._rows, self._places = np.unique(layout.rows, return_inverse=True)
        variance = item_estimates(predictor.live, self._rows).variance[self._places]
        self._item_variance = layout.means(variance) / layout.counts
        self.level_variance = LevelVariance(predictor.live, layout)
        self._easiness: dict[str, float] = {}  # of the skills that someone has practised

    def probabilities(self, state: StudentState, at: int) -> np.ndarray:
        """Returns one for each item of each skill."""
        return self._predictor.predict(state, self._rows, at=at).astype(np.float64)[self._places]

    def score(self, state: StudentState, policy: StatusPolicy) -> list[dict[str, Any]]:
        """Returns the fields of a `SkillMastery` for each skill, by name."""
        if not self.skills:
            return []
        layout, probability = self.layout, self.probabilities(state, policy.at)
        variance = self.level_variance(state, policy.at)
        odds = np.repeat(np.exp(Z_90 * np.sqrt(variance + self._item_variance)), layout.counts)
        ends = _shifted(probability, 1 / odds), _shifted(probability, odds)
        means = layout.means(np.stack([probability, *ends])).T.tolist()
        levels, found = levels_in(state, self.skills), []
        if unknown := levels.keys() - self._easiness.keys():
            self._easiness |= skill_easiness(self._predictor.live, self._catalogue, unknown)
        for skill, (mean, low, high) in zip(self.skills, means, strict=True):
            own = levels.get(skill)
            status = policy.status(own, self._easiness[skill]) if own else UNSEEN
            found.append(
                {
                    "skill": skill,
                    "mastery": mean,
                    "attempts": own.attempts if own else 0,
                    "last_practice": (own and own.last_time) or None,
                    "low": low,
                    "high": high,
                    "status": status.status,
                    "review_at": status.review_at,
                }
            )
        return found


def history(
    answers: Sequence[StoredAnswer], probabilities: np.ndarray, variance: float
) -> list[float]:
    """Returns mastery after each of the latest answers in a skill, given its items' chances now.

    Each point is what the live model expected of that answer, moved by its surprise. The last
    point is then made to agree with the model that serves.
    """
    stored = estimates.unpack([answer.estimate for answer in answers])
    surprise = [answer.correct for answer in answers] - estimates.probability(stored)
    level = stored[:, LOGIT] / SCALE - stored[:, EASINESS] / SCALE + variance * surprise
    return _shifted(probabilities, np.exp(level - level[-1])[:, None]).mean(axis=1).tolist()


def _shifted(probability: np.ndarray, odds_ratio: np.ndarray) -> np.ndarray:
    scaled = probability * odds_ratio
    return scaled / (scaled + 1 - probability)
