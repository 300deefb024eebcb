"""What the product does, with no word of HTTP. Routes and commands call only this."""

from copy import copy
from typing import TYPE_CHECKING

from tutortrace.schemas.roles import OPERATOR, Key
from tutortrace.serving.engine.steps import Engine
from tutortrace.serving.engine.worker import Worker
from tutortrace.serving.service.alerts import AlertService
from tutortrace.serving.service.answers import AnswerService
from tutortrace.serving.service.bank import BankService
from tutortrace.serving.service.classes import ClassService
from tutortrace.serving.service.imports import ImportService
from tutortrace.serving.service.items import ItemService
from tutortrace.serving.service.keys import KeyService
from tutortrace.serving.service.maintenance import MaintenanceService
from tutortrace.serving.service.models import ModelService
from tutortrace.serving.service.predictions import PredictionService
from tutortrace.serving.service.scope import Scope
from tutortrace.serving.service.settler import Settler
from tutortrace.serving.service.similarity import SimilarityService
from tutortrace.serving.service.skills import SkillService
from tutortrace.serving.service.students import StudentService
from tutortrace.serving.service.tutoring import TutoringService
from tutortrace.serving.service.watcher import Watcher
from tutortrace.serving.service.xapi import StatementService
from tutortrace.serving.settings import Settings
from tutortrace.serving.store.database import Database

if TYPE_CHECKING:
    from tutortrace.serving.service.files import FileService


class Service:
    """Opening it loads no model. Call `worker.refresh()` before asking for predictions."""

    def __init__(self, settings: Settings, finish_upgrade: bool = True) -> None:
        self.settings = settings
        self.worker = Worker(Database.open(settings), settings)
        self.models = ModelService(self.worker)
        self.keys = KeyService(self.worker)
        self.maintenance = MaintenanceService(self.worker)
        self.settler = Settler(self.worker)
        self.watcher = Watcher(self.worker)
        self.engine = Engine(self.worker)
        self._act_for(OPERATOR)
        if finish_upgrade:
            self.maintenance.finish_upgrade()

    def for_key(self, key: Key) -> "Service":
        """Returns the same service, reaching only what this key does."""
        service = copy(self)
        service._act_for(key)
        return service

    def close(self) -> None:
        self.settler.stop()
        self.engine.close()
        self.worker.database.close()

    def _act_for(self, key: Key) -> None:
        self.key = key
        self.scope = scope = Scope(self.worker, self.engine, key)
        self.answers = AnswerService(scope)
        self.statements = StatementService(scope, self.answers)
        self.students = StudentService(scope)
        self.classes = ClassService(scope, self.students)
        self.imports = ImportService(scope, self.statements, self.classes)
        self.items = ItemService(scope)
        self.skills = SkillService(scope)
        self.bank = BankService(scope)
        self.alerts = AlertService(scope, self.watcher)
        self.predictions = PredictionService(scope, self.alerts)
        self.similarity = SimilarityService(scope)
        self.tutoring = TutoringService(scope)

    @property
    def files(self) -> "FileService":
        """Imported on first use, so that a serving worker does not hold DuckDB in memory."""
        from tutortrace.serving.service.files import FileService

        return FileService(self.scope)
