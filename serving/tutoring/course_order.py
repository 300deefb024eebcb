"""Where a student stands along each course's order, among the skills that no prerequisite links.

The student is taken to know the skills up to some place, and none after it. An order is a weaker
claim than prerequisites, so this decides only what is asked first, and presumes no skill known.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping

import numpy as np

from tutortrace.schemas.records import SkillId
from tutortrace.serving.model.catalogue import Catalogue
from tutortrace.serving.model.live.kernels.levels import Level

PROBES = 2  # answers in a skill, after which placement looks elsewhere
MOST_LOG_ODDS = 3.0  # that one skill counts for, since students know some skills out of order


def known_chances(
    catalogue: Catalogue, skills: Collection[SkillId], levels: Mapping[SkillId, Level]
) -> dict[SkillId, float]:
    """Returns the chance that each skill lies before the student's place."""
    chances: dict[SkillId, float] = {}
    for course in _courses(catalogue, skills):
        likelihoods = np.exp((logs := _log_likelihoods(course, levels)) - logs.max())
        later = 1 - likelihoods.cumsum()[:-1] / likelihoods.sum()
        chances.update(zip(course, later.clip(0, 1).tolist(), strict=True))
    return chances


def passed_over(
    catalogue: Catalogue,
    skills: Collection[SkillId],
    levels: Mapping[SkillId, Level],
    done: Collection[SkillId],
) -> set[SkillId]:
    """Returns the skills before the student's likeliest place.

    That is the first skill which is not `done`, unless answers in several skills show otherwise.
    """
    passed = set[SkillId]()
    for course in _courses(catalogue, skills):
        logs = _log_likelihoods(course, levels)
        first = next((n for n, skill in enumerate(course) if skill not in done), len(course))
        logs[first] += max(math.log(len(course)), MOST_LOG_ODDS)
        passed.update(course[: logs.round(9).argmax()])
    return passed


def _courses(catalogue: Catalogue, skills: Collection[SkillId]) -> list[list[SkillId]]:
    by_course = defaultdict(list)
    for skill in catalogue.in_order(s for s in skills if s not in catalogue.prerequisites):
        by_course[skill.course].append(skill)
    return list(by_course.values())


def _log_likelihoods(course: list[SkillId], levels: Mapping[SkillId, Level]) -> np.ndarray:
    """Has an entry for each number of skills that may be known, from none to all."""
    log_odds = [levels[skill].log_odds if skill in levels else 0.0 for skill in course]
    return np.clip([0.0, *log_odds], -MOST_LOG_ODDS, MOST_LOG_ODDS).cumsum()
