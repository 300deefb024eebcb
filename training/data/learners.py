"""Simulated students to be taught one answer at a time, in a course with prerequisites.

Each class is another guess at how people learn and forget. None is fitted to real students.
"""

import numpy as np

from tutortrace.schemas.clock import DAY_MS
from tutortrace.training.data.simulation import PREREQUISITES, SKILLS, Course

NAMES = list(SKILLS)
NEEDS = [[NAMES.index(earlier) for earlier in PREREQUISITES.get(name, ())] for name in NAMES]
GUESS, SLIP = 0.1, 0.03
SPAN = 4.5  # logits between knowing nothing of a skill and knowing all of it


class Learner:
    """Gains a little with each answer, and forgets exponentially, more slowly after each review.

    A skill is learned only as fast as its weakest prerequisite allows.
    """

    def __init__(self, course: Course, random: np.random.Generator) -> None:
        self.course, self.random = course, random
        self.talent = random.normal(-1.5, 0.5) + random.normal(0, 0.3, len(NAMES))
        self.pace = random.lognormal(0, 0.3, len(NAMES))
        self.prior_knowledge = np.zeros(len(NAMES))  # known before the course, and never forgotten
        for skill, needs in enumerate(NEEDS):
            if self.prior_knowledge[needs].all() and random.random() < 0.5:
                self.prior_knowledge[skill] = 0.9
        self.learned = self.prior_knowledge.copy()  # from 0 to 1, at the last practice
        self.practised_at = np.zeros(len(NAMES))
        self.half_life = np.full(len(NAMES), 20.0)  # days

    def knowledge(self, at: int) -> np.ndarray:
        kept = self._kept((at - self.practised_at) / DAY_MS / self.half_life)
        return self.prior_knowledge + (self.learned - self.prior_knowledge) * kept

    def chances(self, at: int) -> np.ndarray:
        """Returns the true probability of a right answer to each item."""
        level, course = self.talent + SPAN * self.knowledge(at), self.course
        edge = (level[course.skill] + level[course.second_skill]) / 2 - course.difficulty
        return np.asarray(GUESS + (1 - GUESS - SLIP) / (1 + np.exp(-edge)))

    def answer(self, item: int, at: int) -> bool:
        chance, known = self.chances(at)[item], self.knowledge(at)
        skills = {int(self.course.skill[item]), int(self.course.second_skill[item])}
        for skill in skills:
            readiness = 0.1 + 0.9 * known[NEEDS[skill]].min(initial=1) ** 2
            gain = self._gain(readiness, chance, self.pace[skill] / len(skills))
            if self.learned[skill] and at - self.practised_at[skill] > DAY_MS / 2:
                self.half_life[skill] *= 1 + 0.5 * known[skill]
            self.learned[skill] = known[skill] + gain * (1 - known[skill])
            self.practised_at[skill] = at
        return bool(self.random.random() < chance)

    def _gain(self, readiness: float, chance: float, pace: float) -> float:
        """Returns the share of what is not known yet that one answer teaches."""
        return 0.12 * readiness * pace

    def _kept(self, half_lives: np.ndarray) -> np.ndarray:
        return 0.5**half_lives


class SuddenLearner(Learner):
    """Learns a skill all at once or not at all, as Bayesian knowledge tracing assumes."""

    def _gain(self, readiness: float, chance: float, pace: float) -> float:
        return float(self.random.random() < 0.1 * readiness * pace)


class ChallengedLearner(Learner):
    """Learns most from items of even odds, and forgets by a power law."""

    def _gain(self, readiness: float, chance: float, pace: float) -> float:
        return 0.16 * 4 * chance * (1 - chance) * readiness * pace

    def _kept(self, half_lives: np.ndarray) -> np.ndarray:
        return 1 / np.sqrt(1 + 3 * half_lives)


class IndependentLearner(Learner):
    """Needs no prerequisite, whatever the course says."""

    def _gain(self, readiness: float, chance: float, pace: float) -> float:
        return 0.1 * pace


class FixedLearner(Learner):
    """Neither learns nor forgets, as item response theory assumes."""

    def __init__(self, course: Course, random: np.random.Generator) -> None:
        super().__init__(course, random)
        self.talent = random.normal(0.3, 0.8) + random.normal(0, 0.6, len(NAMES))
        self.prior_knowledge[:] = self.learned[:] = 0

    def _gain(self, readiness: float, chance: float, pace: float) -> float:
        return 0.0
