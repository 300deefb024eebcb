"""From a student's level in a skill to its status, and to when it is due for review."""

import math
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from tutortrace.schemas.clock import DAY_MS
from tutortrace.schemas.tutoring import Status
from tutortrace.serving.catalogue import Catalogue, SkillItems
from tutortrace.serving.live.items import skill_key
from tutortrace.serving.live.kernels.levels import Level
from tutortrace.serving.live.model import LiveModel
from tutortrace.serving.settings import Settings
from tutortrace.serving.students.state import StudentState
from tutortrace.serving.tutoring.population import item_estimates

HOUR_MS = DAY_MS // 24
ALLOWANCE = 0.5  # the share of a hard skill's extra difficulty that is not held against a student
MIN_ANSWERS_TO_STRUGGLE = 3  # even where fewer are enough for mastery
SHORTEST_REVIEW_MS = 12 * HOUR_MS
REPRESENTATIVES = 16  # items that stand for a skill


class SkillStatus(NamedTuple):
    status: Status
    review_at: int | None = None
    level: float = -math.inf  # the logit that the thresholds apply to, after fading


UNSEEN = SkillStatus("unseen")


def levels_in(state: StudentState, skills: Collection[str]) -> dict[str, Level]:
    """Returns the student's level in those of the skills that they have practised."""
    found = state.levels.of(np.fromiter(map(skill_key, skills), np.uint64, len(skills)))
    (practised,), names = found["attempts"].nonzero(), list(skills)
    levels = map(Level._make, found[practised].tolist())
    return dict(zip((names[number] for number in practised.tolist()), levels, strict=True))


def representatives(
    catalogue: Catalogue, skills: Iterable[str], count: int = REPRESENTATIVES
) -> SkillItems:
    """Returns each skill's items with the lowest hashes, so that the set stays as others come."""
    return SkillItems.of({skill: catalogue.skills[skill][:count] for skill in skills})


def skill_easiness(
    model: LiveModel, catalogue: Catalogue, skills: Iterable[str]
) -> dict[str, float]:
    """Returns the easiness at which each skill is judged."""
    layout = representatives(catalogue, skills)
    items = item_estimates(model, layout.rows)
    extra = np.minimum(layout.means(items.relative), 0)
    easiness = layout.means(items.easiness) - ALLOWANCE * extra
    return dict(zip(layout.skills, easiness.tolist(), strict=True))


class StatusPolicy:
    def __init__(self, settings: Settings, forgetting: float, at: int) -> None:
        self.settings, self.forgetting, self.at = settings, forgetting, at
        self._review = logit(settings.review_threshold)
        self._mastery = logit(settings.mastery_threshold)

    def status(self, own: Level, easiness: float) -> SkillStatus:
        settings, level = self.settings, own.level + easiness
        margin = level - self._review
        enough = own.attempts >= max(settings.mastery_answers, MIN_ANSWERS_TO_STRUGGLE)
        if enough and own.recent < settings.struggle_threshold:
            return SkillStatus("struggling", None, level)
        if (
            own.best + easiness < self._mastery
            or margin < 0
            or own.rights < settings.mastery_answers
        ):
            return SkillStatus("learning", None, level)
        if not self.forgetting or not own.last_right_time:
            return SkillStatus("mastered", None, level)
        longest = settings.longest_review_days * DAY_MS
        lasts = HOUR_MS * math.expm1(min(margin / self.forgetting, math.log1p(longest / HOUR_MS)))
        review_at = own.last_right_time + round(max(lasts, SHORTEST_REVIEW_MS))
        level -= self.forgetting * math.log1p(max(self.at - own.last_right_time, 0) / HOUR_MS)
        return SkillStatus("review" if self.at >= review_at else "mastered", review_at, level)


def logit(probability: float) -> float:
    return math.log(probability / (1 - probability))
