"""How uncertain a student's ability in a skill is, as the answers of all students show it.

By Bayes' rule, the variance of an ability is about how far one more answer would move it: the logit
after a right answer, less that after a wrong one. The live model has learned that step from the
data. It stays large where students learn in leaps, and shrinks quickly where they never change.
"""

import numpy as np

from tutortrace.schemas.clock import DAY_MS
from tutortrace.serving.model.catalogue import SkillItems
from tutortrace.serving.model.features import estimates as column
from tutortrace.serving.model.live.items import skill_key
from tutortrace.serving.model.live.kernels import students as kernels
from tutortrace.serving.model.live.kernels.evidence import FIRST_PRACTICE_WEIGHT, WEIGHTS
from tutortrace.serving.model.live.model import LiveModel
from tutortrace.serving.model.students.state import StudentState

# These two are in squared logits.
SMALLEST_VARIANCE = 0.05  # weights fitted on few answers could make it negative
BREAK_DRIFT = 0.03  # added by each e-fold of days away from the skill

SCOPES = [kernels.OVERALL, kernels.TOPIC, kernels.SKILL]
PRIORS = np.array(kernels.ABILITY_PRIOR)[SCOPES, None]
# A right answer's value less a wrong one's, as the kernels update and scale these columns.
STEPS = {
    column.RECENT_OUTCOME: 2 * kernels.OUTCOME_RATE,
    column.RECENT_SURPRISE: kernels.SURPRISE_SCALE * kernels.SURPRISE_RATE,
    column.LASTING_SURPRISE: kernels.LASTING_SCALE * kernels.LASTING_RATE,
    column.LAST_SURPRISE: 1.0,
}


class AbilityVariance:
    """The variance of a student's ability in some skills. One instance serves all students."""

    def __init__(self, model: LiveModel, layout: SkillItems) -> None:
        with model.tables() as tables:
            items = tables.items.take(layout.rows)
        weights = model.weights[FIRST_PRACTICE_WEIGHT:WEIGHTS]
        # (columns, scopes, 1)
        self._weights = weights.reshape(column.SCOPES, column.SCOPE_WIDTH)[SCOPES].T[:, :, None]
        self._moving_averages = sum(step * self._weights[place] for place, step in STEPS.items())
        # The topic of a skill's first item stands for all of them.
        topics, ones = items["topic_key"][layout.starts], np.ones(len(layout.skills))
        skills = np.array([*map(skill_key, layout.skills)], np.uint64)
        self._keys = np.concatenate([items["course_key"][layout.starts], topics, skills])
        in_topic = layout.means(1.0 * (items["topic_key"] == np.repeat(topics, layout.counts)))
        in_skill = layout.means(1 / np.maximum(items["skills"], 1))
        self._shares = np.stack([ones, in_topic, in_skill])  # (scopes, skills)

    def __call__(self, state: StudentState, at: int) -> np.ndarray:
        """Returns each skill's variance, in squared logits."""
        beliefs = state.beliefs.of(self._keys).reshape(len(SCOPES), -1)
        wins, losses, weights = beliefs["wins"], beliefs["losses"], self._weights
        ability = np.where(wins + losses > 0, beliefs["variance"], PRIORS)
        steps = (
            (1 + weights[column.SCOPE_ABILITY]) * ability
            + weights[column.LOG_WINS] * np.log1p(1 / (1 + wins)) / kernels.COUNT_SCALE
            - weights[column.LOG_LOSSES] * np.log1p(1 / (1 + losses)) / kernels.COUNT_SCALE
            + self._moving_averages
        )
        last = beliefs["last_time"][-1]
        days_away = np.where(last > 0, np.maximum(at - last, 0), 0) / DAY_MS
        variance = np.maximum((self._shares * steps).sum(axis=0), SMALLEST_VARIANCE)
        return np.asarray(variance + BREAK_DRIFT * np.log1p(days_away))
