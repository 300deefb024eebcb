"""The live model's estimates for the answers that an import is about to store."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from tutortrace.schemas.stored import Batches
from tutortrace.schemas.tables import UNTIMED
from tutortrace.serving.engine.worker import live_caches
from tutortrace.serving.files.logs.answer_table import AnswerTable
from tutortrace.serving.model.catalogue import Catalogue
from tutortrace.serving.model.features import estimates
from tutortrace.serving.model.features.history import History
from tutortrace.serving.model.live.prior import LivePrior
from tutortrace.serving.model.live.replay import LearningReplay
from tutortrace.serving.store import status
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
        """`new` has the positions of the answers that the store lacks, in order. None is all."""
        self._log, self._new = log, new
        self._latest: tuple[np.ndarray, History] | None = None
        self._replay: LearningReplay | None = None
        self.catalogue, self.late_before = Catalogue(), UNTIMED  # as before the import
        if new is not None and not len(new):
            return
        caches, before = live_caches(database, prior), {}
        self.catalogue, self.late_before = caches.catalogue, caches.late_before()
        merged = log.catalogue(dict(caches.catalogue))
        described = [merged[item_id] for item_id in {u.item_id: 0 for u in log.item_updates}]
        caches.predictor.follow(caches.catalogue.with_items(described))  # as the import leaves them
        for history in self._histories() if new is not None else ():
            students = {
                number: student_ids[number] for number in np.unique(history.student).tolist()
            }
            with database.read() as connection:
                rows = status.read(connection, students.values()).students
            for number, student_id in students.items():
                before[number] = caches.students.load(
                    rows[student_id], caches.catalogue
                ).state.beliefs
        with log.little_memory():
            model = caches.predictor.live
            self._replay = LearningReplay.of(model, log.item_ids, self._histories(), before)

    def _histories(self) -> Iterator[History]:
        pieces = self._log.pieces(np.arange(len(self._log.student_ids)))
        return filter(len, map(self._history, pieces))

    def _history(self, students: np.ndarray) -> History:
        history = self._log.history(students)
        if self._new is None:
            return history
        nearest = self._new[self._new.searchsorted(history.position).clip(max=len(self._new) - 1)]
        return history[nearest == history.position]

    @cached_property
    def _positions(self) -> np.ndarray:
        if self._new is not None:
            return self._new
        query = "SELECT position FROM answers ORDER BY 1"
        return np.asarray(self._log.db.cursor().execute(query).fetchnumpy()["position"])

    def arrivals(self, batches: Batches, last_number: int) -> dict[int, int]:
        """Numbers these answers in the file's order, so that a later replay can keep to it."""
        places = [sent.place for batch in batches.values() for sent in batch]
        numbers = last_number + 1 + self._positions.searchsorted(places)
        return dict(zip(places, numbers.tolist(), strict=True))

    def estimates(self, students: np.ndarray, batches: Batches) -> dict[tuple[str, int], bytes]:
        """Returns those of the new answers among these, by student id and position.

        A long history comes in several calls, with the same array of `students`.
        """
        if self._latest is None or self._latest[0] is not students:
            if self._replay is None or not len(history := self._history(students)):
                return {}
            self._latest = students, self._replay.estimated(history)
        history = self._latest[1]
        names = {sent.place: name for name, batch in batches.items() for sent in batch}
        (wanted,) = np.isin(history.position, list(names)).nonzero()
        places = ((names[place], place) for place in history.position[wanted].tolist())
        return dict(zip(places, estimates.pack(history.estimates[wanted]), strict=True))
