"""What a run keeps on the disk, so that it can go on with the same answers after a kill."""

import hashlib
import json
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel

from tutortrace.schemas import clock
from tutortrace.schemas.errors import ConflictError, TutorTraceError
from tutortrace.serving.files.logs.snapshot import Snapshot, copied_items, save_copy
from tutortrace.serving.model.inference.bundle import Bundle
from tutortrace.serving.permissions import make_private_folder
from tutortrace.serving.scratch import ANSWER_COPIES, RUNS
from tutortrace.serving.store.answers import snapshots
from tutortrace.serving.store.database import Database
from tutortrace.serving.store.items import catalogue
from tutortrace.training.data.sources import Logs, Sources
from tutortrace.training.runtime.run import STALE_DAYS

RECORD, PARENT = "run.json", "parent"


class RunRecord(BaseModel):
    """What was asked for, and the state of the sources when they were read."""

    began: int
    chosen: dict[str, Any]  # the settings
    out: Path | None
    promote: bool
    files: list[tuple[str, int, int]]  # each one's name, size and time of change
    checksum: snapshots.Checksum | None  # of the store, if that is the source
    erasures: int

    @classmethod
    def of(
        cls,
        sources: Sources,
        database: Database,
        chosen: dict[str, Any],
        out: Path | None,
        promote: bool,
    ) -> "RunRecord":
        with database.read() as connection:
            return cls(
                began=clock.now(),
                chosen=chosen,
                out=out and out.resolve(),
                promote=promote,
                files=_file_states(sources),
                checksum=None if sources.log else snapshots.checksum(connection),
                erasures=snapshots.erasures(connection),
            )

    @property
    def settings(self) -> dict[str, Any]:
        """A store is read as of the start, so that the manifest says which answers it had."""
        return ({"as_of": self.began} if self.checksum else {}) | self.chosen


class SavedRun:
    def __init__(self, folder: Path) -> None:
        self.folder, self._answers = folder, folder / ANSWER_COPIES

    @classmethod
    def of_command(
        cls, home: Path, sources: Sources, chosen: dict[str, Any], parent: Bundle | None
    ) -> "SavedRun":
        """The folder is named after all that makes two commands the same."""
        paths = [
            path and str(path.resolve()) for path in (sources.log, sources.items, sources.test)
        ]
        settings = {name: value for name, value in chosen.items() if name != "device"}
        identity = [paths, repr(sources.options), settings, parent and parent.manifest.checksums]
        text = json.dumps(identity, sort_keys=True, default=str)
        return cls(home / RUNS / hashlib.sha256(text.encode()).hexdigest()[:20])

    @classmethod
    def cut_off(cls, home: Path) -> list["SavedRun"]:
        """Returns the runs that did not finish, the latest first. It removes stale ones."""
        runs = []
        for run in map(cls, (home / RUNS).glob("*/")):
            try:
                with FileLock(run.folder / "lock", timeout=0):
                    record = run.folder / RECORD
                    if (
                        record.exists()
                        and time.time() - record.stat().st_mtime < STALE_DAYS * 86_400
                    ):
                        runs.append((record.stat().st_mtime, run))
                    else:
                        shutil.rmtree(run.folder)
            except Timeout:  # it is running
                continue
        return [run for _, run in sorted(runs, key=lambda pair: -pair[0])]

    @contextmanager
    def held(self) -> Iterator[None]:
        """A user's mistake leaves nothing to resume."""
        make_private_folder(self.folder)
        try:
            lock = FileLock(self.folder / "lock", timeout=0).acquire()
        except Timeout:
            raise ConflictError("The same training is running already.", code="running") from None
        with lock:
            try:
                yield
            except TutorTraceError:
                self.discard()
                raise

    @property
    def record(self) -> RunRecord | None:
        file = self.folder / RECORD
        return RunRecord.model_validate_json(file.read_bytes()) if file.exists() else None

    @property
    def parent(self) -> Bundle | None:
        return Bundle.read(self.folder / PARENT) if (self.folder / PARENT).exists() else None

    def save(self, record: RunRecord, logs: Logs, parent: Bundle | None) -> None:
        """The record is written last, so a run that has one is whole."""
        (self.folder / RECORD).unlink(missing_ok=True)
        for name, log in zip(("log", "test"), logs, strict=True):
            if log is not None:
                save_copy(log, self._answers / name)
        if parent:
            parent.write(self.folder / PARENT)
        (self.folder / "partial").write_text(record.model_dump_json())
        (self.folder / "partial").replace(self.folder / RECORD)

    def read(self, folder: Path) -> Logs:
        (self.folder / RECORD).touch()
        log, test = self._answers / "log", self._answers / "test"
        tested = Snapshot.of_copy(test, folder / "test") if test.exists() else None
        return Snapshot.of_copy(log, folder / "log"), tested

    def has_lost_its_answers(self, record: RunRecord, database: Database) -> bool:
        """They must not outlive an erasure."""
        with database.read() as connection:
            return snapshots.erasures(connection) != record.erasures or not self._answers.exists()

    def is_outdated(self, record: RunRecord, sources: Sources, database: Database) -> bool:
        """Whether its files, or the stored answers and items that it has, were changed since."""
        if record.files != _file_states(sources):
            return True
        if record.checksum is None:
            return False
        with database.read() as connection:
            checksum = snapshots.checksum(connection, record.checksum.last_answer)
            items = {} if sources.items else catalogue.everything(connection)
        copied = copied_items(self._answers / "log")
        is_retagged = any(items.get(item.item_id, item).tags != item.tags for item in copied)
        return is_retagged or checksum != record.checksum

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def _file_states(sources: Sources) -> list[tuple[str, int, int]]:
    files = [f for path in sources.files for f in (path, *sorted(path.rglob("*"))) if f.is_file()]
    return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
