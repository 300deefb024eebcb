"""From a student's level in a skill to its status, and to when it is due for review."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from tutortrace.schemas.clock import DAY_MS
from tutortrace.schemas.records import SkillId
from tutortrace.schemas.tutoring import Status
from tutortrace.serving.model.catalogue import NO_ROWS, Catalogue
from tutortrace.serving.model.live.items import skill_key
from tutortrace.serving.model.live.kernels.levels import OCCASION_MS, Level
from tutortrace.serving.model.students.state import StudentState
from tutortrace.serving.settings import Settings

MIN_ANSWERS_TO_STRUGGLE = 3
MIN_OCCASIONS = 2  # occasions with a pass that mastery needs, in a skill with too few items
LEVEL_TO_GO_ON = 0.5  # the level at which such a skill is set aside until the next occasion


class SkillStatus(NamedTuple):
    status: Status
    review_at: int | None = None

    @property
    def is_mastered(self) -> bool:
        return self.status in ("mastered", "review")


UNSEEN = SkillStatus("unseen")


def levels_in(state: StudentState, skills: Collection[SkillId]) -> dict[SkillId, Level]:
    """Returns the student's level in those of the skills that they have practised."""
    records = state.levels.of(np.fromiter(map(skill_key, skills), np.uint64, len(skills)))
    (practised,), ids = records["attempts"].nonzero(), list(skills)
    levels = map(Level._make, records[practised].tolist())
    return dict(zip((ids[number] for number in practised.tolist()), levels, strict=True))


class StatusPolicy:
    def __init__(self, settings: Settings, catalogue: Catalogue, at: int) -> None:
        self.settings, self.catalogue, self.at = settings, catalogue, at

    def statuses(self, levels: Mapping[SkillId, Level]) -> dict[SkillId, SkillStatus]:
        return {skill: self.status(skill, level) for skill, level in levels.items()}

    def status(self, skill: SkillId, level: Level) -> SkillStatus:
        settings = self.settings
        if level.attempts >= MIN_ANSWERS_TO_STRUGGLE and level.level < settings.struggle_threshold:
            return SkillStatus("struggling")
        if level.best < settings.mastery_threshold or not self._has_evidence(skill, level):
            return SkillStatus("learning")
        if not settings.reviews or not level.last_time or skill not in self.catalogue.skills:
            return SkillStatus("mastered")
        review_at = level.last_time + min(level.gap, settings.longest_review_days * DAY_MS)
        return SkillStatus("review" if self.at >= review_at else "mastered", review_at)

    def awaits_occasion(self, skill: SkillId, level: Level) -> bool:
        """Whether a skill with few items should wait, because all of them were just passed."""
        return (
            self._has_few_items(skill)
            and level.streak >= len(self.catalogue.skills[skill])
            and level.level >= LEVEL_TO_GO_ON
            and (not level.last_time or self.at < level.last_time + OCCASION_MS)
            and not self.status(skill, level).is_mastered
        )

    def _has_evidence(self, skill: SkillId, level: Level) -> bool:
        needed = self.settings.mastery_answers
        if level.items_passed >= needed:
            return True
        return (
            level.passes >= needed
            and level.occasions >= MIN_OCCASIONS
            and self._has_few_items(skill)
        )

    def _has_few_items(self, skill: SkillId) -> bool:
        return len(self.catalogue.skills.get(skill, NO_ROWS)) < self.settings.mastery_answers
