"""What one worker holds in memory. All of it can be rebuilt from the database."""

import threading

import sqlalchemy as sa

from tutortrace.schemas.api import BASELINE
from tutortrace.schemas.tables import state
from tutortrace.serving.features.student_cache import Student, StudentCache
from tutortrace.serving.files import scratch
from tutortrace.serving.inference.baseline import BaselinePredictor
from tutortrace.serving.inference.bundle import Bundle
from tutortrace.serving.inference.bundle_predictor import BundlePredictor
from tutortrace.serving.inference.loading import LoadedBundle
from tutortrace.serving.inference.predictor import Predictor
from tutortrace.serving.inference.similarity import SimilarityIndex
from tutortrace.serving.settings import Settings
from tutortrace.serving.store import histories, registry
from tutortrace.serving.store.catalogue import CatalogueSnapshot
from tutortrace.serving.store.database import Database
from tutortrace.serving.store.pseudonyms import Pseudonyms
from tutortrace.serving.tutoring.catalogue_index import CatalogueIndex
from tutortrace.serving.tutoring.mastery import Practice


class Worker:
    def __init__(self, database: Database, settings: Settings) -> None:
        self.database, self.settings = database, settings
        self.pseudonyms = Pseudonyms(database, settings.hash_emails)
        # A request reads this once, so that it meets one version.
        self.predictor: Predictor = BaselinePredictor()
        self._cache_bytes = settings.cache_mb * 2**20
        self.practice = StudentCache(Practice(), Practice.advanced, self._cache_bytes // 8)
        self._catalogue, self._catalogue_index, self._erasures = (
            CatalogueSnapshot(),
            CatalogueIndex(),
            0,
        )
        self._loading, self._cataloguing, self._indexing = (threading.Lock() for _ in range(3))

    def refresh(self) -> None:
        """Swaps in the promoted model, once it is loaded and warm."""
        with self._loading:
            with self.database.read() as connection:
                version = registry.current(connection)
                erasures = connection.execute(sa.select(state.c.erasures)).scalar_one()
                self.catalogue(connection)
            if erasures != self._erasures:
                self._erasures = erasures
                self.forget_students()
            if version != self.predictor.version:
                following = BaselinePredictor() if version == BASELINE else self._load(version)
                following.index = following.index.refreshed(self._catalogue)
                self.predictor = following

    def _load(self, version: str) -> Predictor:
        bundle, settings = Bundle.parse(registry.files(self.database, version)), self.settings
        model = LoadedBundle.load(
            version, bundle, settings.device, settings.threads, settings.batching
        )
        return BundlePredictor(model, self._cache_bytes - self._cache_bytes // 8)

    def forget_students(self) -> None:
        self.predictor.forget_students()
        self.practice.clear()
        scratch.sweep(self.settings.home)

    def student(self, connection: sa.Connection, student_id: str) -> Student:
        counters = histories.counters(connection, self.pseudonyms.stored_id(student_id))
        return Student(
            connection, counters, self.catalogue(connection, counters.catalogue_revision)
        )

    def catalogue(
        self, connection: sa.Connection, revision: int | None = None
    ) -> CatalogueSnapshot:
        """The catalogue as the connection sees it, or newer."""
        if revision is None or revision > self._catalogue.revision:
            with self._cataloguing:
                self._catalogue = self._catalogue.refreshed(connection)
        return self._catalogue

    def catalogue_index(self, catalogue: CatalogueSnapshot) -> CatalogueIndex:
        """Of exactly this revision."""
        catalogue_index = self._catalogue_index
        if catalogue_index.revision != catalogue.revision:
            with self._indexing:
                current = self._catalogue_index.revision == catalogue.revision
                catalogue_index = self._catalogue_index if current else CatalogueIndex.of(catalogue)
                self._catalogue_index = max(
                    catalogue_index, self._catalogue_index, key=lambda either: either.revision
                )
        return catalogue_index

    def index(self, predictor: Predictor, catalogue: CatalogueSnapshot) -> SimilarityIndex:
        """Of this revision, or a newer one."""
        if predictor.index.revision < catalogue.revision:
            with self._indexing:
                if predictor.index.revision < catalogue.revision:
                    predictor.index = predictor.index.refreshed(catalogue)
        return predictor.index
