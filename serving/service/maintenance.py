"""Looking after the store."""

from pathlib import Path

from tutortrace.serving.service.part import ServicePart


class MaintenanceService(ServicePart):
    def format_version(self) -> str:
        return self.database.revision

    def backup(self, target: Path) -> None:
        self.database.backup(target)

    def close(self) -> None:
        self.database.engine.dispose()
