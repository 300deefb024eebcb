"""The model registry. A bundle is loaded and run before it is registered or allowed to serve."""

from tutortrace.schemas import api
from tutortrace.serving.inference.bundle import REPORT, Bundle
from tutortrace.serving.inference.loading import LoadedBundle
from tutortrace.serving.service.part import OperatorPart
from tutortrace.serving.store import registry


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
        """Raises if the promoted model cannot be loaded."""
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

    def rollback(self, serving: str | None = None) -> str:
        """Returns the version that serves now."""
        return registry.rollback(self.database, self._verify, serving)

    def unpin(self) -> None:
        registry.unpin(self.database)

    def prune(self, keep: int) -> list[str]:
        return registry.prune(self.database, keep)

    def _verify(self, version: str) -> None:
        LoadedBundle.load(version, self.bundle(version))
