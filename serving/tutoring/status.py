"""From a student's track in a skill to its status, and to when it is due for review."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tutortrace.schemas.clock import DAY_MS
from tutortrace.schemas.tutoring import Status
from tutortrace.serving.settings import Settings
from tutortrace.serving.tutoring.catalogue_index import CatalogueIndex
from tutortrace.serving.tutoring.population import Population
from tutortrace.serving.tutoring.tracks import Track

HOUR_MS = DAY_MS // 24
ALLOWANCE = 0.5  # the share of a hard skill's extra difficulty that is not held against a student
FEWEST_TO_STRUGGLE = 3  # answers, even where fewer are enough for mastery
SHORTEST_REVIEW_MS = 12 * HOUR_MS


class Standing(NamedTuple):
    status: Status
    review_at: int | None = None
    level: float = -math.inf  # the logit that the thresholds apply to, after fading


UNSEEN = Standing("unseen")


def skill_easiness(
    population: Population, index: CatalogueIndex, skills: Iterable[str]
) -> dict[str, float]:
    """Returns the easiness at which each skill is judged."""
    layout = index.sampled(skills)
    items = population.items(index.ids(layout.rows))
    extra = np.minimum(layout.means(items.relative), 0)
    easiness = layout.means(items.easiness) - ALLOWANCE * extra
    return dict(zip(layout.skills, easiness.tolist(), strict=True))


@dataclass(frozen=True)
class Judge:
    settings: Settings
    forgetting: float
    at: int

    def __call__(self, track: Track, easiness: float) -> Standing:
        settings, level = self.settings, track.level + easiness
        margin = level - logit(settings.review_threshold)
        enough = track.attempts >= max(settings.mastery_answers, FEWEST_TO_STRUGGLE)
        if enough and track.recent < settings.struggle_threshold:
            return Standing("struggling", None, level)
        reached = track.best + easiness >= logit(settings.mastery_threshold)
        if not reached or margin < 0 or track.rights < settings.mastery_answers:
            return Standing("learning", None, level)
        if not self.forgetting or track.last_right_time is None:
            return Standing("mastered", None, level)
        longest = settings.longest_review_days * DAY_MS
        lasts = HOUR_MS * math.expm1(min(margin / self.forgetting, math.log1p(longest / HOUR_MS)))
        review_at = track.last_right_time + round(max(lasts, SHORTEST_REVIEW_MS))
        level -= self.forgetting * math.log1p(max(self.at - track.last_right_time, 0) / HOUR_MS)
        return Standing("review" if self.at >= review_at else "mastered", review_at, level)


def logit(probability: float) -> float:
    return math.log(probability / (1 - probability))
