"""The chance that each skill is known, given the answers in it and in the skills around it.

A skill can be known only if its prerequisites are. Evidence goes from later skills to their
prerequisites, and then back (Pearl's belief propagation). On a chain or a tree that is exact.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property

from tutortrace.schemas.records import SkillId
from tutortrace.serving.model.students.state import StudentState
from tutortrace.serving.tutoring.status import StatusPolicy, levels_in

MASTERED_LOG_ODDS = 3.0  # the least that a mastered skill counts for
MOST_LOG_RATIO = 30.0
PRESUMED_CHANCE = 0.7  # the chance from which a skill is taken as known
TELLING_ANSWERS = 6  # in a skill, from which a low level there outweighs all later skills
LEAST_SUPPORT = math.log(3.5)  # log odds needed from later skills; one lucky guess gives less


class Knowledge:
    def __init__(self, state: StudentState, policy: StatusPolicy) -> None:
        self._least_level = policy.settings.review_threshold
        self._graph = policy.catalogue.prerequisites
        self._levels = levels_in(state, self._graph)
        self._statuses = policy.statuses(self._levels)
        self._support: dict[SkillId, float] = defaultdict(float)  # from later skills, in log odds
        self._messages: dict[SkillId, float] = {}  # from each skill to its prerequisites
        self._heights = dict.fromkeys(self._graph, 1)  # length of the longest chain from each
        for skill in reversed(self._graph):
            self._messages[skill] = math.log1p(
                self._prior(skill) * math.expm1(self._evidence(skill))
            )
            for earlier in self._graph[skill]:
                self._support[earlier] += self._messages[skill]
                self._heights[earlier] = max(self._heights[earlier], self._heights[skill] + 1)

    def _prior(self, skill: SkillId) -> float:
        """Returns P(known | prerequisites known). All places on a chain are equally likely."""
        return self._heights[skill] / (self._heights[skill] + 1)

    def _evidence(self, skill: SkillId) -> float:
        """Returns the log likelihood ratio of the answers in the skill and in later ones."""
        log_odds = self._levels[skill].log_odds if skill in self._levels else 0.0
        if skill in self._statuses and self._statuses[skill].is_mastered:
            log_odds = max(log_odds, MASTERED_LOG_ODDS)
        return min(max(log_odds + self._support.get(skill, 0.0), -MOST_LOG_RATIO), MOST_LOG_RATIO)

    @cached_property
    def chances(self) -> Mapping[SkillId, float]:
        """The chance of being known, for each skill that has or is a prerequisite."""
        log_odds: dict[SkillId, float] = {}
        for skill, needed in self._graph.items():
            message = self._messages[skill]
            ready = math.prod(_sigmoid(log_odds[earlier] - message) for earlier in needed)
            prior = max(self._prior(skill) * ready, 1e-12)
            log_odds[skill] = math.log(prior / (1 - prior)) + self._evidence(skill)
        return {skill: _sigmoid(value) for skill, value in log_odds.items()}

    @cached_property
    def presumed(self) -> set[SkillId]:
        """The skills that later ones show to be known, unless the student's own marks decide."""
        decided = {skill for skill, status in self._statuses.items() if status.status != "learning"}
        decided |= {
            skill
            for skill, level in self._levels.items()
            if level.attempts >= TELLING_ANSWERS and level.level < self._least_level
        }
        supported = {s for s, support in self._support.items() if support >= LEAST_SUPPORT}
        return {skill for skill in supported - decided if self.chances[skill] >= PRESUMED_CHANCE}


def _sigmoid(log_odds: float) -> float:
    return 1 / (1 + math.exp(-log_odds))
