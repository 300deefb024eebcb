"""Predictions from a bundle, for the students of a store."""

import threading
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import sqlalchemy as sa

from tutortrace.schemas.stored import StoredAnswer
from tutortrace.serving.features.history import History, numbered, visible
from tutortrace.serving.features.student_cache import Cache, Student, StudentCache
from tutortrace.serving.inference.loading import LoadedBundle
from tutortrace.serving.inference.network import Catalogue, StudentState
from tutortrace.serving.inference.session import CALLS
from tutortrace.serving.inference.similarity import SimilarityIndex, VectorIndex
from tutortrace.serving.inference.stepping import KeyValues
from tutortrace.serving.live.stored import StoredLiveModel
from tutortrace.serving.store.catalogue import CatalogueSnapshot


class BundlePredictor:
    def __init__(self, model: LoadedBundle, cache_bytes: int) -> None:
        self.model, self.version = model, model.version
        self.device = model.onnx_network.session.device
        self.trained_at = model.trained_at
        self.index: SimilarityIndex = VectorIndex(model.encoder)

        def advance(
            state: StudentState, answers: Sequence[StoredAnswer], catalogue: CatalogueSnapshot
        ) -> StudentState:
            return model.onnx_network.extend(state, answers, catalogue.items)

        network = model.onnx_network
        summary_bytes = 2 * cache_bytes // 3 if network.reads_summaries else 0
        self._summaries = StudentCache(StudentState(), advance, summary_bytes)
        step_bytes = 3 * cache_bytes // 4 if network.stepper else 0
        self._key_values = Cache[KeyValues](step_bytes)
        self._stepping = threading.Semaphore(CALLS)  # bounds those that are out of the cache
        self.live = StoredLiveModel(model.live_prior, cache_bytes - summary_bytes - step_bytes)
        self.reach = None if network.reads_summaries else 2 * network.window

    def _state(self, student: Student) -> StudentState:
        network = self.model.onnx_network
        if network.reads_summaries:
            return self._summaries(student)
        return network.resume(student.latest, student.counters.answers)

    def predict(
        self, student: Student, item_ids: Sequence[str], *, at: int, group_id: str | None = None
    ) -> tuple[np.ndarray, int]:
        network, state, live = self.model.onnx_network, self._state(student), None
        if network.reads_live_model:
            live, _ = self.live.predict(student, item_ids, at, group_id)
        items, number = student.catalogue.items, student.counters.id
        run = partial(network.predict, state, item_ids, items, at=at, group_id=group_id, live=live)
        answers = state.past.count + visible(state.answers, group_id)
        if not (network.stepper and number):
            return run(), answers
        with self._stepping:
            # Out of the cache while it is in use, so that no other request changes it.
            (kept,) = self._key_values.drop([number]) or [network.stepper.blank()]
            probabilities = run(kept=kept)
            self._key_values.put(number, kept, kept.nbytes)
        return probabilities, answers

    def score(
        self, histories: Sequence[Sequence[StoredAnswer]], catalogue: Catalogue, wanted: np.ndarray
    ) -> np.ndarray:
        network = self.model.onnx_network
        rows = numbered([answer.item_id for own in histories for answer in own])
        history = History.joined([History.of_stored(own, rows) for own in histories])
        return network.score(history, network.table(list(rows), catalogue), wanted)

    def trained_on(self, item_id: str) -> bool:
        return item_id in self.model.training_answers

    def support(self, connection: sa.Connection, item_ids: Sequence[str]) -> list[int]:
        return [self.model.training_answers.get(item_id, 0) for item_id in item_ids]

    def caches(self) -> list[Cache[Any]]:
        live = self.live.students
        return [self._summaries.cache, self._key_values, live.cache, live.unsaved]
