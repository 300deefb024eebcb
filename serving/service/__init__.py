"""What the product does, with no word of HTTP. Routes and commands call only this."""

from functools import cached_property
from typing import TYPE_CHECKING

from tutortrace.serving.service.answers import AnswerService
from tutortrace.serving.service.items import ItemService
from tutortrace.serving.service.keys import KeyService
from tutortrace.serving.service.maintenance import MaintenanceService, finish_upgrade
from tutortrace.serving.service.models import ModelService
from tutortrace.serving.service.predictions import PredictionService
from tutortrace.serving.service.tutoring import TutoringService
from tutortrace.serving.service.xapi import StatementService
from tutortrace.serving.settings import Settings
from tutortrace.serving.store.database import Database
from tutortrace.serving.worker import Worker

if TYPE_CHECKING:
    from tutortrace.serving.service.files import FileService
    from tutortrace.serving.service.imports import ImportService


class Service:
    """Opening it loads no model. Call `worker.refresh()` before asking for predictions."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.worker = Worker(Database.open(settings), settings)
        finish_upgrade(self.worker)
        self.answers = AnswerService(self.worker)
        self.statements = StatementService(self.worker, self.answers)
        self.items = ItemService(self.worker)
        self.predictions = PredictionService(self.worker)
        self.tutoring = TutoringService(self.worker)
        self.models = ModelService(self.worker)
        self.keys = KeyService(self.worker)
        self.maintenance = MaintenanceService(self.worker)

    @cached_property
    def files(self) -> "FileService":
        """Imported on first use, so that a serving worker does not hold DuckDB in memory."""
        from tutortrace.serving.service.files import FileService

        return FileService(self.worker)

    @cached_property
    def imports(self) -> "ImportService":
        from tutortrace.serving.service.imports import ImportService

        return ImportService(self.worker)
