"""Where a training run's answers come from: a file or the store, and perhaps a test file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tutortrace.schemas import clock
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.catalogue.item_file import read_item_file
from tutortrace.serving.files.logs.answer_table import AnswerTable
from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.files.logs.snapshot import Snapshot, save_copy
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.files.writing.outputs import require_safe
from tutortrace.serving.store.database import Database

Logs = tuple[AnswerTable, AnswerTable | None]  # to train on, and to test on


@dataclass(frozen=True)
class Sources:
    log: Path | None  # None: the store
    options: ReadOptions
    items: Path | None = None
    test: Path | None = None

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.log, self.items, self.test) if path]

    def read(
        self,
        database: Database | None,
        folder: Path,
        settings: Mapping[str, Any],
        warn: Callable[[str], None],
    ) -> Logs:
        """Of the settings, `since` and `as_of` bound the answers to train on."""
        period = settings.get("since"), settings.get("as_of")
        log, test, options = self._training_log(database, folder, period, warn), None, self.options
        if not len(log):
            first, last = (moment and clock.to_iso(moment) for moment in period)
            raise TutorTraceError(
                f"{self.log or 'The store'} has no answers"
                + f" from {first}" * bool(first)
                + f" up to {last}" * bool(last)
                + ("." if self.log or first else ". Name a LOG file, or import one first.")
            )
        if self.test:
            bad_rows = options.bad_rows and options.bad_rows.with_stem(
                f"{options.bad_rows.stem}-test"
            )
            require_safe([bad_rows], [self.log])
            test = Log(self.test, folder / "test", replace(options, bad_rows=bad_rows), self.items)
            if shared := len(set(test.student_ids) & set(log.student_ids)):
                warn(f"Students of the test file are left out of training: {shared:,} of them.")
        for note in dict.fromkeys(log.notes + (test.notes if test else [])):
            warn(note)
        return log, test

    def _training_log(
        self,
        database: Database | None,
        folder: Path,
        period: tuple[int | None, int | None],
        warn: Callable[[str], None],
    ) -> AnswerTable:
        if self.log is None:
            assert database
            stored = Snapshot.of_store(database, folder / "log", *period)
            if self.items:
                stored.item_updates += read_item_file(stored.db, self.items, self.options).items
            return stored
        log = Log(self.log, folder / "log", self.options, self.items)
        if not any(period):
            return log
        for note in log.notes:
            warn(note)
        save_copy(log, folder / "whole")
        return Snapshot.of_copy(folder / "whole", folder / "period", *period)
