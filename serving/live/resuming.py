"""Students' beliefs, resumed from memory or from a snapshot, so that no request replays a lifetime.

Beliefs depend only on a student's own rows and on the skills and topics of the items in them. So
they hold while the student's revision and the fingerprint of those items' tags stay the same.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from tutortrace.schemas.tables import UNTIMED
from tutortrace.serving.features.student_cache import AT_ONCE, Cache, RecentAnswers, Student
from tutortrace.serving.live.items import Tagging
from tutortrace.serving.live.model import LiveModel, LiveStudent
from tutortrace.serving.live.students import Beliefs
from tutortrace.serving.store import histories, snapshots, status
from tutortrace.serving.store.catalogue import CatalogueSnapshot
from tutortrace.serving.store.database import Database, in_chunks
from tutortrace.serving.store.snapshots import Snapshot

LONG = 1024  # answers, from which a history gets its snapshots without waiting to be asked for
SAVED_AT_ONCE = 50  # students; few enough that other writes hardly wait
UNSAVED_BYTES = 16 * 2**20  # of snapshots; one that is dropped only costs a later reader time
NEWCOMER = LiveStudent()


class _Progress(NamedTuple):
    """How far a student's answers have been followed."""

    state: LiveStudent
    revision: int
    answers: int
    mark: int  # the snapshots up to this one have been taken
    fingerprint: int = 0
    tagging_version: int = -1  # under which the fingerprint was last checked


class LiveStudents:
    """Threads may share it. `lock` is the one that guards the model."""

    def __init__(self, model: LiveModel, lock: threading.Lock, cache_bytes: int) -> None:
        self._model, self._lock = model, lock
        self.cache = Cache[_Progress](cache_bytes)
        self.unsaved = Cache[list[Snapshot]](UNSAVED_BYTES)
        self._swept_version = 0
        self._outdated: list[int] = []

    def __call__(self, student: Student) -> LiveStudent:
        counters = student.counters
        if counters.id is None or not counters.answers:
            return NEWCOMER
        tagging = self._tagging()
        start = self._remembered(student, tagging) or self._from_snapshot(student, tagging)
        if start.answers == counters.answers and start.tagging_version == tagging.version:
            return start.state
        state, taken = self._follow(student, start, tagging)
        keys, since = state.current.keys, self._tagging()
        checked = start.tagging_version == tagging.version
        known = (start.state.current.keys, start.fingerprint) if checked else ()
        fingerprint = tagging.fingerprint(keys, *known)
        if since is not tagging and since.fingerprint(keys) != fingerprint:
            return self(student)  # one of their items was tagged anew in the meantime
        _, answers, revision = counters
        reached = _Progress(state, revision, answers, answers, fingerprint, tagging.version)
        self.cache.put(counters.id, reached, state.nbytes)
        if taken:
            by_mark = {s.mark: s for s in [*(self.unsaved.get(counters.id) or ()), *taken]}
            wanted = [by_mark[mark] for mark in snapshots.marks(answers) if mark in by_mark]
            self.unsaved.put(counters.id, wanted, sum(len(s.beliefs) for s in wanted))
        return state

    def _tagging(self) -> Tagging:
        with self._lock:
            return self._model.items.tagging

    def _remembered(self, student: Student, tagging: Tagging) -> _Progress | None:
        number, answers, revision = student.counters
        held = self.cache.get(number or 0)
        # Far behind, a snapshot is the shorter way.
        if not held or held.revision != revision or not 0 <= answers - held.answers <= LONG:
            return None
        if held.tagging_version == tagging.version:
            return held
        return held if held.fingerprint == tagging.fingerprint(held.state.current.keys) else None

    def _from_snapshot(self, student: Student, tagging: Tagging) -> _Progress:
        counters = student.counters
        up_to = counters.answers
        while snapshot := snapshots.latest(student.connection, counters, up_to):
            beliefs = Beliefs.from_bytes(snapshot.beliefs)
            tags_hold = snapshot.fingerprint == tagging.fingerprint(beliefs.keys)
            if tags_hold and _ends_a_group(student, snapshot.answers):
                state = LiveStudent(beliefs, beliefs)
                return _Progress(state, counters.revision, snapshot.answers, snapshot.mark)
            up_to = snapshot.mark - 1
        return _Progress(NEWCOMER, counters.revision, 0, 0)

    def _follow(
        self, student: Student, start: _Progress, tagging: Tagging
    ) -> tuple[LiveStudent, list[Snapshot]]:
        """Returns the state after all the student's answers, and the snapshots due on the way."""
        number, total, revision = student.counters
        newer = student.latest(total - start.answers)
        state, done, taken = start.state, 0, []
        due = [mark for mark in snapshots.marks(total) if mark > start.mark]
        for mark in [*due, None]:
            stop = (mark or total) - start.answers
            for chunk in in_chunks(newer[done:stop], AT_ONCE):
                with self._lock:
                    state = self._model.advance(state, chunk)
            done = stop
            if number and mark and mark > len(state.open_group):
                snapshot = Snapshot(
                    student=number,
                    mark=mark,
                    revision=revision,
                    answers=mark - len(state.open_group),
                    last_moment=newer[stop - 1].timestamp or UNTIMED,
                    fingerprint=tagging.fingerprint(state.settled.keys),
                    beliefs=state.settled.to_bytes(),
                )
                taken.append(snapshot)
        return state, taken

    def has_long_histories(self) -> bool:
        return any(held.answers >= LONG for _, held in self.cache.items())

    def retagged(self) -> Iterator[int]:
        """Yields the long histories in memory that new tags on an item have outdated.

        The most recently used come first. Those that one caller leaves, the next one gets.
        """
        tagging = self._tagging()
        if tagging.version != self._swept_version:
            self._swept_version = tagging.version
            self._outdated = [
                number
                for number, held in self.cache.items()
                if held.answers >= LONG
                and held.fingerprint != tagging.fingerprint(held.state.current.keys)
            ]
        with suppress(IndexError):
            while True:
                yield self._outdated.pop()

    def save(self, database: Database, generation: object) -> None:
        """Writes the snapshots that were taken, unless the store has been restored since."""
        for students in in_chunks(self.unsaved.students(), SAVED_AT_ONCE):
            with database.write() as connection:
                pending = self.unsaved.drop(students)
                if status.read(connection).generation == generation:
                    for taken in pending:
                        snapshots.save(connection, taken[0].student, taken)


def _ends_a_group(student: Student, answers: int) -> bool:
    """A void or a late answer after a snapshot can make the group before it go on."""
    last, *following = student.latest(student.counters.answers - answers + 1)
    return last.group_id is None or (bool(following) and following[0].group_id != last.group_id)


def take_snapshots(
    database: Database, students: Sequence[int], model: LiveModel | None = None
) -> None:
    """Gives the students with these row numbers the snapshots that they lack.

    A `model` that knows the items saves reading them. Readers pass over what it gets wrong.
    """
    if not students:
        return
    with database.read() as connection:
        catalogue, now = CatalogueSnapshot(), status.read(connection)
        model = model or LiveModel(items=list(catalogue.refreshed(connection).items.values()))
    beliefs = LiveStudents(model, threading.Lock(), cache_bytes=0)
    for number in students:
        with database.read() as connection:
            if status.read(connection).generation != now.generation:
                return
            for counters in histories.by_number(connection, [number]):
                beliefs(Student(connection, counters, catalogue, RecentAnswers(0)))
        if len(beliefs.unsaved.students()) >= SAVED_AT_ONCE // 5 or number == students[-1]:
            beliefs.save(database, now.generation)
