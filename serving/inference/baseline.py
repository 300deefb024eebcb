"""What serves before any bundle is promoted: the live model, and similarity from shared skills."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa

from tutortrace.schemas.api import BASELINE
from tutortrace.schemas.device import Device
from tutortrace.schemas.stored import StoredAnswer
from tutortrace.serving.features import estimates
from tutortrace.serving.features.student_cache import Cache, Student
from tutortrace.serving.inference.network import Catalogue
from tutortrace.serving.inference.similarity import SimilarityIndex, SkillIndex
from tutortrace.serving.live.prior import NO_PRIOR
from tutortrace.serving.live.stored import StoredLiveModel
from tutortrace.serving.store import tallies


class BaselinePredictor:
    version = BASELINE
    device = Device.CPU
    trained_at = 0
    reach: int | None = 0

    def __init__(self, cache_bytes: int) -> None:
        self.index: SimilarityIndex = SkillIndex()
        self.live = StoredLiveModel(NO_PRIOR, cache_bytes)

    def predict(
        self, student: Student, item_ids: Sequence[str], *, at: int, group_id: str | None = None
    ) -> tuple[np.ndarray, int]:
        found, answers = self.live.predict(student, item_ids, at, group_id)
        return estimates.probability(found), answers

    def score(
        self, histories: Sequence[Sequence[StoredAnswer]], catalogue: Catalogue, wanted: np.ndarray
    ) -> np.ndarray:
        return estimates.probability(
            estimates.unpack([a.estimate for own in histories for a in own])
        )

    def trained_on(self, item_id: str) -> bool:
        return False

    def support(self, connection: sa.Connection, item_ids: Sequence[str]) -> list[int]:
        counts = tallies.read(connection, item_ids)
        return [counts.get(item_id, (0, 0))[0] for item_id in item_ids]

    def caches(self) -> list[Cache[Any]]:
        return [self.live.students.cache, self.live.students.unsaved]
