"""From a student's level in a skill to its status, and to when it is due for review."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from tutortrace.schemas.clock import DAY_MS
from tutortrace.schemas.records import SkillId
from tutortrace.schemas.tables import NEVER
from tutortrace.schemas.tutoring import Status
from tutortrace.serving.model.catalogue import NO_ROWS, Catalogue
from tutortrace.serving.model.live.items import skill_key
from tutortrace.serving.model.live.kernels.levels import OCCASION_MS, Level
from tutortrace.serving.model.students.state import StudentState
from tutortrace.serving.settings import Settings

MIN_ANSWERS_TO_STRUGGLE = 3
MIN_OCCASIONS = 2  # occasions with a pass that mastery needs, in a skill with too few items
LEVEL_TO_GO_ON = 0.5  # the level at which such a skill is set aside until the next occasion
STEADY_SHORTFALL = 0.6  # of a steady level's distance from 1 counts, so 0.75 is as good as 0.85
EASIEST_MARGIN = 0.4  # logits over its skill's other items, from which an item is among the easiest
ENOUGH_EASY_ITEMS = 10  # since the harder ones may have been retired


class SkillStatus(NamedTuple):
    status: Status
    review_at: int | None = None

    @property
    def is_mastered(self) -> bool:
        return self.status in ("mastered", "review")


class Need(NamedTuple):
    kind: str | None = None
    amount: float | None = None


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
        if self.need(skill, level).kind:
            return SkillStatus("learning")
        if not settings.reviews or not level.last_time or skill not in self.catalogue.skills:
            return SkillStatus("mastered")
        gap = min(level.gap, settings.longest_review_days * DAY_MS)
        review_at = min(level.passed_at + gap if level.passed_at else NEVER, level.due_by or NEVER)
        return SkillStatus("review" if self.at >= review_at else "mastered", review_at)

    def is_stuck(self, level: Level, status: SkillStatus) -> bool:
        rounds = 1 if status.status == "struggling" else 2
        return not status.is_mastered and level.attempts >= rounds * self.settings.patience

    def awaits_harder_item(self, skill: SkillId, level: Level) -> bool:
        """Whether the student has passed only easy items, and is doing well enough for others."""
        return level.level >= self.settings.review_threshold and self._has_harder_items(
            skill, level
        )

    def awaits_occasion(self, skill: SkillId, level: Level) -> bool:
        """Whether a skill with few items should wait, because all of them were just passed."""
        return (
            self._has_few_items(skill)
            and level.streak >= len(self.catalogue.skills[skill])
            and level.level >= LEVEL_TO_GO_ON
            and (not level.last_time or self.at < level.last_time + OCCASION_MS)
            and not self.status(skill, level).is_mastered
        )

    def need(self, skill: SkillId, level: Level) -> Need:
        """Returns the first thing that mastery lacks, which has no `kind` if nothing is lacking."""
        settings, needed = self.settings, self.settings.mastery_answers
        steady = 1 - STEADY_SHORTFALL * (1 - level.steady_best) if level.steady_best else 0
        if max(level.best, steady) < settings.mastery_threshold:
            return Need("level", settings.mastery_threshold)
        if level.items_passed < needed:
            if not self._has_few_items(skill):
                return Need("items", needed - level.items_passed)
            is_long_run = level.items_passed > 1 and level.streak >= 2 * settings.patience
            if not is_long_run and level.passes < needed:
                return Need("answers", needed - level.passes)
            if not is_long_run and level.occasions < MIN_OCCASIONS:
                return Need("occasion")
        return Need("harder_item") if self._has_harder_items(skill, level) else Need()

    def _has_harder_items(self, skill: SkillId, level: Level) -> bool:
        """Whether all the items passed were among the easiest at the time, and others are left."""
        items = min(len(self.catalogue.skills.get(skill, NO_ROWS)), ENOUGH_EASY_ITEMS)
        return level.least_margin >= EASIEST_MARGIN and level.items_passed < items

    def _has_few_items(self, skill: SkillId) -> bool:
        return len(self.catalogue.skills.get(skill, NO_ROWS)) < self.settings.mastery_answers
