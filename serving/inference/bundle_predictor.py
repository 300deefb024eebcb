"""Predictions from a bundle, for the students of a store."""

from collections.abc import Sequence

import numpy as np
import sqlalchemy as sa

from tutortrace.schemas.records import Answer
from tutortrace.serving.features.history import History
from tutortrace.serving.features.student_cache import Student, StudentCache
from tutortrace.serving.inference.loading import LoadedBundle
from tutortrace.serving.inference.network import Catalogue, StudentState, numbered, visible
from tutortrace.serving.inference.similarity import SimilarityIndex, VectorIndex
from tutortrace.serving.store.catalogue import CatalogueSnapshot


class BundlePredictor:
    def __init__(self, model: LoadedBundle, cache_bytes: int) -> None:
        self.model, self.version = model, model.version
        self.device = model.onnx_network.session.device
        self.trained_at = model.trained_at
        self.index: SimilarityIndex = VectorIndex(model.encoder)

        def advance(
            state: StudentState, answers: Sequence[Answer], catalogue: CatalogueSnapshot
        ) -> StudentState:
            return model.onnx_network.extend(state, answers, catalogue.items)

        self._states = StudentCache(StudentState(), advance, cache_bytes)

    def predict(
        self, student: Student, item_ids: Sequence[str], *, at: int, group_id: str | None = None
    ) -> tuple[np.ndarray, int]:
        state, items = self._states(student), student.catalogue.items
        probabilities = self.model.onnx_network.predict(
            state, item_ids, items, at=at, group_id=group_id
        )
        return probabilities, state.past.count + visible(state.answers, group_id)

    def score(
        self, answers: Sequence[Answer], catalogue: Catalogue, wanted: np.ndarray
    ) -> np.ndarray:
        network, rows = self.model.onnx_network, numbered([answer.item_id for answer in answers])
        return network.score(
            History.of(answers, rows), network.table(list(rows), catalogue), wanted
        )

    def trained_on(self, item_id: str) -> bool:
        return item_id in self.model.training_answers

    def support(self, connection: sa.Connection, item_ids: Sequence[str]) -> list[int]:
        return [self.model.training_answers.get(item_id, 0) for item_id in item_ids]

    def forget_students(self) -> None:
        self._states.clear()
