"""A worker's copy of the live model in the store."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import takewhile
from operator import add
from typing import Any

import numpy as np
import sqlalchemy as sa

from tutortrace.schemas.stored import StoredAnswer
from tutortrace.serving.features import estimates
from tutortrace.serving.features.history import History, numbered
from tutortrace.serving.features.student_cache import Student
from tutortrace.serving.live import ledger
from tutortrace.serving.live.evidence import ITEM_EVIDENCE, WeightEvidence
from tutortrace.serving.live.model import LiveModel, LiveStudent
from tutortrace.serving.live.prior import LivePrior
from tutortrace.serving.live.replay import LearningReplay
from tutortrace.serving.live.resuming import LiveStudents
from tutortrace.serving.store import tallies
from tutortrace.serving.store.catalogue import CatalogueSnapshot
from tutortrace.serving.store.recording import Arrival


class StoredLiveModel:
    """Learns only from what the store has committed. Threads may share it."""

    def __init__(self, prior: LivePrior, cache_bytes: int) -> None:
        self.model, self.lock = LiveModel(prior), threading.Lock()  # hold the lock to use the model
        self.students = LiveStudents(self.model, self.lock, cache_bytes)
        self._versions: dict[int, int] = {}  # of each shard
        self._weights: dict[int, WeightEvidence] = {}
        self._catalogue_revision = 0
        self.updates = 0  # how often the evidence in memory has changed

    def catch_up(
        self, connection: sa.Connection, live_version: int, catalogue: CatalogueSnapshot
    ) -> None:
        """Reads what has changed. In a write transaction, call it before changing any answer."""
        with self.lock:
            if catalogue.revision > self._catalogue_revision:
                self.model.items.describe(catalogue.changed_since(self._catalogue_revision))
                self._catalogue_revision = catalogue.revision
            if not self.updates or live_version > sum(self._versions.values()):
                self._read_evidence(connection)

    def _read_evidence(self, connection: sa.Connection) -> None:
        stored = tallies.versions(connection)
        known = {shard: self._versions.get(shard, 0) for shard in stored}
        newer = [(shard, version) for shard, version in known.items() if stored[shard] > version]
        shards = [tallies.read_shard(connection, shard) for shard, _ in newer]
        marks: Sequence[tuple[int, int] | None] = newer if self.updates else [None]
        items = [row for since in marks for row in tallies.evidence(connection, since)]
        # This connection may be behind on a shard, and so have put back some of its items' sums.
        # Taking its versions has those read again.
        self._versions = stored
        self._set_evidence(shards, items)

    def learn(self, entry: ledger.Entry, updates: int) -> None:
        """Takes in this worker's own commit, which saves reading it back.

        `updates` is from when that write began. Anything learned since may be the newer of the two.
        """
        with self.lock:
            shard = entry.shard
            if updates == self.updates and shard.version == self._versions.get(shard.id, 0) + 1:
                self._set_evidence([shard], entry.items)

    def _set_evidence(self, shards: Sequence[tallies.Shard], rows: Sequence[Sequence[Any]]) -> None:
        items = {row[0]: tuple(row[1:]) for row in rows}
        numbers = self.model.items.add(list(items))
        self.model.items.set_evidence(numbers, np.array([*items.values()], ITEM_EVIDENCE))
        for shard in shards:
            self._versions[shard.id] = shard.version
            self._weights[shard.id] = WeightEvidence.from_bytes(shard.weights, shard.first_moment)
        self.model.set_weight_evidence(reduce(add, self._weights.values() or [WeightEvidence()]))
        self.updates += 1

    def predict(
        self, student: Student, item_ids: Sequence[str], at: int, group_id: str | None = None
    ) -> tuple[np.ndarray, int]:
        """Returns an estimate for each item, and the number of answers that they drew on."""
        state = self.students(student)
        with self.lock:
            found = self.model.predict(state, item_ids, at, group_id)
        return found, student.counters.answers - len(state.hidden(group_id))

    def estimate(
        self, arrivals: Sequence[Arrival], students: Iterable[Student]
    ) -> list[list[bytes]]:
        """Returns the estimate of each new answer, as if its group had been posted alone."""
        states = []
        for arrival, student in zip(arrivals, students, strict=True):
            state = self.students(student)
            if len(arrivals) > 1:  # or a large batch would hold all its students' beliefs at once
                with self.lock:
                    state = self.model.narrowed(state, [s.answer.item_id for s in arrival.new])
            states.append(state)
        found: list[list[bytes]] = []
        rest: dict[int, list[StoredAnswer]] = {}
        with self.lock:
            for number, (arrival, state) in enumerate(zip(arrivals, states, strict=True)):
                answers = [StoredAnswer.of(submission.answer) for submission in arrival.new]
                group = _first_group(answers)
                lone = len(arrivals) == 1 and len(group) == len(answers)
                if not (lone or state.hidden(group[0].group_id)):
                    group = []
                own = estimates.pack(self.model.estimate_answers(state, group)) if group else []
                found.append(own)
                if len(own) < len(answers):
                    given = [a._replace(estimate=e) for a, e in zip(group, own, strict=True)]
                    states[number] = self.model.advance(state, given)
                    rest[number] = answers[len(own) :]
            remaining = iter(self._replayed(arrivals, states, rest) if rest else ())
        for number, answers in rest.items():
            found[number] += [next(remaining) for _ in answers]
        return found

    def _replayed(
        self,
        arrivals: Sequence[Arrival],
        states: Sequence[LiveStudent],
        answers: dict[int, list[StoredAnswer]],
    ) -> list[bytes]:
        numbers = numbered([answer.item_id for own in answers.values() for answer in own])
        places = [s.place for n, own in answers.items() for s in arrivals[n].new[-len(own) :]]
        history = History.of([answer for own in answers.values() for answer in own], numbers)
        student = np.repeat(np.arange(len(answers)), [len(own) for own in answers.values()])
        history = replace(history, student=student, position=np.array(places))
        before = {row: states[number].current for row, number in enumerate(answers)}
        # The model must learn these answers from the store, once they are committed.
        with self.model.items.restoring(self.model.items.add(list(numbers))):
            replay = LearningReplay.of(self.model, list(numbers), [history], before)
        return estimates.pack(replay.estimated(history).estimates)


def _first_group(answers: list[StoredAnswer]) -> list[StoredAnswer]:
    group_id = answers[0].group_id
    return list(takewhile(lambda a: a.group_id == group_id, answers)) if group_id else answers[:1]
