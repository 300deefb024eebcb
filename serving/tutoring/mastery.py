"""Each skill's level and status, and its mastery: the mean chance on items that stand for it."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tutortrace.schemas.records import SkillId
from tutortrace.serving.model.catalogue import Catalogue, SkillItems
from tutortrace.serving.model.inference.predictor import Predictor
from tutortrace.serving.model.students.state import StudentState
from tutortrace.serving.tutoring.knowledge import Knowledge
from tutortrace.serving.tutoring.population import item_estimates
from tutortrace.serving.tutoring.status import UNSEEN, Need, StatusPolicy, levels_in
from tutortrace.serving.tutoring.uncertainty import AbilityVariance

Z_90 = 1.645
REPRESENTATIVES = 16  # items that stand for a skill
MAX_SCORED = 16_000  # items in all; a catalogue of many skills has 8, 4 or 2 for each


def representatives(
    catalogue: Catalogue, skills: Iterable[SkillId], count: int = REPRESENTATIVES
) -> SkillItems:
    """Returns each skill's items with the lowest hashes, so that the set stays as others come."""
    active, retired = catalogue.skills, catalogue.retired_skills
    return SkillItems.of({s: (active if s in active else retired)[s][:count] for s in skills})


class MasteryScorer:
    """Scores some skills. It holds nothing of a student, so one serves a whole class."""

    def __init__(
        self, predictor: Predictor, catalogue: Catalogue, skills: Iterable[SkillId]
    ) -> None:
        """Each skill must have an item, if only a retired one."""
        self.skills, self._predictor, count = sorted(skills), predictor, REPRESENTATIVES
        while count > 2 and count * len(catalogue.skills) > MAX_SCORED:
            count //= 2
        self.layout = layout = representatives(catalogue, self.skills, count)
        self._rows, self._places = np.unique(layout.rows, return_inverse=True)
        variance = item_estimates(predictor.live, self._rows).variance[self._places]
        self._item_variance = layout.means(variance) / layout.counts
        self._ability_variance = AbilityVariance(predictor.live, layout)

    def score(self, state: StudentState, policy: StatusPolicy) -> list[dict[str, Any]]:
        """Returns the fields of a `SkillMastery` for each skill, by course and name."""
        if not self.skills:
            return []
        layout, by_row = self.layout, self._predictor.predict(state, self._rows, at=policy.at)
        probability = by_row.astype(np.float64)[self._places]
        variance = self._ability_variance(state, policy.at)
        odds = np.repeat(np.exp(Z_90 * np.sqrt(variance + self._item_variance)), layout.counts)
        bounds = _shifted(probability, 1 / odds), _shifted(probability, odds)
        means = layout.means(np.stack([probability, *bounds])).T.tolist()
        levels, presumed = levels_in(state, self.skills), Knowledge(state, policy).presumed
        masteries = []
        for skill, (mean, low, high) in zip(self.skills, means, strict=True):
            level = levels.get(skill)
            status = policy.status(skill, level) if level else UNSEEN
            need = policy.need(skill, level) if level and status.status == "learning" else Need()
            masteries.append(
                {
                    "skill": skill.name,
                    "course": skill.course or None,
                    "level": level.level if level else None,
                    "mastery": mean,
                    "attempts": level.attempts if level else 0,
                    "items_answered": level.items if level else 0,
                    "last_practice": (level and level.last_time) or None,
                    "low": low,
                    "high": high,
                    "status": status.status,
                    "presumed": skill in presumed,
                    "review_at": status.review_at,
                    "needs": need.kind,
                    "needs_amount": need.amount,
                }
            )
        return masteries


def _shifted(probability: np.ndarray, odds_ratio: np.ndarray) -> np.ndarray:
    scaled = probability * odds_ratio
    return scaled / (scaled + 1 - probability)
