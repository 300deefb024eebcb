"""What a process derives from one generation of the store, for one model, and how it keeps up."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from tutortrace.serving.engine.student_cache import StudentCache
from tutortrace.serving.model.catalogue import Catalogue
from tutortrace.serving.model.inference.predictor import Predictor
from tutortrace.serving.model.live.evidence import ITEM_EVIDENCE, Evidence, WeightEvidence
from tutortrace.serving.store import status
from tutortrace.serving.store.answers import samples
from tutortrace.serving.store.database import Database
from tutortrace.serving.store.derived import evidence
from tutortrace.serving.store.items import catalogue, skills
from tutortrace.serving.store.status import StoreStatus
from tutortrace.serving.store.students import classes
from tutortrace.serving.tutoring.placement import Discriminations

STORED_EVIDENCE = np.dtype([*ITEM_EVIDENCE.descr, ("voided", np.int64)])


class AddedEvidence(NamedTuple):
    """What a transaction that only adds answers does to the sums."""

    shard: evidence.Shard  # as it leaves it
    item_ids: list[str]
    sums: Evidence


class WorkerCaches:
    """The catalogue, the shared evidence and students' states. It holds only what is committed."""

    def __init__(
        self, database: Database, made_at: StoreStatus, predictor: Predictor, capacity_bytes: int
    ) -> None:
        self.database, self.predictor = database, predictor
        self.generation, self.item_removals = made_at.generation, made_at.item_removals
        self.students = StudentCache(
            database, predictor.live, predictor.state_settings, capacity_bytes
        )
        self.discriminations = Discriminations(self._item_sample)
        self._shards: dict[int, evidence.Shard] = {}
        self._evidence_version = -1  # the sum of the shards' versions, once they have been read
        self._lock = threading.Lock()

    @property
    def catalogue(self) -> Catalogue:
        return self.predictor.catalogue

    def catch_up(self, seen: StoreStatus) -> None:
        """Reads what has changed, if memory is behind this status."""
        if self._is_behind(seen):
            with self._lock:  # before the transaction begins, so that memory never moves backward
                if self._is_behind(seen):
                    with self.database.read() as connection:
                        self._read_catalogue(connection)
                        self._read_evidence(connection)

    def learn(self, added: AddedEvidence) -> None:
        """Takes in this process's own commit, unless that or an earlier one must still be read."""
        with self._lock:
            shard, held = added.shard, self._shards.get(added.shard.id)
            if held and held.version == shard.version - 1:
                self.predictor.live.add_evidence(added.item_ids, added.sums)
                self._shards[shard.id] = shard
                self._evidence_version += 1

    def _item_sample(self, item_id: str, count: int) -> Sequence[Any]:
        with self.database.connect() as connection:
            return samples.of_item(connection, item_id, count)

    def _is_behind(self, seen: StoreStatus) -> bool:
        return (
            seen.evidence_version > self._evidence_version
            or seen.catalogue_revision > self.catalogue.revision
        )

    def _read_catalogue(self, connection: sa.Connection) -> None:
        held, revision = self.catalogue, status.read(connection).catalogue_revision
        if revision > held.revision:
            items = catalogue.changed_since(connection, held.revision)
            declared = skills.changed_since(connection, held.revision)
            if len({*held.declared_skills, *(s.id for s in declared)}) > skills.count(connection):
                held = replace(held, declared_skills={})  # one has been removed
                declared = skills.changed_since(connection, 0)
            owners = classes.courses(connection)
            self.predictor.follow(held.updated(revision, items, declared, owners))

    def _read_evidence(self, connection: sa.Connection) -> None:
        versions = {shard.id: shard.version for shard in self._shards.values()}
        newer, live = evidence.newer_shards(connection, versions), self.predictor.live
        since = [(shard.id, versions.get(shard.id, 0)) for shard in newer]
        for mark in [None] if self._evidence_version < 0 else since:
            rows = evidence.on_items(connection, mark)
            sums = np.array([tuple(row[1:]) for row in rows], STORED_EVIDENCE)
            live.set_item_evidence([row[0] for row in rows], sums)
        self._shards |= {shard.id: shard for shard in newer}
        parts = (
            WeightEvidence.from_bytes(s.weights, s.first_moment) for s in self._shards.values()
        )
        live.set_weight_evidence(sum(parts, WeightEvidence()))
        self._evidence_version = sum(shard.version for shard in self._shards.values())
