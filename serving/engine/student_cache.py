"""Students' states, from memory or from a snapshot, so that no request replays a lifetime."""

import threading
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice

import numpy as np
import sqlalchemy as sa

from tutortrace.schemas.stored import StoredAnswer
from tutortrace.schemas.tables import UNTIMED
from tutortrace.serving.model.catalogue import Catalogue
from tutortrace.serving.model.live.model import LiveModel
from tutortrace.serving.model.students.encoding import decode, encode
from tutortrace.serving.model.students.state import (
    StateSettings,
    Student,
    StudentState,
    advance,
    level_history,
)
from tutortrace.serving.store.answers import histories
from tutortrace.serving.store.database import Database
from tutortrace.serving.store.derived import snapshots
from tutortrace.serving.store.derived.snapshots import INTERVAL, Snapshot
from tutortrace.serving.store.students import rows
from tutortrace.serving.store.students.rows import StudentRow

LONG_HISTORY = 1024  # answers, whose replay takes long enough for other requests to notice


class StudentCache:
    """Threads may share it. It only ever reads the store. The least recently used go first."""

    def __init__(
        self, database: Database, model: LiveModel, settings: StateSettings, capacity_bytes: int
    ) -> None:
        self._database, self._model, self._settings = database, model, settings
        self._has_snapshots = not settings.window.summarise  # they hold no summary
        self._students: OrderedDict[int, Student] = OrderedDict()
        self._free_bytes, self._lock = capacity_bytes, threading.Lock()

    def load(self, row: StudentRow, catalogue: Catalogue) -> Student:
        """Returns the student as of this row, or later. It reads whatever memory lacks."""
        held = self.held(row, catalogue)
        if held and held.state.answers >= row.answers:
            return held
        with self._reading(row.id) as (connection, row):
            missing = row.answers - held.state.answers if held else -1
            if held and held.revision == row.revision and 0 <= missing < LONG_HISTORY:
                return self.append(held, histories.latest(connection, row.id, missing))
            return self.append(*self._resume(connection, row, catalogue, row.answers))

    def held(self, row: StudentRow, catalogue: Catalogue) -> Student | None:
        """Returns what memory has, if that is still true. It may lack the latest answers."""
        if not row.answers:
            return Student(row.id, row.revision, catalogue.revision)
        with self._lock:
            if (held := self._students.get(row.id)) is None or held.revision != row.revision:
                return None
            self._students.move_to_end(row.id)
        if held.catalogue_revision >= catalogue.last_tag_revision:
            return held
        if self._retagged(held.state, held.catalogue_revision, catalogue):
            return None
        return self.put(held._replace(catalogue_revision=catalogue.revision))

    def append(self, student: Student, answers: Iterable[StoredAnswer]) -> Student:
        """Takes in committed answers that follow all those of the state."""
        return self.put(student._replace(state=self._advance(student.state, answers)))

    def take_snapshots(self, number: int, catalogue: Catalogue) -> list[Snapshot]:
        """Replays a student from their last true snapshot, and returns those due on the way."""
        with self._reading(number) as (connection, row):
            if row.answers < INTERVAL or not self._has_snapshots:
                return []
            student, newer = self._resume(connection, row, catalogue, row.answers)
            state, marks, taken = student.state, snapshots.marks(row.answers), []
            last = None  # of the whole groups, once that is past the snapshot resumed from
            for mark in (mark for mark in marks if mark > student.snapshot_mark):
                while chunk := list(islice(newer, min(mark - state.answers, LONG_HISTORY))):
                    recent, state = [*state.open_group, *chunk], self._advance(state, chunk)
                    closed = len(recent) - len(state.open_group)
                    last = recent[closed - 1] if closed else last
                if last:
                    whole = state.before_group or state
                    key = row.revision, whole.answers, last.timestamp or UNTIMED, catalogue.revision
                    data = encode(whole, last.group_id, self._model)
                    taken.append(Snapshot(number, mark, *key, self._settings.version, data))
            self.append(student._replace(state=state, snapshot_mark=marks[-1]), newer)
        return taken

    def has_true_snapshots(self, number: int, catalogue: Catalogue) -> bool:
        """Whether each snapshot that could be resumed from is what a replay gives."""
        with self._reading(number) as (connection, row):
            state, answers = StudentState(), histories.after(connection, row, 0)
            for snapshot in snapshots.current(connection, row, self._settings.version):
                state = self._advance(state, islice(answers, snapshot.answers - state.answers))
                if not self._retagged(state, snapshot.catalogue_revision, catalogue):
                    decoded = decode(snapshot.state, self._model)
                    if decoded and not decoded[0].agrees_with(state):
                        return False
        return True

    def level_history(
        self, number: int, catalogue: Catalogue, key: int, first: int, last: int
    ) -> np.ndarray:
        """Returns a skill's level after each group, at least among these numbers of answers."""
        with self._reading(number) as (connection, row):
            student, newer = self._resume(connection, row, catalogue, first)
            groups = list(islice(newer, max(0, last - student.state.answers)))
        return level_history(student.state, groups, key, self._model, self._settings)

    def due_for_snapshots(self, catalogue: Catalogue) -> list[int]:
        """Returns the students who have outgrown their snapshots, or whose tags have changed."""
        with self._lock:
            held = [*reversed(self._students.values())] if self._has_snapshots else []
        return [
            student.id
            for student in held
            if student.state.answers - student.snapshot_mark >= INTERVAL
            or (
                student.state.answers >= LONG_HISTORY
                and self._retagged(student.state, student.catalogue_revision, catalogue)
            )
        ]

    def put(self, student: Student) -> Student:
        if student.state.answers:
            self.drop([student.id])
            with self._lock:
                if self._students.setdefault(student.id, student) is student:
                    self._free_bytes -= student.state.nbytes
                while self._free_bytes < 0:
                    self._free_bytes += self._students.popitem(last=False)[1].state.nbytes
        return student

    def drop(self, numbers: Iterable[int]) -> None:
        with self._lock:
            for number in numbers:
                if held := self._students.pop(number, None):
                    self._free_bytes += held.state.nbytes

    def numbers(self) -> set[int]:
        with self._lock:
            return set(self._students)

    @contextmanager
    def _reading(self, number: int) -> Iterator[tuple[sa.Connection, StudentRow]]:
        with self._database.read() as connection:
            (row,) = rows.by_number(connection, [number]) or [StudentRow()]
            yield connection, row

    def _advance(self, state: StudentState, answers: Iterable[StoredAnswer]) -> StudentState:
        """Takes a few at a time, so that other threads get the model in between."""
        remaining = iter(answers)
        while chunk := list(islice(remaining, LONG_HISTORY)):
            state = advance(state, chunk, self._model, self._settings)
        return state

    def _retagged(self, state: StudentState, since: int, catalogue: Catalogue) -> bool:
        if not len(retagged := catalogue.retagged_since(since)):
            return False
        with self._model.tables() as tables:
            return bool(state.beliefs.has(tables.items["key"][retagged]).any())

    def _resume(
        self, connection: sa.Connection, row: StudentRow, catalogue: Catalogue, up_to: int
    ) -> tuple[Student, Iterator[StoredAnswer]]:
        """Returns the student at their last true snapshot within `up_to`, and the answers after."""
        student, version = Student(row.id, row.revision, catalogue.revision), self._settings.version
        while self._has_snapshots and (found := snapshots.latest(connection, row, version, up_to)):
            up_to, decoded = found.mark - 1, decode(found.state, self._model)
            if not decoded or self._retagged(decoded[0], found.catalogue_revision, catalogue):
                continue
            state, last_group = decoded
            newer = histories.after(connection, row, state.answers)
            following = list(islice(newer, 1))
            # A void or a late answer after a snapshot can make the group before it go on.
            if last_group is None or (following and following[0].group_id != last_group):
                student = student._replace(state=state, snapshot_mark=found.mark)
                return student, chain(following, newer)
        return student, histories.after(connection, row, 0)
