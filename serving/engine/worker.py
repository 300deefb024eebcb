"""One process's model and caches. All of it can be rebuilt from the database."""

import threading
import time
from collections.abc import Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait

from tutortrace.schemas.api import BASELINE
from tutortrace.schemas.device import Device
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.roles import OPERATOR, Key
from tutortrace.serving import scratch
from tutortrace.serving.engine.caches import WorkerCaches
from tutortrace.serving.engine.lookup import StudentLookup, ViewRequest
from tutortrace.serving.engine.view import View
from tutortrace.serving.model.catalogue import Catalogue, ItemRows
from tutortrace.serving.model.inference.bundle import Bundle
from tutortrace.serving.model.inference.bundle_predictor import BundlePredictor
from tutortrace.serving.model.inference.loading import LoadedBundle
from tutortrace.serving.model.inference.predictor import Predictor
from tutortrace.serving.model.inference.warming import warm_kernels
from tutortrace.serving.model.live.prior import NO_PRIOR, LivePrior
from tutortrace.serving.model.students.state import StateSettings
from tutortrace.serving.settings import Settings
from tutortrace.serving.store import registry, status
from tutortrace.serving.store.database import Database
from tutortrace.serving.store.status import StoreStatus
from tutortrace.serving.store.students import rows

READY_SECONDS = 0.1  # that a probe waits for a model that has just been promoted
CARD_RETRY_SECONDS = 30  # a try on a GPU takes seconds, which the model that serves needs


class Worker:
    def __init__(self, database: Database, settings: Settings) -> None:
        """Nothing is loaded until it is needed."""
        self.database, self.settings = database, settings
        self._lookup = StudentLookup(database, settings.hash_emails)
        self.pseudonyms = self._lookup.pseudonyms
        self._caches: WorkerCaches | None = None
        self._erasures = self._schema_version = 0
        self._loading = threading.RLock()
        self._unloadable: tuple[str, TutorTraceError] | None = None
        self._retry_at = 0.0
        self._loader = ThreadPoolExecutor(1)
        self._refreshing: Future[None] | None = None

    @property
    def caches(self) -> WorkerCaches:
        """As they are, with no look at the store unless there are none yet."""
        return self._caches or self.view().caches

    @property
    def restart_reason(self) -> str | None:
        """The error of a card that it must use. Only a new process could use that card again."""
        caches, needs_card = self._caches, self.settings.device is Device.CUDA
        return caches.predictor.card_failure if caches and needs_card else None

    def stored_ids(self, student_ids: Collection[str], key: Key) -> dict[str, str]:
        """Returns those of the students whom the key reaches. It loads no model."""
        return self._lookup([ViewRequest(key, student_ids)], b"")[1][0]

    def view(self, student_ids: Collection[str] = (), key: Key = OPERATOR) -> View:
        return self.views([ViewRequest(key, student_ids)])[0]

    def views(self, requests: Sequence[ViewRequest]) -> list[View]:
        """Catches up with the store. Where nothing has changed, that is one query for them all."""
        while True:
            caches = self._caches
            now, stored_ids = self._lookup(requests, caches.tombstone_key if caches else b"")
            if caches and caches.generation == now.generation:
                break
            with self._loading:  # a restore discards all, and may bring another key for the ids
                if self._caches is caches:
                    self._schema_version = self.database.schema_version()
                    self._caches = self._load(self._promoted(), now, Catalogue())
        caches.catch_up(now)
        views, catalogue = [], caches.catalogue
        for (key, *_), reached in zip(requests, stored_ids, strict=True):
            seen = catalogue if key.classes is None else catalogue.seen_by(key.classes)
            views.append(View(key, self.settings, caches, seen, now, reached))
        return views

    def refresh(self) -> None:
        """Swaps in the promoted model, once it is loaded and warm, and forgets erased students."""
        warm_kernels()
        with self._loading:
            if self.database.schema_version() != self._schema_version:
                self._caches = None  # SQLite's own tools put back a backup with no other sign
            view = self.view()
            now = view.status
            if now.erasures != self._erasures or now.item_removals != view.caches.item_removals:
                self.forget_erased()
                self._erasures = now.erasures
            caches = self.caches
            if (version := self._promoted()) != caches.predictor.version:
                failure = self._unloadable
                if failure and failure[0] == version and time.monotonic() < self._retry_at:
                    raise failure[1].with_traceback(None)
                try:
                    caches, self._unloadable = self._load(version, now, caches.catalogue), None
                except TutorTraceError as error:
                    self._unloadable = version, error
                    pause = CARD_RETRY_SECONDS if error.code == "gpu_unusable" else 0
                    self._retry_at = time.monotonic() + pause
                    raise
            caches.predictor.similarity(renew=True)
            self._caches = caches

    def ready(self) -> Predictor:
        """Returns the model that serves. Raises if the promoted one cannot be loaded.

        A model that is slow to load is not waited for, since the one before it still serves.
        """
        if self.view().predictor.version != (version := self._promoted()):
            if self._refreshing is None or self._refreshing.done():
                self._refreshing = self._loader.submit(self.refresh)
            wait([self._refreshing], READY_SECONDS)
            if (failure := self._unloadable) and failure[0] == version:
                raise failure[1].with_traceback(None)
        return self.caches.predictor

    def promoted_prior(self) -> LivePrior:
        """Returns what the promoted bundle brings to the live model, without loading its graphs."""
        version = self._promoted()
        return NO_PRIOR if version == BASELINE else self._bundle(version).live_prior

    def forget_erased(self) -> None:
        """Drops all that memory and scratch files hold of erased students."""
        if self._caches:
            with self._loading:
                view = self.view()
                caches, now = view.caches, view.status
                if now.item_removals != caches.item_removals:  # an item's row lasts until a reload
                    self._caches = caches = self._load(caches.predictor.version, now, Catalogue())
            cached = caches.students.numbers()
            with self.database.read() as connection:
                living = {student.id for student in rows.by_number(connection, cached)}
            caches.students.drop(cached - living)
        scratch.sweep(self.settings.home)

    def _promoted(self) -> str:
        with self.database.connect() as connection:
            return registry.current(connection)

    def _bundle(self, version: str) -> Bundle:
        return Bundle.parse(registry.files(self.database, version))

    def _load(self, version: str, now: StoreStatus, catalogue: Catalogue) -> WorkerCaches:
        settings, state_settings = self.settings, StateSettings.of(self.settings)
        if version == BASELINE:
            predictor = Predictor(catalogue.rows, state_settings)
        else:
            options = settings.device, settings.threads, settings.batching
            loaded = LoadedBundle.load(version, self._bundle(version), *options)
            predictor = BundlePredictor(catalogue.rows, state_settings, loaded)
        predictor.follow(catalogue)
        return WorkerCaches(self.database, now, predictor, settings.cache_mb * 2**20)


def live_caches(database: Database, prior: LivePrior = NO_PRIOR) -> WorkerCaches:
    """Returns a private copy of the store's live model, for work that needs no network."""
    with database.connect() as connection:
        now = status.read(connection)
    predictor = Predictor(ItemRows(), StateSettings.of(Settings()), prior)
    return WorkerCaches(database, now, predictor, capacity_bytes=0)
