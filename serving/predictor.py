"""A model at work on the store's students, with their trails cached."""

import threading
from collections import OrderedDict
from collections.abc import Sequence

import numpy as np
import sqlalchemy as sa

from tutortrace.serving.model import Model
from tutortrace.serving.similarity import VectorIndex
from tutortrace.serving.store import histories
from tutortrace.serving.store.catalogue import Snapshot
from tutortrace.serving.store.histories import Standing
from tutortrace.serving.tracer import Trail, visible


class Predictor:
    def __init__(self, model: Model, cached_students: int) -> None:
        self.model, self.version = model, model.version
        self.device = model.tracer.engine.device
        self.index = VectorIndex(model.encoder)
        self._capacity = cached_students
        self._trails: OrderedDict[int | None, tuple[tuple[int, int], Trail]] = OrderedDict()
        self._lock = threading.Lock()

    def predict(
        self,
        connection: sa.Connection,
        standing: Standing,
        catalogue: Snapshot,
        item_ids: Sequence[str],
        *,
        at: int,
        group_id: str | None,
    ) -> tuple[np.ndarray, int]:
        """The probabilities, and the number of answers that they drew on."""
        trail = self._trail(connection, standing, catalogue)
        tracer = self.model.tracer
        probabilities = tracer.predict(trail, item_ids, catalogue.items, at=at, group_id=group_id)
        return probabilities, trail.past.count + visible(trail.answers, group_id)

    def _trail(self, connection: sa.Connection, standing: Standing, catalogue: Snapshot) -> Trail:
        """Reads only the answers since the cached trail, while that is still true to the store."""
        stamp = standing.revision, catalogue.revision
        with self._lock:
            cached_stamp, trail = self._trails.get(standing.id, (stamp, Trail()))
        if cached_stamp != stamp or trail.count > standing.answers:
            trail = Trail()
        if newer := histories.latest(connection, standing.id, standing.answers - trail.count):
            longer = Trail([*trail.answers, *newer], trail.past)
            trail = self.model.tracer.settle(longer, catalogue.items)
        with self._lock:
            self._trails[standing.id] = stamp, trail
            self._trails.move_to_end(standing.id)
            if len(self._trails) > self._capacity:
                self._trails.popitem(last=False)
        return trail

    def trained_on(self, item_id: str) -> bool:
        return self.model.training_answers(item_id) > 0

    def support(self, connection: sa.Connection, item_ids: Sequence[str]) -> list[int]:
        return [self.model.training_answers(item_id) for item_id in item_ids]

    def forget_students(self) -> None:
        with self._lock:
            self._trails.clear()
