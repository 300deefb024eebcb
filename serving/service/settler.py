"""Decides when and where the store is relearned after a change."""

import time

from tutortrace.serving.engine.settling import LARGE_STORE, Pace, settle
from tutortrace.serving.engine.worker import Worker
from tutortrace.serving.service import processes
from tutortrace.serving.service.part import OperatorPart
from tutortrace.serving.settings import Settings
from tutortrace.serving.store.database import Database
from tutortrace.serving.store.derived import backlog

PATIENCE_SECONDS = 30  # that it waits at most for a run of changes to end


class Settler(OperatorPart):
    def __init__(self, worker: Worker) -> None:
        super().__init__(worker)
        self._pace = Pace()
        self._last_seen: backlog.Backlog | None = None
        self._unsettled_since: float | None = None

    def is_settled(self) -> bool:
        with self.database.read() as connection:
            return backlog.read(connection).is_settled

    def poll(self) -> None:
        """A serving worker calls this. It returns once it has done any work, and rested."""
        with self.database.read() as connection:
            due, is_taken = backlog.read(connection), backlog.is_leased(connection)
        before, self._last_seen = self._last_seen, due
        if due.is_settled or is_taken:
            self._unsettled_since = None
            return
        self._unsettled_since = self._unsettled_since or time.monotonic()
        is_changing = before is None or before[1:] != due[1:]
        if is_changing and time.monotonic() - self._unsettled_since < PATIENCE_SECONDS:
            return
        self._unsettled_since = None
        self._pace.start()
        try:
            if due.answers > LARGE_STORE and (due.needs_replay or due.has_new_rules):
                self._settle_in_a_process()
            else:
                settle(self.worker, self._pace)
        finally:
            self._pace.rest()

    def _settle_in_a_process(self) -> None:
        process = processes.context().Process(target=_settle, args=(self.settings,), daemon=True)
        process.start()
        while process.is_alive() and not self._pace.stopping.is_set():
            process.join(self.settings.poll_seconds)
        if self._pace.stopping.is_set():
            process.kill()
        elif process.exitcode:
            raise ChildProcessError(f"its process ended with the status {process.exitcode}")
        self._pace.start()  # the process has taken its own rests

    def settle_if_quick(self) -> None:
        """A command calls this, since no service may be running. A large store is left to one."""
        with self.database.read() as connection:
            due = backlog.read(connection)
        if not due.is_settled and due.answers <= LARGE_STORE:
            settle(self.worker, Pace(share=1))

    def stop(self) -> None:
        self._pace.stopping.set()


def _settle(settings: Settings) -> None:
    processes.end_with_worker()
    settle(Worker(Database.open(settings), settings), Pace())
