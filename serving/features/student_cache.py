"""State worked out from a student's answers, kept so that a long history is read only once."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, Protocol, TypeVar

import sqlalchemy as sa

from tutortrace.schemas.stored import StoredAnswer
from tutortrace.serving.store import histories
from tutortrace.serving.store.catalogue import CatalogueSnapshot
from tutortrace.serving.store.database import in_chunks
from tutortrace.serving.store.histories import StudentCounters

AT_ONCE = 4000  # answers, so that a long history needs little memory


@dataclass(frozen=True)
class Student:
    """As one request sees them."""

    connection: sa.Connection
    counters: StudentCounters
    catalogue: CatalogueSnapshot
    _read: list[StoredAnswer] = field(default_factory=list)

    def latest(self, count: int) -> list[StoredAnswer]:
        """Returns the last answers, oldest first. What was read once is not read again."""
        count = min(count, self.counters.answers)
        if count > len(self._read):
            self._read[:] = histories.latest(self.connection, self.counters.id, count)
        return self._read[len(self._read) - count :]


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


State = TypeVar("State", bound=Sized)


class _Entry(NamedTuple, Generic[State]):
    revisions: tuple[int, int]  # the student's and the catalogue's
    answers: int
    state: State


class StudentCache(Generic[State]):
    """Keeps the students last asked for. `advance` must not change the state it is given."""

    def __init__(
        self,
        blank: State,
        advance: Callable[[State, Sequence[StoredAnswer], CatalogueSnapshot], State],
        capacity_bytes: int,
    ) -> None:
        self._blank, self._advance, self._capacity = blank, advance, capacity_bytes
        self._entries: OrderedDict[int, _Entry[State]] = OrderedDict()
        self._bytes, self._lock = 0, threading.Lock()

    def __call__(self, student: Student) -> State:
        """Reads only the answers since the kept state, while that is still true to the store."""
        counters = student.counters
        if counters.id is None or not counters.answers:
            return self._blank
        revisions = counters.revision, student.catalogue.revision
        entry = self._entries.get(counters.id)
        if entry is None or entry.revisions != revisions or entry.answers > counters.answers:
            entry = _Entry(revisions, 0, self._blank)
        state = entry.state
        for newer in in_chunks(student.latest(counters.answers - entry.answers), AT_ONCE):
            state = self._advance(state, newer, student.catalogue)
        with self._lock:
            if replaced := self._entries.pop(counters.id, None):
                self._bytes -= replaced.state.nbytes
            self._entries[counters.id] = _Entry(revisions, counters.answers, state)
            self._bytes += state.nbytes
            while self._bytes > self._capacity and len(self._entries) > 1:
                self._bytes -= self._entries.popitem(last=False)[1].state.nbytes
        return state

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self._bytes = 0
