"""What a process derives from one generation of the store, for one model, and how it keeps up."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import sqlalchemy as sa

from tutortrace.schemas import clock
from tutortrace.schemas.stored import Outcome
from tutortrace.schemas.tables import NEVER, UNTIMED
from tutortrace.serving.engine.student_cache import StudentCache
from tutortrace.serving.engine.sums import evidence_of
from tutortrace.serving.model.catalogue import Catalogue
from tutortrace.serving.model.features.history import numbered
from tutortrace.serving.model.inference.predictor import Predictor
from tutortrace.serving.model.live.evidence import ITEM_EVIDENCE, Evidence, WeightEvidence
from tutortrace.serving.store import status
from tutortrace.serving.store.answers import rules, samples
from tutortrace.serving.store.database import Database
from tutortrace.serving.store.derived import evidence, unfolded
from tutortrace.serving.store.items import catalogue, skill_order, skills
from tutortrace.serving.store.status import StoreStatus
from tutortrace.serving.store.students import classes, rows
from tutortrace.serving.tutoring.placement import Discriminations

LIVE_MS = 300_000  # answers this recent may arrive in any order, and none is called late
STORED_EVIDENCE = np.dtype([*ITEM_EVIDENCE.descr, ("voided", np.int64)])


class WorkerCaches:
    """The catalogue, the shared evidence and students' states. It holds only what is committed.

    The evidence in memory is the store's sums, and that of the unfolded answers that it knows of.
    """

    def __init__(
        self, database: Database, now: StoreStatus, predictor: Predictor, capacity_bytes: int
    ) -> None:
        self.database, self.predictor = database, predictor
        self.generation, self.item_removals = now.generation, now.item_removals
        self.tombstone_key = now.tombstone_key
        self.students = StudentCache(
            database, predictor.live, predictor.state_settings, capacity_bytes
        )
        self.discriminations = Discriminations(self._item_sample)
        self.lock = threading.Lock()  # held from a commit until `learn`, and while catching up
        self._shards: dict[int, evidence.Shard] = {}
        self._evidence_version = 0  # the sum of the shards' versions
        self._last_moment = UNTIMED  # of any answer that it has learned
        with database.read() as connection:
            self._unfolded = unfolded.everyone(connection)
            self._read_catalogue(connection)
            self._read_evidence(connection, is_first=True)

    @property
    def catalogue(self) -> Catalogue:
        return self.predictor.catalogue

    def catch_up(self, seen: StoreStatus) -> None:
        """Reads what has changed, if memory is behind this status."""
        if self._is_behind(seen):
            with self.lock:  # before the transaction begins, so that memory never moves backward
                if self._is_behind(seen):
                    with self.database.read() as connection:
                        if seen.catalogue_revision > self.catalogue.revision:
                            self._read_catalogue(connection)
                        self._read_evidence(connection)

    def learn(self, appended: Sequence[Outcome]) -> None:
        """Takes in answers that this process has just committed without folding them."""
        numbers = numbered([outcome.item_id for outcome in appended])
        self.predictor.live.add_evidence(list(numbers), evidence_of(appended, numbers))
        self._unfolded += appended
        self._last_moment = max([self._last_moment, *(outcome.moment for outcome in appended)])

    def late_before(self) -> int:
        """An earlier answer is estimated with knowledge that a replay would not yet have."""
        return min(self._last_moment, clock.now() - LIVE_MS)

    def _item_sample(self, item_id: str, count: int) -> Sequence[Any]:
        with self.database.connect() as connection:
            return samples.of_item(connection, item_id, count)

    def _is_behind(self, seen: StoreStatus) -> bool:
        return (
            seen.evidence_version > self._evidence_version
            or seen.catalogue_revision > self.catalogue.revision
        )

    def _read_catalogue(self, connection: sa.Connection) -> None:
        known, revision = self.catalogue, status.read(connection).catalogue_revision
        if revision > known.revision:
            items = catalogue.changed_since(connection, known.revision)
            declared = skills.changed_since(connection, known.revision)
            if len({*known.declared_skills, *(s.id for s in declared)}) > skills.count(connection):
                known = replace(known, declared_skills={})  # one has been removed
                declared = skills.changed_since(connection, 0)
            owners = classes.courses(connection)
            item_rules = rules.of_items(connection)
            known = replace(
                known,
                skill_order=skill_order.read(connection),
                ruled=frozenset(rule.item_id for rule in item_rules),
                voided_for=rules.voided_from_now_on(item_rules),
            )
            self.predictor.follow(known.updated(revision, items, declared, owners))

    def _read_evidence(self, connection: sa.Connection, is_first: bool = False) -> None:
        versions = {shard.id: shard.version for shard in self._shards.values()}
        newer = evidence.newer_shards(connection, versions)
        marks = [None] if is_first else [(s.id, versions.get(s.id, 0)) for s in newer]
        stored = {row[0]: tuple(row[1:]) for m in marks for row in evidence.on_items(connection, m)}
        still_unfolded = self._still_unfolded(connection)

        numbers = numbered([*stored, *(outcome.item_id for outcome in still_unfolded)])
        recent = evidence_of(still_unfolded, numbers)
        # An item that the store's sums have no news of is right in memory, unless memory is empty.
        item_ids = list(numbers if is_first else stored)
        blank = 0, 0, 0, NEVER, 0
        items = np.array([stored.get(item_id, blank) for item_id in item_ids], STORED_EVIDENCE)
        self._shards |= {shard.id: shard for shard in newer}
        weights = WeightEvidence()
        for shard in self._shards.values():
            weights += WeightEvidence.from_bytes(shard.weights, shard.first_moment)
        total = Evidence(items, weights) + Evidence(recent.items[: len(items)], recent.weights)

        self.predictor.live.set_item_evidence(item_ids, total.items)
        self.predictor.live.set_weight_evidence(total.weights)
        self._unfolded = still_unfolded
        moments = [*(shard.last_moment for shard in newer), *(o.moment for o in still_unfolded)]
        self._last_moment = max([self._last_moment, *moments])
        self._evidence_version = sum(shard.version for shard in self._shards.values())

    def _still_unfolded(self, connection: sa.Connection) -> list[Outcome]:
        students = rows.by_number(connection, {outcome.student for outcome in self._unfolded})
        starts = {student.id: student.unfolded_from for student in students}
        return [o for o in self._unfolded if o.moment >= (starts.get(o.student) or NEVER)]
