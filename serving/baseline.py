"""What serves before any model is promoted: smoothed rates, and similarity from shared skills."""

import heapq
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import sqlalchemy as sa

from tutortrace.schemas import limits
from tutortrace.schemas.api import BASELINE
from tutortrace.schemas.device import Device
from tutortrace.serving.features.items import logit
from tutortrace.serving.store import tallies
from tutortrace.serving.store.catalogue import Snapshot
from tutortrace.serving.student_cache import Student
from tutortrace.serving.tracer import visible

PRIOR_RATE = 0.65  # about what tutoring logs average
PRIOR_ANSWERS = 5.0


@dataclass(frozen=True)
class SkillIndex:
    """The cosine of two items' sets of skills."""

    revision: int = 0
    skills: dict[str, frozenset[str]] = field(default_factory=dict)  # of each active item
    holders: dict[str, list[tuple[int, str]]] = field(default_factory=dict)  # row and id, by skill

    def refreshed(self, catalogue: Snapshot) -> "SkillIndex":
        items = catalogue.items.values()
        skills = {i.item_id: frozenset(i.skills) for i in items if i.skills and not i.retired}
        holders = defaultdict(list)
        for row, item_id in enumerate(catalogue.items):
            for skill in skills.get(item_id, ()):
                holders[skill].append((row, item_id))
        return SkillIndex(catalogue.revision, skills, holders)

    def knows(self, item_id: str) -> bool:
        return item_id in self.skills

    def score(self, a: str, b: str) -> float:
        first, second = self.skills[a], self.skills[b]
        return len(first & second) / math.sqrt(len(first) * len(second))

    def nearest(self, item_id: str, k: int, among: np.ndarray | None) -> list[tuple[str, float]]:
        others = {
            other
            for skill in self.skills[item_id]
            for row, other in self.holders[skill]
            if other != item_id and (among is None or among[row : row + 1].any())
        }
        scored = ((other, self.score(item_id, other)) for other in others)
        return heapq.nsmallest(k, scored, key=lambda pair: (-pair[1], pair[0]))


class Baseline:
    version = BASELINE
    device = Device.CPU

    def __init__(self) -> None:
        self.index = SkillIndex()

    def predict(
        self, student: Student, item_ids: Sequence[str], *, at: int, group_id: str | None = None
    ) -> tuple[np.ndarray, int]:
        recent = student.latest(limits.GROUP if group_id else 0)
        hidden = recent[visible(recent, group_id) :]
        counts = tallies.read(student.connection, item_ids)
        items = np.array([counts.get(item_id, (0, 0)) for item_id in item_ids], np.float64)
        own = np.array([student.standing.answers, student.standing.rights], np.float64)
        for answer in hidden:
            own -= 1, answer.correct
            items[[item_id == answer.item_id for item_id in item_ids]] -= 1, answer.correct
        total = _logit_rate(items) + _logit_rate(own) - logit(np.array(PRIOR_RATE))
        return 1 / (1 + np.exp(-total)), int(own[0])

    def trained_on(self, item_id: str) -> bool:
        return False

    def support(self, connection: sa.Connection, item_ids: Sequence[str]) -> list[int]:
        counts = tallies.read(connection, item_ids)
        return [counts.get(item_id, (0, 0))[0] for item_id in item_ids]

    def forget_students(self) -> None:
        """It keeps nothing of them."""


def _logit_rate(counts: np.ndarray) -> np.ndarray:
    return logit((counts[..., 1] + PRIOR_ANSWERS * PRIOR_RATE) / (counts[..., 0] + PRIOR_ANSWERS))
