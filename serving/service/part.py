"""The two kinds of part that the service has."""

from tutortrace.serving.engine.worker import Worker
from tutortrace.serving.service.scope import Scope


class ScopedPart:
    """One that meets students or items, on behalf of a key."""

    def __init__(self, scope: Scope) -> None:
        self.scope, self.database, self.settings = scope, scope.database, scope.settings


class OperatorPart:
    """One that looks after the whole installation. Only admins' routes may call it."""

    def __init__(self, worker: Worker) -> None:
        self.worker, self.database, self.settings = worker, worker.database, worker.settings
