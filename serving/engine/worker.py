"""One process's model and caches. All of it can be rebuilt from the database."""

import threading
from collections.abc import Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from typing import NamedTuple

import numpy as np

from tutortrace.schemas.api import BASELINE
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.records import Answer, Item
from tutortrace.schemas.stored import StoredAnswer, Submission
from tutortrace.serving import scratch
from tutortrace.serving.engine.caches import WorkerCaches
from tutortrace.serving.model.catalogue import Catalogue, ItemRows
from tutortrace.serving.model.inference.bundle import Bundle
from tutortrace.serving.model.inference.bundle_predictor import BundlePredictor
from tutortrace.serving.model.inference.loading import LoadedBundle
from tutortrace.serving.model.inference.predictor import Predictor
from tutortrace.serving.model.inference.text_index import TextIndex
from tutortrace.serving.model.live.kernels.items import estimate_items
from tutortrace.serving.model.live.model import LiveModel
from tutortrace.serving.model.live.prior import NO_PRIOR, LivePrior
from tutortrace.serving.model.students.estimating import estimate_request
from tutortrace.serving.model.students.state import (
    BELIEFS_ONLY,
    StateSettings,
    Student,
    StudentState,
    advance,
    estimate,
)
from tutortrace.serving.settings import Settings
from tutortrace.serving.store import registry, status
from tutortrace.serving.store.database import Database
from tutortrace.serving.store.status import StoreStatus
from tutortrace.serving.store.students import pseudonyms, rows

READY_SECONDS = 0.1  # that a probe waits for a model that has just been promoted


class View(NamedTuple):
    """The store and the model as one request sees them. It meets one model version throughout."""

    caches: WorkerCaches
    catalogue: Catalogue
    status: StoreStatus
    stored_ids: Mapping[str, str]  # of the students that it was made for

    @property
    def predictor(self) -> Predictor:
        return self.caches.predictor

    def student_row(self, student_id: str) -> rows.StudentRow:
        return self.status.students[self.stored_ids[student_id]]

    def load_student(self, student_id: str) -> Student:
        return self.caches.students.load(self.student_row(student_id), self.catalogue)


class Worker:
    def __init__(self, database: Database, settings: Settings) -> None:
        """Nothing is loaded until it is needed."""
        self.database, self.settings = database, settings
        self._caches: WorkerCaches | None = None
        self._erasures, self._loading = 0, threading.RLock()
        self._unloadable: tuple[str, TutorTraceError] | None = None
        self._loader = ThreadPoolExecutor(1)
        self._refreshing: Future[None] | None = None

    @property
    def caches(self) -> WorkerCaches:
        """As they are, with no look at the store unless there are none yet."""
        return self._caches or self.view().caches

    def pseudonyms(self, student_ids: Collection[str]) -> dict[str, str]:
        """Returns the form in which each id is stored. It may be the alias of a merged account."""
        if self.settings.hash_emails:
            return pseudonyms.stored_ids(self.database, student_ids)
        return {student_id: student_id for student_id in student_ids}

    def view(self, student_ids: Collection[str] = ()) -> View:
        """Catches up with the store. Where nothing has changed, that is one query."""
        while True:
            caches, names = self._caches, self.pseudonyms(student_ids)
            with self.database.connect() as connection:
                now = status.read(connection, names.values())
            if caches and caches.generation == now.generation:
                caches.catch_up(now)
                stored_ids = {sent: now.merged.get(name, name) for sent, name in names.items()}
                return View(caches, caches.catalogue, now, stored_ids)
            with self._loading:  # a restore discards all, and may bring another key for the ids
                if self._caches is caches:
                    self._caches = self._load(self._promoted(), now, Catalogue())

    def refresh(self) -> None:
        """Swaps in the promoted model, once it is loaded and warm, and forgets erased students."""
        warm_kernels()
        with self._loading:
            caches, catalogue, now, _ = self.view()
            if now.erasures != self._erasures or now.item_removals != caches.item_removals:
                self.forget_erased()
                self._erasures = now.erasures
                caches, catalogue, now, _ = self.view()
            if (version := self._promoted()) != caches.predictor.version:
                try:
                    caches, self._unloadable = self._load(version, now, catalogue), None
                except TutorTraceError as error:
                    self._unloadable = version, error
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
                caches, _, now, _ = self.view()
                if now.item_removals != caches.item_removals:  # an item's row lasts until a reload
                    self._caches = caches = self._load(caches.predictor.version, now, Catalogue())
            held = caches.students.numbers()
            with self.database.read() as connection:
                living = {student.id for student in rows.by_number(connection, held)}
            caches.students.drop(held - living)
        scratch.sweep(self.settings.home)

    def _promoted(self) -> str:
        with self.database.connect() as connection:
            return registry.current(connection)

    def _bundle(self, version: str) -> Bundle:
        return Bundle.parse(registry.files(self.database, version))

    def _load(self, version: str, now: StoreStatus, catalogue: Catalogue) -> WorkerCaches:
        settings, of_states = self.settings, StateSettings.of(self.settings)
        if version == BASELINE:
            predictor = Predictor(catalogue.rows, of_states)
        else:
            options = settings.device, settings.threads, settings.batching
            loaded = LoadedBundle.load(version, self._bundle(version), *options)
            predictor = BundlePredictor(catalogue.rows, of_states, loaded)
        predictor.follow(catalogue)
        caches = WorkerCaches(self.database, now, predictor, settings.cache_mb * 2**20)
        caches.catch_up(now)
        return caches


def live_caches(database: Database, prior: LivePrior = NO_PRIOR) -> WorkerCaches:
    """Returns a private copy of the store's live model, for work that needs no network."""
    with database.connect() as connection:
        now = status.read(connection)
    predictor = Predictor(ItemRows(), StateSettings.of(Settings()), prior)
    caches = WorkerCaches(database, now, predictor, capacity_bytes=0)
    caches.catch_up(now)
    return caches


@cache
def warm_kernels() -> None:
    """Compiles every kernel, or loads it from numba's cache, before a request has to."""
    model = LiveModel(items=[Item(item_id="q", skills=["s"])])
    answer = Answer("q", True, group_id="g")
    estimate_request(
        model, [[Submission(0, answer)], [Submission(1, answer)]], [StudentState()] * 2
    )
    state = advance(StudentState(), [StoredAnswer.of(answer)], model, BELIEFS_ONLY)
    estimate(state, model.rows.find(["q"]), model, 0, "g")
    estimate_items(model.items.tables, model.rows.find(["q"]))
    TextIndex().rough("q", np.zeros(0, np.intp))
