"""The model registry. A bundle is loaded and run before it is registered or allowed to serve."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import sqlalchemy as sa

from tutortrace.schemas import api
from tutortrace.schemas.errors import BusyError, TutorTraceError
from tutortrace.serving.engine import relearning
from tutortrace.serving.model.inference.bundle import REPORT, Bundle
from tutortrace.serving.model.inference.loading import LoadedBundle
from tutortrace.serving.service.part import OperatorPart
from tutortrace.serving.store import registry, trainings
from tutortrace.serving.store.answers import recent
from tutortrace.serving.tutoring.quality import current_alerts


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
        return api.Readiness(model_version=predictor.version, device=predictor.device)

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

        An error is recorded as a failure. A run that is killed stays `started`.
        """
        with self.database.write() as connection:
            number = trainings.begin(connection)

        def end(outcome: str, version: str | None = None, detail: str | None = None) -> None:
            with self.database.write() as connection:
                trainings.end(connection, number, outcome, version, detail)

        try:
            yield end
        except BaseException as error:
            with suppress(sa.exc.SQLAlchemyError, OSError):  # the first error is the one to tell
                is_told = isinstance(error, TutorTraceError)
                end("failed", detail=str(error) if is_told else type(error).__name__)
            raise

    def health_metrics(self) -> HealthMetrics:
        predictor = self.worker.view().predictor
        with self.database.read() as connection:
            return HealthMetrics(
                last_answer=recent.last_arrival(connection) or 0,
                model_trained=predictor.trained_at,
                trainings=trainings.last_moments(connection),
                alerts=len(current_alerts(connection, predictor)),
            )

    def unpin(self) -> None:
        registry.unpin(self.database)

    def prune(self, keep: int) -> list[str]:
        return registry.prune(self.database, keep)

    def _verify(self, version: str) -> None:
        LoadedBundle.load(version, self.bundle(version))
