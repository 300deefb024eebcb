"""What serves before any model is promoted: smoothed rates, and similarity from shared skills."""

from collections.abc import Sequence

import numpy as np
import sqlalchemy as sa

from tutortrace.schemas import limits
from tutortrace.schemas.api import BASELINE
from tutortrace.schemas.device import Device
from tutortrace.schemas.records import Answer
from tutortrace.serving.features.items import logit
from tutortrace.serving.features.student_cache import Student
from tutortrace.serving.inference.network import Catalogue, visible
from tutortrace.serving.inference.similarity import SimilarityIndex, SkillIndex
from tutortrace.serving.store import tallies

PRIOR_RATE = 0.65  # about what tutoring logs average
PRIOR_ANSWERS = 5.0


class BaselinePredictor:
    version = BASELINE
    device = Device.CPU
    trained_at = 0

    def __init__(self) -> None:
        self.index: SimilarityIndex = SkillIndex()

    def predict(
        self, student: Student, item_ids: Sequence[str], *, at: int, group_id: str | None = None
    ) -> tuple[np.ndarray, int]:
        recent = student.latest(limits.GROUP if group_id else 0)
        hidden = recent[visible(recent, group_id) :]
        counts = tallies.read(student.connection, item_ids)
        items = np.array([counts.get(item_id, (0, 0)) for item_id in item_ids], np.float64)
        own = np.array([student.counters.answers, student.counters.rights], np.float64)
        for answer in hidden:
            own -= 1, answer.correct
            items[[item_id == answer.item_id for item_id in item_ids]] -= 1, answer.correct
        total = _logit_rate(items) + _logit_rate(own) - logit(np.array(PRIOR_RATE))
        return 1 / (1 + np.exp(-total)), int(own[0])

    def score(
        self, answers: Sequence[Answer], catalogue: Catalogue, wanted: np.ndarray
    ) -> np.ndarray:
        """The rates as they stood at each answer are not kept."""
        return np.full(len(answers), np.nan)

    def trained_on(self, item_id: str) -> bool:
        return False

    def support(self, connection: sa.Connection, item_ids: Sequence[str]) -> list[int]:
        counts = tallies.read(connection, item_ids)
        return [counts.get(item_id, (0, 0))[0] for item_id in item_ids]

    def forget_students(self) -> None:
        """It keeps nothing of them."""


def _logit_rate(counts: np.ndarray) -> np.ndarray:
    return logit((counts[..., 1] + PRIOR_ANSWERS * PRIOR_RATE) / (counts[..., 0] + PRIOR_ANSWERS))
