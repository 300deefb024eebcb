"""Mastery of a skill: the mean predicted probability over the items that stand for it."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tutortrace.schemas.stored import StoredAnswer
from tutortrace.serving.features import estimates
from tutortrace.serving.features.estimates import EASINESS, LOGIT, SCALE
from tutortrace.serving.features.student_cache import Student
from tutortrace.serving.inference.predictor import Predictor
from tutortrace.serving.tutoring.catalogue_index import CatalogueIndex
from tutortrace.serving.tutoring.population import Population
from tutortrace.serving.tutoring.status import UNSEEN, Judge, skill_easiness
from tutortrace.serving.tutoring.tracks import Tracks
from tutortrace.serving.tutoring.uncertainty import LevelVariance

Z_90 = 1.645


class MasteryScorer:
    """Holds what does not depend on the student, so that a class shares it."""

    def __init__(
        self, predictor: Predictor, index: CatalogueIndex, skills: Iterable[str] | None
    ) -> None:
        self._predictor, self._layout = predictor, index.representatives(skills)
        self.skills = self._layout.skills
        rows, self._places = np.unique(self._layout.rows, return_inverse=True)
        self._item_ids = index.ids(rows)
        self._index, self._population = index, Population(predictor.live)
        variance = self._population.items(self._item_ids).variance[self._places]
        self._item_variance = self._layout.means(variance) / self._layout.counts
        self.level_variance = LevelVariance(
            predictor.live, self._layout, index.ids(self._layout.rows)
        )
        self._easiness: dict[str, float] = {}  # of the skills that someone has practised

    def probabilities(self, student: Student, at: int) -> np.ndarray:
        """Returns one for each item of each skill."""
        found = self._predictor.predict(student, self._item_ids, at=at)[0]
        return found.astype(np.float64)[self._places]

    def __call__(self, student: Student, tracks: Tracks, judge: Judge) -> list[dict[str, Any]]:
        """Returns the fields of a `SkillMastery` for each skill, by name."""
        if not self.skills:
            return []
        layout, probability = self._layout, self.probabilities(student, judge.at)
        own = [tracks.skills.get(skill) for skill in self.skills]
        variance = self.level_variance(student, judge.at)
        odds = np.repeat(np.exp(Z_90 * np.sqrt(variance + self._item_variance)), layout.counts)
        ends = _shifted(probability, 1 / odds), _shifted(probability, odds)
        means, lows, highs = layout.means(np.stack([probability, *ends])).tolist()
        practised = {skill: t for skill, t in zip(self.skills, own, strict=True) if t}
        if unknown := practised.keys() - self._easiness.keys():
            self._easiness |= skill_easiness(self._population, self._index, unknown)
        judged = {skill: judge(track, self._easiness[skill]) for skill, track in practised.items()}
        standings = [judged.get(skill, UNSEEN) for skill in self.skills]
        return [
            {
                "skill": skill,
                "mastery": mean,
                "attempts": track.attempts if track else 0,
                "last_practice": track.last_time if track else None,
                "low": low,
                "high": high,
                "status": standing.status,
                "review_at": standing.review_at,
            }
            for skill, track, mean, low, high, standing in zip(
                self.skills, own, means, lows, highs, standings, strict=True
            )
        ]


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
