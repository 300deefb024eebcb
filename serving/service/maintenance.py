"""Looking after the store."""

from pathlib import Path

import sqlalchemy as sa

from tutortrace.schemas.tables import state
from tutortrace.serving.files.scratch import scratch
from tutortrace.serving.service.part import ServicePart
from tutortrace.serving.settings import Settings
from tutortrace.serving.store import backups
from tutortrace.serving.store.database import Database, url_of
from tutortrace.serving.worker import Worker


class MaintenanceService(ServicePart):
    _cleared: tuple[int, int] | None = None  # where the store stood when its log was last emptied

    def format_version(self) -> str:
        return self.database.revision

    def backup(self, target: Path) -> None:
        backups.backup(self.database, target)

    def finish_erasures(self) -> bool:
        """Clears erased rows from SQLite's files, and returns whether none is left there.

        Every worker calls this as it polls. It goes by the store's own count, so it also finishes
        the erasures of a process that was killed.
        """
        if not self.database.file:
            return True
        with self.database.read() as connection:
            erasures = connection.execute(sa.select(state.c.erasures)).scalar_one()
            # A restore sets the count back, and changes this.
            restores = connection.exec_driver_sql("PRAGMA schema_version").scalar_one()
        if erasures and (restores, erasures) != self._cleared:
            if not self.database.empty_log(seconds=0):
                return False
            self._cleared = restores, erasures
        return True

    def close(self) -> None:
        self.database.close()


def restore(settings: Settings, source: Path) -> Path | None:
    """Needs no `Service`, which a damaged store would not open. See `backups.restore`."""
    with scratch(settings.home) as folder:
        moved = backups.restore(url_of(settings), source, folder)
    # Opening the store finishes an upgrade: its tables, and then its live model.
    Worker(Database.open(settings), settings).database.close()
    return moved
