"""Storing a log of answers, and taking it out again."""

from collections.abc import Callable
from typing import Any

from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.service.part import ServicePart
from tutortrace.serving.writing import importing


class ImportService(ServicePart):
    def store(
        self,
        log: Log,
        *,
        append: bool = False,
        show: Callable[[float, str], None] = lambda done, note: None,
    ) -> importing.Imported:
        stored_ids = self.worker.stored_ids(log.student_ids)
        student_ids = [stored_ids[student_id] for student_id in log.student_ids]
        prior = self.worker.promoted_prior()
        return importing.import_log(
            self.database, log, student_ids, prior, append=append, show=show
        )

    def listed(self) -> list[dict[str, Any]]:
        return importing.listed(self.database)

    def undo(self, import_id: int) -> int:
        return importing.undo_import(self.database, import_id)
