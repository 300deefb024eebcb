"""What one worker holds in memory. All of it can be rebuilt from the database."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import sqlalchemy as sa

from tutortrace.schemas.api import BASELINE
from tutortrace.serving.features.student_cache import Student
from tutortrace.serving.files import scratch
from tutortrace.serving.inference.baseline import BaselinePredictor
from tutortrace.serving.inference.bundle import Bundle
from tutortrace.serving.inference.bundle_predictor import BundlePredictor
from tutortrace.serving.inference.loading import LoadedBundle
from tutortrace.serving.inference.predictor import Predictor
from tutortrace.serving.inference.similarity import SimilarityIndex
from tutortrace.serving.live import ledger, relearn
from tutortrace.serving.live.prior import NO_PRIOR, LivePrior
from tutortrace.serving.settings import Settings
from tutortrace.serving.store import histories, recording, registry, status
from tutortrace.serving.store.catalogue import CatalogueSnapshot
from tutortrace.serving.store.database import Database
from tutortrace.serving.store.pseudonyms import Pseudonyms
from tutortrace.serving.tutoring.catalogue_index import CatalogueIndex


@dataclass
class _Holdings:
    """All that was derived from one generation of the store. A restore discards it whole."""

    generation: object
    predictor: Predictor
    catalogue: CatalogueSnapshot = field(default_factory=CatalogueSnapshot)
    catalogue_index: CatalogueIndex = field(default_factory=CatalogueIndex)
    cataloguing: threading.Lock = field(default_factory=threading.Lock)
    indexing: threading.Lock = field(default_factory=threading.Lock)


@dataclass(frozen=True)
class View:
    """The store and the model as one request sees them. It meets one model version throughout."""

    connection: sa.Connection
    predictor: Predictor
    catalogue: CatalogueSnapshot  # as the connection sees it, or newer
    _holdings: _Holdings
    _pseudonyms: Pseudonyms

    def student(self, student_id: str) -> Student:
        counters = histories.counters(self.connection, self._pseudonyms.stored_id(student_id))
        return Student(self.connection, counters, self.catalogue)

    def catalogue_index(self) -> CatalogueIndex:
        """Returns the index of exactly this view's catalogue."""
        held, revision = self._holdings, self.catalogue.revision
        index = held.catalogue_index
        if index.revision != revision:
            with held.indexing:
                current = held.catalogue_index.revision == revision
                index = held.catalogue_index if current else CatalogueIndex.of(self.catalogue)
                if index.revision > held.catalogue_index.revision:
                    held.catalogue_index = index
        return index

    def similarity_index(self) -> SimilarityIndex:
        """Returns the index of this view's catalogue, or of a newer one."""
        predictor, revision = self.predictor, self.catalogue.revision
        if predictor.index.revision < revision:
            with self._holdings.indexing:
                if predictor.index.revision < revision:
                    predictor.index = predictor.index.refreshed(self.catalogue)
        return predictor.index


class Worker:
    def __init__(self, database: Database, settings: Settings) -> None:
        """Finishes an upgrade, if one is pending. Nothing else is loaded until it is needed."""
        self.database, self.settings = database, settings
        self.pseudonyms = Pseudonyms(database, settings.hash_emails)
        self._cache_bytes = settings.cache_mb * 2**20
        self._holdings: _Holdings | None = None
        self._erasures, self._loading = 0, threading.RLock()
        if relearn.pending(database):
            relearn.relearn(database, self.promoted_prior())

    @property
    def predictor(self) -> Predictor:
        if self._holdings is None:
            self.refresh()
        assert self._holdings
        return self._holdings.predictor

    def promoted_prior(self) -> LivePrior:
        """Returns what the promoted bundle brings to the live model, without loading its graphs."""
        with self.database.read() as connection:
            version = registry.current(connection)
        return NO_PRIOR if version == BASELINE else self._bundle(version).live_prior

    @contextmanager
    def reading(self) -> Iterator[View]:
        with self.database.read() as connection:
            yield self.view(connection)

    def record(self, batches: recording.Batches) -> recording.Receipt:
        """Stores the new answers with the live model's estimates, and learns from them."""
        with self.database.write() as connection:
            arrivals, receipt = recording.admit(connection, batches)
            view = self.view(connection)
            students = [Student(connection, own.counters, view.catalogue) for own in arrivals]
            estimates = view.predictor.live.estimate(arrivals, students)
            ledger.apply(connection, recording.record(connection, arrivals, estimates))
        return receipt

    def catalogue(self, connection: sa.Connection) -> CatalogueSnapshot:
        return self.view(connection).catalogue

    def view(self, connection: sa.Connection) -> View:
        """Catches up with the store. In a write transaction, call it before changing any answer."""
        now, held = status.read(connection), self._holdings
        if held is None or held.generation != now.generation:
            held = self._start_afresh(connection, now.generation)
        return self._caught_up(connection, now, held, held.predictor)

    def _caught_up(
        self, connection: sa.Connection, now: status.StoreStatus, held: _Holdings, model: Predictor
    ) -> View:
        if now.catalogue_revision > held.catalogue.revision:
            with held.cataloguing:
                held.catalogue = held.catalogue.refreshed(connection)
        catalogue = held.catalogue
        model.live.catch_up(connection, now.live_version, catalogue)
        return View(connection, model, catalogue, held, self.pseudonyms)

    def _start_afresh(self, connection: sa.Connection, generation: object) -> _Holdings:
        with self._loading:
            if self._holdings is None or self._holdings.generation != generation:
                self.pseudonyms = Pseudonyms(self.database, self.settings.hash_emails)
                self._holdings = _Holdings(generation, self._load(registry.current(connection)))
            return self._holdings

    def refresh(self) -> None:
        """Swaps in the promoted model, once it is loaded and warm."""
        with self._loading, self.database.read() as connection:
            view, now = self.view(connection), status.read(connection)
            if now.erasures != self._erasures:
                self._erasures = now.erasures
                self.forget_students()
            version = registry.current(connection)
            if version != view.predictor.version:
                view = self._caught_up(connection, now, view._holdings, self._load(version))
            if not view.predictor.index.revision:
                view.predictor.index = view.predictor.index.refreshed(view.catalogue)
            view._holdings.predictor = view.predictor

    def _bundle(self, version: str) -> Bundle:
        return Bundle.parse(registry.files(self.database, version))

    def _load(self, version: str) -> Predictor:
        if version == BASELINE:
            return BaselinePredictor(self._cache_bytes)
        bundle, settings = self._bundle(version), self.settings
        model = LoadedBundle.load(
            version, bundle, settings.device, settings.threads, settings.batching
        )
        return BundlePredictor(model, self._cache_bytes)

    def forget_students(self) -> None:
        if self._holdings:
            self._holdings.predictor.forget_students()
        scratch.sweep(self.settings.home)
