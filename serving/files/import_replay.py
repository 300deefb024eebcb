"""The live model's estimates for the answers that an import is about to store."""

from collections.abc import Iterator

import numpy as np

from tutortrace.serving.features import estimates
from tutortrace.serving.features.history import History
from tutortrace.serving.features.student_cache import Student
from tutortrace.serving.files.logs.answer_table import AnswerTable
from tutortrace.serving.live.model import LiveModel
from tutortrace.serving.live.prior import LivePrior
from tutortrace.serving.live.replay import LearningReplay
from tutortrace.serving.live.stored import StoredLiveModel
from tutortrace.serving.store import histories, status
from tutortrace.serving.store.catalogue import CatalogueSnapshot
from tutortrace.serving.store.database import Database


class ImportReplay:
    def __init__(
        self,
        database: Database,
        log: AnswerTable,
        prior: LivePrior,
        student_ids: list[str],
        new: np.ndarray | None,
    ) -> None:
        """`new` holds the positions of the answers that the store lacks, unless it is empty."""
        self._log, self._new = log, None if new is None else np.sort(new)
        self._replay: LearningReplay | None = None
        self.model: LiveModel | None = None  # it knows the items as the import will leave them
        if new is not None and not len(new):
            return
        live, before = StoredLiveModel(prior, cache_bytes=0), {}
        with database.read() as connection:
            catalogue = CatalogueSnapshot().refreshed(connection)
            live.catch_up(connection, status.read(connection).live_version, catalogue)
            merged = log.catalogue(catalogue.items)
            live.model.items.describe([merged[i] for i in {u.item_id: 0 for u in log.item_updates}])
            for history in self._histories() if new is not None else ():
                for number in np.unique(history.student).tolist():
                    counters = histories.counters(connection, student_ids[number])
                    before[number] = live.students(Student(connection, counters, catalogue)).current
        self.model = live.model
        with log.little_memory():
            self._replay = LearningReplay.of(live.model, log.item_ids, self._histories(), before)

    def _histories(self) -> Iterator[History]:
        pieces = self._log.pieces(np.arange(len(self._log.student_ids)))
        return filter(len, map(self._history, pieces))

    def _history(self, students: np.ndarray) -> History:
        history = self._log.history(students)
        if self._new is None:
            return history
        nearest = self._new[self._new.searchsorted(history.position).clip(max=len(self._new) - 1)]
        return history[nearest == history.position]

    def estimates(self, students: np.ndarray) -> dict[int, bytes]:
        """Returns the estimates of these students' new answers, by position."""
        if self._replay is None or not len(history := self._history(students)):
            return {}
        found = estimates.pack(self._replay.estimated(history).estimates)
        return dict(zip(history.position.tolist(), found, strict=True))
