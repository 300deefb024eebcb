"""What one worker holds in memory. All of it can be rebuilt from the database."""

import math
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NamedTuple
from weakref import WeakSet

import sqlalchemy as sa

from tutortrace.schemas.api import BASELINE
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.stored import StoredAnswer
from tutortrace.serving.features.student_cache import Cache, RecentAnswers, Student
from tutortrace.serving.files import scratch
from tutortrace.serving.inference.baseline import BaselinePredictor
from tutortrace.serving.inference.bundle import Bundle
from tutortrace.serving.inference.bundle_predictor import BundlePredictor
from tutortrace.serving.inference.loading import LoadedBundle
from tutortrace.serving.inference.predictor import Predictor
from tutortrace.serving.inference.similarity import SimilarityIndex
from tutortrace.serving.live import ledger, relearn, resuming
from tutortrace.serving.live.prior import NO_PRIOR, LivePrior
from tutortrace.serving.live.warming import warm_kernels
from tutortrace.serving.settings import Settings
from tutortrace.serving.store import histories, recording, registry, snapshots, status
from tutortrace.serving.store.catalogue import CatalogueSnapshot
from tutortrace.serving.store.database import Database, in_chunks
from tutortrace.serving.store.group_commit import GroupCommit
from tutortrace.serving.store.histories import StudentCounters
from tutortrace.serving.store.pseudonyms import HashedBatches, KeyChangedError, Pseudonyms
from tutortrace.serving.store.recording import Arrival, Batches, Receipt
from tutortrace.serving.tutoring.catalogue_index import CatalogueIndex

READY_SECONDS = 0.1  # that a probe waits for a model that has just been promoted
LARGE_BATCH = 200  # answers, from which a request's estimates are made before it takes any lock

_Prepared = Mapping[str, tuple[Arrival, list[bytes]]]  # by student id


@dataclass
class _Holdings:
    """All that was derived from one generation of the store. A restore discards it whole."""

    generation: object
    predictor: Predictor
    recent: RecentAnswers
    catalogue: CatalogueSnapshot = field(default_factory=CatalogueSnapshot)
    # The last few, because a request may have begun just before another saw a new revision.
    catalogue_indexes: list[CatalogueIndex] = field(default_factory=lambda: [CatalogueIndex()])
    cataloguing: threading.Lock = field(default_factory=threading.Lock)
    indexing: threading.Lock = field(default_factory=threading.Lock)
    embedding: threading.Lock = field(default_factory=threading.Lock)


@dataclass(frozen=True)
class View:
    """The store and the model as one request sees them. It meets one model version throughout."""

    connection: sa.Connection
    predictor: Predictor
    catalogue: CatalogueSnapshot  # as the connection sees it, or newer
    _holdings: _Holdings
    _pseudonyms: Pseudonyms

    def student(self, student_id: str) -> Student:
        stored_id = self._pseudonyms.stored_id(student_id, self.connection)
        return self.student_at(histories.counters(self.connection, stored_id))

    def student_at(self, counters: StudentCounters) -> Student:
        return Student(self.connection, counters, self.catalogue, self._holdings.recent)

    def catalogue_index(self) -> CatalogueIndex:
        """Returns the index of exactly this view's catalogue."""
        held, revision = self._holdings, self.catalogue.revision
        if (newest := held.catalogue_indexes[-1]).revision == revision:
            return newest
        with held.indexing:
            kept = held.catalogue_indexes
            for index in kept:
                if index.revision == revision:
                    return index
            index = kept[-1].refreshed(self.catalogue)
            if revision > kept[-1].revision:
                held.catalogue_indexes = [*kept[-2:], index]
        return index

    def similarity_index(self) -> SimilarityIndex:
        """Returns the index of this view's catalogue, or of a newer one."""
        predictor, revision = self.predictor, self.catalogue.revision
        if predictor.index.revision < revision:
            with self._holdings.embedding:
                if predictor.index.revision < revision:
                    predictor.index = predictor.index.refreshed(self.catalogue)
        return predictor.index


class _Recorded(NamedTuple):
    """One request's part in a transaction."""

    view: View
    arrivals: Sequence[Arrival]
    estimates: Sequence[Sequence[bytes]]  # of each arrival
    receipt: Receipt
    entry: ledger.Entry | None  # these two are the whole transaction's
    live_updates: int


class Worker:
    def __init__(self, database: Database, settings: Settings) -> None:
        """Finishes an upgrade, if one is pending. Nothing else is loaded until it is needed."""
        self.database, self.settings = database, settings
        self.pseudonyms = Pseudonyms(database, settings.hash_emails)
        # The last eighth of the cache is the tutoring service's.
        self._answer_bytes = settings.cache_mb * 2**20 // 2
        self._model_bytes = settings.cache_mb * 2**20 * 3 // 8
        self._group_commit = GroupCommit[HashedBatches, _Recorded](database, self._write)
        self._holdings: _Holdings | None = None
        self._erasures, self._loading = 0, threading.RLock()
        self._unloadable: tuple[str, TutorTraceError] | None = None
        self._loader = ThreadPoolExecutor(1)
        self._refreshing: Future[None] | None = None
        self.caches: WeakSet[Cache[Any]] = WeakSet()  # of students, that others keep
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

    def current_pseudonyms(self) -> Pseudonyms:
        """Asks the store for its key, since a restore may have brought another."""
        if self.settings.hash_emails:
            with self.database.read() as connection:
                key = status.read(connection).tombstone_key
            if not self.pseudonyms.has_key(key):
                self.pseudonyms = Pseudonyms(self.database, enabled=True)
        return self.pseudonyms

    def record(self, batches: HashedBatches) -> Receipt:
        """Stores the new answers with the live model's estimates, and learns from them.

        Raises `KeyChangedError`, and stores nothing, if the ids were hashed for another store.
        """
        if sum(map(len, batches.values())) < LARGE_BATCH:
            recorded = self._group_commit(batches)
        else:
            prepared = self._prepare(batches)
            with self.database.write() as connection:
                (recorded,) = self._write(connection, [batches], prepared)
        self._remember(recorded)
        return recorded.receipt

    def _prepare(self, batches: Batches) -> _Prepared:
        """Returns each student's arrival and its estimates, as the store stands now."""
        with self.reading() as view:
            arrivals, _ = recording.preview(view.connection, batches)
            return {
                arrival.student_id: (arrival, estimates)
                for arrival, estimates in zip(arrivals, _estimates(view, arrivals), strict=True)
            }

    def _write(
        self,
        connection: sa.Connection,
        requests: Sequence[HashedBatches],
        prepared: _Prepared = MappingProxyType({}),
    ) -> list[_Recorded]:
        admissions, now = recording.admit_each(connection, requests)
        if not all(batches.pseudonyms.has_key(now.tombstone_key) for batches in requests):
            raise KeyChangedError
        view = self._view(connection, now)
        updates = view.predictor.live.updates
        found: dict[str, list[bytes]] = {}
        for arrivals, _ in admissions:
            for arrival in arrivals:
                earlier = prepared.get(arrival.student_id)
                if earlier and _is_same(earlier[0], arrival):
                    found[arrival.student_id] = earlier[1]
            rest = [arrival for arrival in arrivals if arrival.student_id not in found]
            found.update(zip([a.student_id for a in rest], _estimates(view, rest), strict=True))
        everyone = [arrival for arrivals, _ in admissions for arrival in arrivals]
        estimates = [estimate for arrival in everyone for estimate in found[arrival.student_id]]
        entry = ledger.apply(connection, recording.record(connection, everyone, estimates))
        return [
            _Recorded(view, own, [found[a.student_id] for a in own], receipt, entry, updates)
            for own, receipt in admissions
        ]

    def _remember(self, recorded: _Recorded) -> None:
        """Takes committed answers into memory, so that the next request need not read them."""
        view, far_behind = recorded.view, []
        if recorded.entry:
            view.predictor.live.learn(recorded.entry, recorded.live_updates)
        for arrival, estimates in zip(recorded.arrivals, recorded.estimates, strict=True):
            if not arrival.is_late:
                answers = [*map(StoredAnswer.of, [sent.answer for sent in arrival.new], estimates)]
                view._holdings.recent.append(arrival.counters, answers)
            to_replay = len(arrival.new) + (arrival.counters.answers if arrival.is_late else 0)
            if to_replay >= snapshots.INTERVAL:
                far_behind.append(arrival.student_id)
        self.renew_snapshots(far_behind)

    def renew_snapshots(self, stored_ids: Sequence[str]) -> None:
        """Replays what a committed change of these students calls for, so that no reader has to."""
        # The change is on the disk and must be acknowledged. A reader can make up for a failure.
        with suppress(sa.exc.SQLAlchemyError, OSError):
            for chunk in in_chunks(stored_ids, resuming.SAVED_AT_ONCE):
                with self.reading() as view:
                    for stored_id in chunk:
                        counters = histories.counters(view.connection, stored_id)
                        if counters.answers >= snapshots.INTERVAL:
                            view.predictor.live.students(view.student_at(counters))
                self.save_snapshots()

    def renew_retagged(self, seconds: float = math.inf) -> None:
        """Replays the long histories in memory that new tags have outdated, so no reader has to.

        It begins none after so many seconds. The next poll does the rest.
        """
        deadline, held = time.monotonic() + seconds, self._holdings
        if held is None or not held.predictor.live.students.has_long_histories():
            return
        with suppress(sa.exc.SQLAlchemyError, OSError):
            with self.reading() as view:
                outdated = view.predictor.live.students.retagged()
            for number in outdated:
                with self.reading() as view:
                    for counters in histories.by_number(view.connection, [number]):
                        view.predictor.live.students(view.student_at(counters))
                self.save_snapshots()
                if time.monotonic() >= deadline:
                    break

    def save_snapshots(self) -> None:
        """Writes the snapshots that requests have taken in passing."""
        if held := self._holdings:
            held.predictor.live.students.save(self.database, held.generation)

    def catalogue(self, connection: sa.Connection) -> CatalogueSnapshot:
        return self.view(connection).catalogue

    def view(self, connection: sa.Connection) -> View:
        """Catches up with the store. In a write transaction, call it before changing any answer."""
        return self._view(connection, status.read(connection))

    def _view(self, connection: sa.Connection, now: status.StoreStatus) -> View:
        held = self._holdings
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
                predictor = self._load(registry.current(connection))
                self._holdings = _Holdings(generation, predictor, RecentAnswers(self._answer_bytes))
            return self._holdings

    def refresh(self) -> None:
        """Swaps in the promoted model, once it is loaded and warm, and renews what has aged."""
        warm_kernels()
        with self._loading:
            with self.reading() as view:
                now, version = status.read(view.connection), registry.current(view.connection)
            if now.erasures != self._erasures:
                self.forget_students()
                self._erasures = now.erasures
            if version != view.predictor.version:
                view = self._view_with(version, view)
            view.catalogue_index()
            view.similarity_index()
            view._holdings.predictor = view.predictor
        self.renew_retagged()
        with suppress(sa.exc.SQLAlchemyError, OSError):  # a store that is full or busy still serves
            self.save_snapshots()

    def _view_with(self, version: str, serving: View) -> View:
        """Loads another model beside the one that serves. The view's connection is closed."""
        try:
            predictor = self._load(version)
        except TutorTraceError as error:
            self._unloadable = version, error
            raise
        self._unloadable = None
        with self.database.read() as connection:
            now = status.read(connection)
            if now.generation != serving._holdings.generation:
                return self._view(connection, now)
            return self._caught_up(connection, now, serving._holdings, predictor)

    def ready(self) -> Predictor:
        """Returns the model that serves. Raises if the promoted one cannot be loaded.

        A model that is slow to load is not waited for, since the one before it still serves.
        """
        with self.reading() as view:
            version = registry.current(view.connection)
        if version != view.predictor.version:
            if self._refreshing is None or self._refreshing.done():
                self._refreshing = self._loader.submit(self.refresh)
            wait([self._refreshing], READY_SECONDS)
            if (failure := self._unloadable) and failure[0] == version:
                raise failure[1].with_traceback(None)
        return self.predictor

    def _bundle(self, version: str) -> Bundle:
        return Bundle.parse(registry.files(self.database, version))

    def _load(self, version: str) -> Predictor:
        if version == BASELINE:
            return BaselinePredictor(self._model_bytes)
        bundle, settings = self._bundle(version), self.settings
        model = LoadedBundle.load(
            version, bundle, settings.device, settings.threads, settings.batching
        )
        return BundlePredictor(model, self._model_bytes)

    def forget_students(self) -> None:
        """Drops from memory all that is held of erased students."""
        if held := self._holdings:
            caches = [held.recent.cache, *held.predictor.caches(), *self.caches]
            numbers = {number for cache in caches for number in cache.students()}
            with self.database.read() as connection:
                living = {student.id for student in histories.by_number(connection, [*numbers])}
            for cache in caches:
                cache.drop(numbers - living)
        scratch.sweep(self.settings.home)


def _estimates(view: View, arrivals: Sequence[Arrival]) -> list[list[bytes]]:
    if not arrivals:
        return []
    students = (view.student_at(arrival.counters) for arrival in arrivals)
    return view.predictor.live.estimate(arrivals, students)


def _is_same(before: Arrival, now: Arrival) -> bool:
    """A student whom the store did not know has been given a row in between."""
    expected = before.counters._replace(id=before.counters.id or now.counters.id)
    return expected == now.counters and before.new == now.new
