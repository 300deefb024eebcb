"""Students' states, from memory or from a checkpoint, so that no request replays a lifetime."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice

import numpy as np
import sqlalchemy as sa
from cachetools import LRUCache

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
from tutortrace.serving.store.derived import checkpoints
from tutortrace.serving.store.derived.checkpoints import DUE, LAG, Checkpoint
from tutortrace.serving.store.students import rows
from tutortrace.serving.store.students.rows import StudentRow

LONG_HISTORY = 1024  # answers, whose replay takes long enough for other requests to notice


class StudentCache:
    """Threads may share it. It only ever reads the store. The least recently used go first."""

    def __init__(
        self, database: Database, model: LiveModel, settings: StateSettings, capacity_bytes: int
    ) -> None:
        self._database, self._model, self._settings = database, model, settings
        self._version = settings.checkpoint_version
        self._students = LRUCache[int, Student](capacity_bytes, lambda s: s.state.nbytes)
        self._due: set[int] = set()
        self._lock = threading.Lock()

    def load(self, row: StudentRow, catalogue: Catalogue) -> Student:
        """Returns the student as of this row, or later. It reads whatever memory lacks."""
        student = self._cached(row, catalogue)
        if (missing := row.answers - student.state.answers) <= 0:
            return student
        if missing < DUE:
            with self._database.connect() as connection:
                appended = histories.latest_if_unchanged(connection, row, missing)
            if appended:
                return self._append(student, appended)
        with self._reading(row.id) as (connection, row):
            return self._append(*self._resume(connection, row, catalogue, row.answers))

    def is_quick_to_load(self, row: StudentRow, catalogue: Catalogue) -> bool:
        return row.answers < DUE or row.answers - self._cached(row, catalogue).state.answers < DUE

    def append_if_cached(
        self, row: StudentRow, catalogue: Catalogue, answers: Iterable[StoredAnswer]
    ) -> None:
        """`row` is the student as they were before these answers, which have been committed."""
        if (student := self._cached(row, catalogue)).state.answers == row.answers:
            self._append(student, answers)

    def _cached(self, row: StudentRow, catalogue: Catalogue) -> Student:
        """Returns as much of the student as memory has and is still true, which may be nothing."""
        with self._lock:
            student = self._students.get(row.id)
        if student and student.revision == row.revision:
            if student.catalogue_revision >= catalogue.last_tag_revision:
                return student
            if not self._retagged(student.state, student.catalogue_revision, catalogue):
                return self._put(student._replace(catalogue_revision=catalogue.revision))
        return Student(row.id, row.revision, catalogue.revision)

    def _append(self, student: Student, answers: Iterable[StoredAnswer]) -> Student:
        return self._put(student._replace(state=self._advance(student.state, answers)))

    def take_checkpoint(self, number: int, catalogue: Catalogue) -> tuple[Checkpoint, int] | None:
        """Replays a student. Returns a newer checkpoint if one is due, with their revision."""
        if self._version is None:
            return None
        with self._reading(number) as (connection, row):
            if row.answers < DUE:
                return None
            student, newer = self._resume(connection, row, catalogue, row.answers)
            state, last, mark = student.state, None, row.answers - LAG
            if row.answers - student.checkpointed >= DUE:
                while chunk := list(islice(newer, min(mark - state.answers, LONG_HISTORY))):
                    recent, state = [*state.open_group, *chunk], self._advance(state, chunk)
                    closed = len(recent) - len(state.open_group)
                    last = recent[closed - 1] if closed else last
                student = student._replace(state=state, checkpointed=mark)
            self._append(student, newer)
        if last is None:
            return None
        state = state.before_group or state  # a group that may still go on is left out
        checkpoint = Checkpoint(
            student=number,
            answers=state.answers,
            last_moment=last.timestamp or UNTIMED,
            catalogue_revision=catalogue.revision,
            version=self._version,
            state=encode(state, last.group_id, self._model),
        )
        return checkpoint, row.revision

    def take_due(self) -> list[int]:
        """Returns the students who have outgrown their checkpoints since the last call."""
        with self._lock:
            due, self._due = self._due, set()
        return sorted(due)

    def level_history(
        self, number: int, catalogue: Catalogue, key: int, first: int, last: int
    ) -> np.ndarray:
        """Returns a skill's level after each group, at least among these numbers of answers."""
        with self._reading(number) as (connection, row):
            student, newer = self._resume(connection, row, catalogue, first)
            state = self._advance(
                student.state, islice(newer, max(0, first - student.state.answers))
            )
            state, begun = state.before_group or state, state.open_group
            groups = [*begun, *islice(newer, max(0, last - state.answers - len(begun)))]
        return level_history(state, groups, key, self._model, self._settings)

    def drop(self, numbers: Iterable[int]) -> None:
        with self._lock:
            for number in numbers:
                self._students.pop(number, None)

    def numbers(self) -> set[int]:
        with self._lock:
            return set(self._students)

    def _put(self, student: Student) -> Student:
        with self._lock, suppress(ValueError):  # which says that it is larger than the whole cache
            if student.state.answers - student.checkpointed >= DUE:
                self._due.add(student.id)
            if student.state.answers:
                self._students[student.id] = student
        return student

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
        """Returns the student at their checkpoint, and the answers after it.

        If they have no true one within `up_to` answers, it starts from nothing.
        """
        student = Student(row.id, row.revision, catalogue.revision)
        stored = checkpoints.find(connection, row.id, self._version)
        decoded = stored and stored.answers <= up_to and decode(stored.state, self._model)
        if (
            stored
            and decoded
            and not self._retagged(decoded[0], stored.catalogue_revision, catalogue)
        ):
            state, last_group = decoded
            newer = histories.after(connection, row, state.answers)
            following = list(islice(newer, 1))
            # A void or a late answer after a checkpoint can make the group before it go on.
            if last_group is None or (following and following[0].group_id != last_group):
                student = student._replace(state=state, checkpointed=state.answers)
                return student, chain(following, newer)
        return student, histories.after(connection, row, 0)
