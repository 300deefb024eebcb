"""Looking after the store."""

import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path

from tutortrace.serving.engine import relearning
from tutortrace.serving.engine.audit import audit
from tutortrace.serving.engine.restoring import carry_removals
from tutortrace.serving.engine.worker import Worker
from tutortrace.serving.scratch import scratch
from tutortrace.serving.service.part import OperatorPart
from tutortrace.serving.settings import Settings
from tutortrace.serving.store import status
from tutortrace.serving.store.backends import backups
from tutortrace.serving.store.backends.sqlite import Sqlite
from tutortrace.serving.store.database import Database, backend_of, url_of
from tutortrace.serving.store.derived import backlog
from tutortrace.serving.store.restoring import sqlite
from tutortrace.serving.store.restoring.common import Restored

UPGRADE_WAIT_SECONDS, RETRY_SECONDS = 10, 5
STALE = "The store has changed since it was last relearned. A running service does that by itself."

log = logging.getLogger("tutortrace")


class MaintenanceService(OperatorPart):
    _cleared: tuple[object, int] | None = None  # the generation and erasures last cleared

    def format_version(self) -> str:
        return self.database.revision

    def backup(self, target: Path) -> None:
        backups.backup(self.database.backend, target)

    def relearn(self, show: Callable[[float, str], None] = lambda done, note: None) -> int:
        """Makes the live model exactly that of a replay. Returns the number of answers."""
        return relearning.relearn(self.database, self.worker.promoted_prior, show)

    def check(self) -> tuple[int, list[str]]:
        """Returns the number of answers, and how what is derived from them disagrees with them."""
        shortfall = audit(self.database)
        with self.database.read() as connection:
            is_settled = backlog.read(connection).is_settled
        return shortfall.answers, shortfall.problems + ([] if is_settled else [STALE])

    def finish_upgrade(self) -> None:
        """Learns the answers of a store from before the live model, if that is still to do."""
        if relearning.is_pending(self.database):
            self.relearn()

    def begin_upgrade(self) -> None:
        """Does so in a thread, and waits a while. The worker is not ready until it has ended."""

        def finish() -> None:
            while True:
                try:
                    return self.finish_upgrade()
                except Exception as error:  # whatever it is, the next try goes on from there
                    log.warning("The upgrade is not finished: %s", getattr(error, "orig", error))
                    time.sleep(RETRY_SECONDS)

        thread = threading.Thread(target=finish, daemon=True)
        thread.start()
        thread.join(UPGRADE_WAIT_SECONDS)

    def finish_erasures(self) -> bool:
        """Clears erased rows from SQLite's files, and returns whether none is left there.

        Every worker calls this as it polls. It goes by the store's own count, so it also finishes
        the erasures of a process that was killed.
        """
        if not self.database.file:
            return True
        with self.database.read() as connection:
            now = status.read(connection)
        if now.erasures and (now.generation, now.erasures) != self._cleared:
            if not self.database.empty_log(seconds=0):
                return False
            self._cleared = now.generation, now.erasures
        return True


def restore(settings: Settings, source: Path, keep_copy: bool = True) -> Restored:
    """Needs no `Service`, which a damaged store would not open."""
    store, save_in = backend_of(url_of(settings)), settings.home if keep_copy else None
    with scratch(settings.home) as folder:
        if isinstance(store, Sqlite):
            restored = sqlite.restore(store, source, folder, carry_removals, save_in)
        else:
            from tutortrace.serving.store.restoring import postgres  # which needs the extra

            restored = postgres.restore(store, source, folder, carry_removals, save_in)
    store.engine.dispose()
    maintenance = MaintenanceService(Worker(Database.open(settings), settings))
    maintenance.finish_upgrade()
    maintenance.database.close()
    return restored
