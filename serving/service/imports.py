"""Storing a log of answers, and taking it out again."""

from collections.abc import Callable
from typing import Any

from tutortrace.serving.files import importing
from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.service.part import ServicePart


class ImportService(ServicePart):
    def store(
        self,
        log: Log,
        *,
        append: bool = False,
        show: Callable[[float, str], None] = lambda done, note: None,
    ) -> importing.Imported:
        return importing.import_log(
            self.database,
            log,
            self.worker.promoted_prior(),
            append=append,
            stored_id=self.stored_id,
            show=show,
        )

    def listed(self) -> list[dict[str, Any]]:
        return importing.listed(self.database)

    def undo(self, import_id: int) -> int:
        return importing.undo_import(self.database, import_id)
