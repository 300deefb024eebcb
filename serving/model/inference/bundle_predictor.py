"""Predictions from a bundle."""

import threading
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from tutortrace.schemas.device import Device
from tutortrace.schemas.records import Item
from tutortrace.schemas.stored import StoredAnswer
from tutortrace.serving.model.catalogue import Catalogue, ItemRows, grown
from tutortrace.serving.model.features.history import History, numbered
from tutortrace.serving.model.features.items import ITEM_ROW, MISSING
from tutortrace.serving.model.features.recent import Window
from tutortrace.serving.model.features.tokens import LOOKBACK
from tutortrace.serving.model.inference.loading import LoadedBundle
from tutortrace.serving.model.inference.network import NetworkRequest
from tutortrace.serving.model.inference.predictor import Predictor, Query
from tutortrace.serving.model.students.state import StateSettings, estimate


class BundlePredictor(Predictor):
    is_trained = True

    def __init__(self, rows: ItemRows, settings: StateSettings, model: LoadedBundle) -> None:
        super().__init__(rows, settings, model.live_prior)
        self.network = network = model.onnx_network
        self.version = model.version
        self.trained_at, self.training_answers = model.trained_at, model.training_answers
        self.expected_auc = model.expected_auc
        rows.add(list(self.training_answers))
        self.reach = network.reach
        self.state_settings = settings._replace(
            window_length=max(network.window + LOOKBACK, settings.window_length),
            blank_window=network.blank_window(self._item_inputs),
        )
        self._index = model.empty_index()
        # The network's columns of the table of items. A row is encoded when it is first needed.
        self._inputs, self._encoded = np.zeros(0, ITEM_ROW), np.zeros(0, bool)
        self._encoding = threading.Lock()

    @property
    def device(self) -> Device:
        return self.network.session.device

    @property
    def card_failure(self) -> str | None:
        return self.network.session.failure

    def follow(self, catalogue: Catalogue) -> None:
        changed, _ = catalogue.changed_since(self.catalogue.revision)
        with self._encoding:
            self._encoded[changed[changed < len(self._encoded)]] = False
            super().follow(catalogue)

    def predict_all(self, queries: Sequence[Query]) -> list[np.ndarray]:
        edges = [0, *accumulate(len(query.rows) for query in queries)]
        probabilities, requests, places = np.empty(edges[-1], np.float32), [], []
        for (state, rows, at, group_id), first in zip(queries, edges, strict=False):
            live, state = estimate(state, rows, self.live, at, group_id)
            courses = self.live.column("course_key", rows)
            for course in set(courses.tolist()):
                (of_course,), window = (
                    (courses == course).nonzero(),
                    state.windows.get(course, Window()),
                )
                requests.append(NetworkRequest(window, rows[of_course], at, live[of_course]))
                places.append(first + of_course)
        if requests:
            probabilities[np.concatenate(places)] = self.network.run(requests, self._item_inputs)
        return [probabilities[start:end] for start, end in pairwise(edges)]

    def score(self, histories: Sequence[Sequence[StoredAnswer]], wanted: np.ndarray) -> np.ndarray:
        numbers = numbered([answer.item_id for answers in histories for answer in answers])
        history = History.joined([History.of_stored(answers, numbers) for answers in histories])
        return self.network.score(history, self._item_inputs(self.live.rows.find(numbers)), wanted)

    def support(self, item_ids: Sequence[str]) -> list[int]:
        return [self.training_answers.get(item_id, 0) for item_id in item_ids]

    def _item_inputs(self, rows: np.ndarray) -> np.ndarray:
        with self._encoding:
            ids, catalogue = self.live.rows.ids, self.catalogue
            size = len(ids)
            self._inputs, self._encoded = grown(self._inputs, size), grown(self._encoded, size)
            if not (encoded := self._encoded[rows]).all():
                missing = np.unique(rows[~encoded])
                items = [catalogue.item(r) or Item(item_id=ids[r] or "-") for r in missing.tolist()]
                self._inputs[missing], self._encoded[missing] = self.network.encode(items), True
            inputs = self._inputs.take(rows)
        inputs["item"][self.live.is_mostly_void(rows)] = MISSING  # so is what its id has learned
        return inputs
