"""Mastery of a skill: the mean predicted probability over the items that stand for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from tutortrace.schemas.records import Answer
from tutortrace.schemas.tutoring import SkillMastery
from tutortrace.serving.store.catalogue import CatalogueSnapshot
from tutortrace.serving.tutoring.catalogue_index import CatalogueIndex

Predict = Callable[[Sequence[str]], np.ndarray]


@dataclass(frozen=True)
class Practice:
    """A student's attempts at each skill, and the latest one's timestamp."""

    skills: dict[str, tuple[int, int | None]] = field(default_factory=dict)

    @property
    def nbytes(self) -> int:
        return 500 + 150 * len(self.skills)

    def advanced(self, answers: Sequence[Answer], catalogue: CatalogueSnapshot) -> "Practice":
        skills = dict(self.skills)
        for answer in answers:
            item = catalogue.items.get(answer.item_id)
            for skill in set((item and item.skills) or ()):
                skills[skill] = skills.get(skill, (0, None))[0] + 1, answer.timestamp
        return Practice(skills)


def mastery(
    catalogue_index: CatalogueIndex, practice: Practice, predict: Predict
) -> list[SkillMastery]:
    """Of every skill that has an active item, by name."""
    item_ids = list({i: None for items in catalogue_index.representatives.values() for i in items})
    if not item_ids:
        return []
    probability = dict(zip(item_ids, predict(item_ids).tolist(), strict=True))
    found = []
    for skill, items in catalogue_index.representatives.items():
        attempts, last = practice.skills.get(skill, (0, None))
        mean = sum(probability[item_id] for item_id in items) / len(items)
        found.append(SkillMastery(skill=skill, mastery=mean, attempts=attempts, last_practice=last))
    return found
