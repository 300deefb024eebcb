"""A model at work on the store's students."""

from collections.abc import Sequence

import numpy as np
import sqlalchemy as sa

from tutortrace.schemas.records import Answer
from tutortrace.serving.model import Model
from tutortrace.serving.similarity import VectorIndex
from tutortrace.serving.store.catalogue import Snapshot
from tutortrace.serving.student_cache import Student, StudentCache
from tutortrace.serving.tracer import Trail, visible


class Predictor:
    def __init__(self, model: Model, cache_bytes: int) -> None:
        self.model, self.version = model, model.version
        self.device = model.tracer.engine.device
        self.index = VectorIndex(model.encoder)

        def advance(trail: Trail, answers: Sequence[Answer], catalogue: Snapshot) -> Trail:
            return model.tracer.extend(trail, answers, catalogue.items)

        self._trails = StudentCache(Trail(), advance, cache_bytes)

    def predict(
        self, student: Student, item_ids: Sequence[str], *, at: int, group_id: str | None = None
    ) -> tuple[np.ndarray, int]:
        """The probabilities, and the number of answers that they drew on."""
        trail, items = self._trails(student), student.catalogue.items
        probabilities = self.model.tracer.predict(trail, item_ids, items, at=at, group_id=group_id)
        return probabilities, trail.past.count + visible(trail.answers, group_id)

    def trained_on(self, item_id: str) -> bool:
        return item_id in self.model.training_answers

    def support(self, connection: sa.Connection, item_ids: Sequence[str]) -> list[int]:
        return [self.model.training_answers.get(item_id, 0) for item_id in item_ids]

    def forget_students(self) -> None:
        self._trails.clear()
