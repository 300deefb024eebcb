"""The model registry. A bundle is loaded and run before it is registered or allowed to serve."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from typing import NamedTuple

import sqlalchemy as sa

from tutortrace.schemas import api, clock
from tutortrace.schemas.comparison import Comparison
from tutortrace.schemas.errors import BusyError, ConflictError, TutorTraceError
from tutortrace.serving.engine import relearning
from tutortrace.serving.model.inference.bundle import REPORT, Bundle
from tutortrace.serving.model.inference.loading import LoadedBundle
from tutortrace.serving.service import processes
from tutortrace.serving.service.part import OperatorPart
from tutortrace.serving.settings import Settings
from tutortrace.serving.store import registry, trainings, watches
from tutortrace.serving.store.answers import recent
from tutortrace.serving.store.derived import backlog

STORE_ERRORS = sa.exc.SQLAlchemyError, OSError, BusyError
_COMPARING = threading.Lock()


class HealthMetrics(NamedTuple):
    """A moment is 0 where there has been none."""

    last_answer: int
    model_trained: int
    trainings: dict[str, int]  # the last moment of each outcome
    alerts: int


class ModelService(OperatorPart):
    def add(self, bundle: Bundle) -> str:
        LoadedBundle.load("", bundle)
        return registry.add(self.database, bundle.files, list(bundle.items().values()))

    def bundle(self, version: str) -> Bundle:
        return Bundle.parse(registry.files(self.database, version))

    def report(self, version: str) -> bytes:
        return self.bundle(version).contents[REPORT]

    def promoted(self) -> str:
        with self.database.read() as connection:
            return registry.current(connection)

    def readiness(self) -> api.Readiness:
        """Raises if the promoted model cannot be loaded, or an upgrade is not finished."""
        if relearning.is_pending(self.database):
            raise BusyError("The stored answers are being learned.", code="upgrading")
        predictor = self.worker.ready()
        with self.database.read() as connection:
            settled = backlog.read(connection).is_settled
        return api.Readiness(
            model_version=predictor.version, device=predictor.device, settled=settled
        )

    def listed(self) -> api.ModelList:
        with self.database.read() as connection:
            return registry.listed(connection)

    def promote(
        self, version: str, *, replacing: str | None = None, serving: str | None = None
    ) -> None:
        """Only if the version `serving` does. With `replacing`, that must not be pinned either."""
        self._verify(version)
        registry.promote(self.database, version, replacing=replacing, expected=serving)

    def rollback(self, serving: str | None = None, to: str | None = None) -> str:
        """Returns the version that serves now."""
        return registry.rollback(self.database, self._verify, serving, to)

    @contextmanager
    def recorded_training(self) -> Iterator[Callable[..., None]]:
        """Yields the function that records the run's outcome, version and detail.

        An error is recorded as a failure, and so is a silence.
        """
        with self.database.write() as connection:
            number, has_ended = trainings.begin(connection), threading.Event()

        def end(outcome: str, version: str | None = None, detail: str | None = None) -> None:
            with self.database.write() as connection:
                trainings.end(connection, number, outcome, version, detail)

        def beat() -> None:
            while not has_ended.wait(trainings.HEARTBEAT_SECONDS):
                with suppress(*STORE_ERRORS), self.database.write() as connection:
                    trainings.keep_alive(connection, number)

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield end
        except BaseException as error:
            with suppress(*STORE_ERRORS):  # the first error is the one to tell
                end("failed", detail=_cause(error))
            raise
        finally:
            has_ended.set()

    def compare(self, version: str, against: str | None = None) -> Comparison:
        """Replays the store in a process of its own, since that takes memory and time."""
        against = against or self.promoted()
        with self.database.read() as connection:  # a mistake needs no process
            for each in {version, against} - {api.BASELINE}:
                registry.stored_manifest(connection, each)
        if not _COMPARING.acquire(blocking=False):
            raise BusyError("Another comparison is running.", code="busy")
        try:
            with ProcessPoolExecutor(1, processes.context(), processes.end_with_worker) as process:
                return process.submit(_compare, self.settings, version, against).result()
        except BrokenExecutor:
            message = "The comparison took too much memory. Use `tutortrace models compare`."
            raise ConflictError(message, code="store_too_large") from None
        finally:
            _COMPARING.release()

    def health_metrics(self) -> HealthMetrics:
        predictor = self.worker.view().predictor
        with self.database.read() as connection:
            return HealthMetrics(
                last_answer=recent.last_arrival(connection) or 0,
                model_trained=predictor.trained_at,
                trainings=trainings.last_moments(connection),
                alerts=len(watches.held(connection)),
            )

    def unpin(self) -> None:
        registry.unpin(self.database)

    def prune(self, keep: int, days: int) -> list[str]:
        return registry.prune(self.database, keep, clock.now() - days * clock.DAY_MS)

    def _verify(self, version: str) -> None:
        LoadedBundle.load(version, self.bundle(version))


def _cause(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt | SystemExit):
        return trainings.CUT_OFF
    if isinstance(error, sa.exc.SQLAlchemyError):  # whose text may quote students' rows
        return type(error).__name__
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    text = str(error).partition("\n")[0]
    return text if isinstance(error, TutorTraceError) else f"{type(error).__name__}: {text[:300]}"


def _compare(settings: Settings, version: str, against: str) -> Comparison:
    from tutortrace.serving.service.evaluation import gate  # and so DuckDB, which a worker lacks

    return gate.compare(settings, version, against)
