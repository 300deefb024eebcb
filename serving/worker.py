"""What one worker holds in memory. All of it can be rebuilt from the database."""

import threading

import sqlalchemy as sa

from tutortrace.schemas.api import BASELINE
from tutortrace.schemas.tables import state
from tutortrace.serving import scratch
from tutortrace.serving.baseline import Baseline, SkillIndex
from tutortrace.serving.mastery import Practice
from tutortrace.serving.model import Model
from tutortrace.serving.predictor import Predictor
from tutortrace.serving.settings import Settings
from tutortrace.serving.shelf import Shelf
from tutortrace.serving.similarity import VectorIndex
from tutortrace.serving.store import histories, registry
from tutortrace.serving.store.catalogue import Snapshot
from tutortrace.serving.store.database import Database
from tutortrace.serving.student_cache import Student, StudentCache

Serving = Baseline | Predictor


class Worker:
    def __init__(self, database: Database, settings: Settings) -> None:
        self.database, self.settings = database, settings
        self.serving: Serving = Baseline()  # a request reads this once, and so meets one version
        self._cache_bytes = settings.cache_mb * 2**20
        self.practice = StudentCache(Practice(), Practice.advanced, self._cache_bytes // 8)
        self._catalogue, self._shelf, self._erasures = Snapshot(), Shelf(), 0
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
            if version != self.serving.version:
                following = Baseline() if version == BASELINE else self._load(version)
                following.index = following.index.refreshed(self._catalogue)
                self.serving = following

    def _load(self, version: str) -> Predictor:
        bundle, settings = registry.load(self.database, version), self.settings
        model = Model.load(version, bundle, settings.device, settings.threads, settings.batching)
        return Predictor(model, self._cache_bytes - self._cache_bytes // 8)

    def forget_students(self) -> None:
        self.serving.forget_students()
        self.practice.clear()
        scratch.sweep(self.settings.home)

    def student(self, connection: sa.Connection, student_id: str) -> Student:
        standing = histories.standing(connection, student_id)
        return Student(
            connection, standing, self.catalogue(connection, standing.catalogue_revision)
        )

    def catalogue(self, connection: sa.Connection, revision: int | None = None) -> Snapshot:
        """The catalogue as the connection sees it, or newer."""
        if revision is None or revision > self._catalogue.revision:
            with self._cataloguing:
                self._catalogue = self._catalogue.refreshed(connection)
        return self._catalogue

    def shelf(self, catalogue: Snapshot) -> Shelf:
        """Of exactly this revision."""
        shelf = self._shelf
        if shelf.revision != catalogue.revision:
            with self._indexing:
                current = self._shelf.revision == catalogue.revision
                shelf = self._shelf if current else Shelf.of(catalogue)
                self._shelf = max(shelf, self._shelf, key=lambda either: either.revision)
        return shelf

    def index(self, serving: Serving, catalogue: Snapshot) -> SkillIndex | VectorIndex:
        """Of this revision, or a newer one."""
        if serving.index.revision < catalogue.revision:
            with self._indexing:
                if serving.index.revision < catalogue.revision:
                    serving.index = serving.index.refreshed(catalogue)
        return serving.index
