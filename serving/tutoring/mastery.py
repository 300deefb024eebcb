"""Mastery of a skill: the mean predicted probability over the items that stand for it."""

from collections.abc import Callable, Sequence

import numpy as np

from tutortrace.schemas.tutoring import SkillMastery
from tutortrace.serving.live.items import skill_key
from tutortrace.serving.live.students import Beliefs
from tutortrace.serving.tutoring.catalogue_index import CatalogueIndex

Predict = Callable[[Sequence[str]], np.ndarray]


def mastery(
    catalogue_index: CatalogueIndex, beliefs: Beliefs, predict: Predict
) -> list[SkillMastery]:
    """Of every skill that has an active item, by name."""
    item_ids = list({i: None for items in catalogue_index.representatives.values() for i in items})
    if not item_ids:
        return []
    probability = dict(zip(item_ids, predict(item_ids).tolist(), strict=True))
    found = []
    skills = catalogue_index.representatives
    for (skill, items), belief in zip(
        skills.items(), beliefs.of([*map(skill_key, skills)]), strict=True
    ):
        attempts, last = int(belief["wins"] + belief["losses"]), int(belief["last_time"]) or None
        mean = sum(probability[item_id] for item_id in items) / len(items)
        found.append(SkillMastery(skill=skill, mastery=mean, attempts=attempts, last_practice=last))
    return found
