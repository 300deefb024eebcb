"""The live model's estimates for the answers that an import is about to store."""

from collections.abc import Iterator

import numpy as np

from tutortrace.serving.features import estimates
from tutortrace.serving.features.history import History
from tutortrace.serving.files.logs.answer_table import AnswerTable
from tutortrace.serving.live.prior import LivePrior
from tutortrace.serving.live.replay import LearningReplay
from tutortrace.serving.store import status
from tutortrace.serving.store.database import Database
from tutortrace.serving.worker import live_caches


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
        self._student_ids = student_ids
        self._replay: LearningReplay | None = None
        if new is not None and not len(new):
            return
        caches, before = live_caches(database, prior), {}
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

    def estimates(self, students: np.ndarray) -> dict[tuple[str, int], bytes]:
        """Returns the estimates of these students' new answers, by student id and position."""
        if self._replay is None or not len(history := self._history(students)):
            return {}
        student_ids = map(self._student_ids.__getitem__, history.student.tolist())
        places = zip(student_ids, history.position.tolist(), strict=True)
        return dict(
            zip(places, estimates.pack(self._replay.estimated(history).estimates), strict=True)
        )
