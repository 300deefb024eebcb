"""A student's level in each skill, filtered along their answers in that skill.

    logit of a right answer = level + easiness of the item

The live model shares every answer's evidence among all of a student's skills, which is best for
predicting. A status must not move when another skill is practised, so it has this filter of its
own. It hears the live model only at an answer in the skill, through that answer's estimate.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tutortrace.schemas.stored import StoredAnswer
from tutortrace.serving.features import estimates
from tutortrace.serving.features.estimates import EASINESS, LOGIT, SCALE
from tutortrace.serving.store.catalogue import CatalogueSnapshot

# Variances, in squared logits: before the first answer, and added by each answer. The level expects
# more change than is usual, so that a status follows a run of answers promptly.
PRIOR_VARIANCE, DRIFT = 0.8, 0.08
PULL = 0.3  # toward what the live model expected of an answer, before that answer is counted
SLACK = 0.85  # logits that a level may fall from its best before that is forgotten
RECENCY = 0.25  # the weight of the latest answer in the recent share of right ones
TRACK_BYTES = 400


class Track(NamedTuple):
    level: float
    variance: float = PRIOR_VARIANCE
    best: float = -math.inf  # lets a mastered skill survive one slip
    recent: float = 0.5
    attempts: int = 0
    rights: int = 0
    last_time: int | None = None
    last_right_time: int | None = None  # a failed review must not restart the forgetting
    last_answer: int = 0  # its number among all the student's answers

    def after(self, answer: StoredAnswer, easiness: float, live: float, number: int) -> "Track":
        """`live` is the level that the live model expected."""
        level = self.level + PULL * (live - self.level)
        expected = 1 / (1 + math.exp(-level - easiness))
        variance = self.variance / (1 + self.variance * expected * (1 - expected))
        level += variance * (answer.correct - expected)
        return Track(
            level,
            min(variance + DRIFT, PRIOR_VARIANCE),
            self.best if 0 < self.best - level < SLACK else level,
            self.recent + RECENCY * (answer.correct - self.recent),
            self.attempts + 1,
            self.rights + answer.correct,
            answer.timestamp or self.last_time,
            answer.timestamp if answer.correct else self.last_right_time,
            number,
        )


@dataclass(frozen=True)
class Tracks:
    """Of the skills that one student has practised."""

    answers: int = 0
    skills: dict[str, Track] = field(default_factory=dict)

    def advanced(self, newer: Sequence[StoredAnswer], catalogue: CatalogueSnapshot) -> "Tracks":
        tracks, number = dict(self.skills), self.answers
        stored = estimates.unpack([answer.estimate for answer in newer])[:, [EASINESS, LOGIT]]
        for answer, (easiness, logit) in zip(newer, (stored / SCALE).tolist(), strict=True):
            item, number = catalogue.items.get(answer.item_id), number + 1
            for skill in set(item.skills or ()) if item else ():
                track = tracks.get(skill) or Track(logit - easiness)
                tracks[skill] = track.after(answer, easiness, logit - easiness, number)
        return Tracks(number, tracks)
