"""What a worker keeps of the students that it has met, so that it reads an answer only once."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np
import sqlalchemy as sa

from tutortrace.schemas.stored import StoredAnswer
from tutortrace.serving.store import histories
from tutortrace.serving.store.catalogue import CatalogueSnapshot
from tutortrace.serving.store.database import in_chunks
from tutortrace.serving.store.histories import StudentCounters

AT_ONCE = 4000  # answers, so that a long history needs little memory
RECENT = 104  # answers kept of a student: a window of the usual length, and what its tokens read
MOST_RECENT = 512  # kept of one whose requests need more
ANSWER_BYTES = 400

Value = TypeVar("Value")


class Cache(Generic[Value]):
    """A value for each student, by their row's number. The least recently used ones go first."""

    def __init__(self, capacity_bytes: int) -> None:
        self._entries: OrderedDict[int, tuple[Value, int]] = OrderedDict()
        self._capacity, self._bytes, self._lock = capacity_bytes, 0, threading.Lock()

    def get(self, student: int) -> Value | None:
        with self._lock:
            if student not in self._entries:
                return None
            self._entries.move_to_end(student)
            return self._entries[student][0]

    def put(self, student: int, value: Value, nbytes: int) -> None:
        with self._lock:
            if replaced := self._entries.pop(student, None):
                self._bytes -= replaced[1]
            self._entries[student] = value, nbytes
            self._bytes += nbytes
            while self._bytes > self._capacity and len(self._entries) > 1:
                self._bytes -= self._entries.popitem(last=False)[1][1]

    def students(self) -> list[int]:
        with self._lock:
            return list(self._entries)

    def items(self) -> list[tuple[int, Value]]:
        with self._lock:
            return [(student, value) for student, (value, _) in self._entries.items()]

    def drop(self, students: Iterable[int]) -> list[Value]:
        """Returns the values that were held."""
        with self._lock:
            dropped = [self._entries.pop(s) for s in students if s in self._entries]
            self._bytes -= sum(nbytes for _, nbytes in dropped)
        return [value for value, _ in dropped]


class _Tail(NamedTuple):
    counters: StudentCounters
    answers: list[StoredAnswer]


class RecentAnswers:
    """Students' last answers, which are the same under every model and catalogue."""

    def __init__(self, capacity_bytes: int) -> None:
        self.cache = Cache[_Tail](capacity_bytes)

    def latest(
        self, connection: sa.Connection, counters: StudentCounters, count: int
    ) -> list[StoredAnswer]:
        """Returns at least so many of a student's last answers. The list must not be changed."""
        assert counters.id is not None
        held, answers, length = self.cache.get(counters.id), [], RECENT
        if held and held.counters == counters and len(held.answers) >= count:
            return held.answers
        if held and held.counters.revision == counters.revision:
            missing, length = counters.answers - held.counters.answers, len(held.answers)
            if 0 < missing <= RECENT and length + missing >= count:
                answers = held.answers + histories.latest(connection, counters.id, missing)
        answers = answers or histories.latest(connection, counters.id, max(count, RECENT))
        self._keep(counters, answers, max(length, count if count <= MOST_RECENT else 0))
        return answers

    def append(self, before: StudentCounters, newer: list[StoredAnswer]) -> None:
        """Adds committed answers that follow all the student's others."""
        assert before.id is not None
        held = self.cache.get(before.id) if before.answers else _Tail(before, [])
        if held and held.counters == before:
            after = before._replace(answers=before.answers + len(newer))
            self._keep(after, held.answers + newer, len(held.answers))

    def _keep(self, counters: StudentCounters, answers: list[StoredAnswer], length: int) -> None:
        assert counters.id is not None
        kept = answers[-max(length, RECENT) :]
        self.cache.put(counters.id, _Tail(counters, kept), ANSWER_BYTES * (1 + len(kept)))


@dataclass(frozen=True)
class Student:
    """As one request sees them."""

    connection: sa.Connection
    counters: StudentCounters
    catalogue: CatalogueSnapshot
    recent: RecentAnswers = field(default_factory=lambda: RecentAnswers(0))

    def latest(self, count: int) -> list[StoredAnswer]:
        """Returns the last answers, oldest first."""
        count = min(count, self.counters.answers)
        if count <= 0:
            return []
        return self.recent.latest(self.connection, self.counters, count)[-count:]


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


State = TypeVar("State", bound=Sized)


class _Entry(NamedTuple, Generic[State]):
    counters: StudentCounters
    catalogue_revision: int
    answered: np.ndarray  # the hashes of the items' ids
    state: State

    def holds_for(self, student: Student) -> bool:
        """An item that the student never answered does not concern their state."""
        own, now, catalogue = self.counters, student.counters, student.catalogue
        if own.revision != now.revision or own.answers > now.answers:
            return False
        if self.catalogue_revision >= catalogue.revision:
            return self.catalogue_revision == catalogue.revision
        changed = catalogue.changed_since(self.catalogue_revision)
        return not np.isin(self.answered, [hash(item.item_id) for item in changed]).any()


class StudentCache(Generic[State]):
    """State that follows from all of a student's answers and their items, and has no snapshots.

    `advance` must not change the state it is given.
    """

    def __init__(
        self,
        blank: State,
        advance: Callable[[State, Sequence[StoredAnswer], CatalogueSnapshot], State],
        capacity_bytes: int,
    ) -> None:
        self._blank, self._advance = blank, advance
        self.cache = Cache[_Entry[State]](capacity_bytes)

    def __call__(self, student: Student) -> State:
        """Reads only the answers since the kept state, while that is still true to the store."""
        counters = student.counters
        if counters.id is None or not counters.answers:
            return self._blank
        entry = self.cache.get(counters.id)
        if entry is None or not entry.holds_for(student):
            entry = _Entry(StudentCounters(), 0, np.zeros(0, np.int64), self._blank)
        state, answered = entry.state, entry.answered
        for newer in in_chunks(student.latest(counters.answers - entry.counters.answers), AT_ONCE):
            state = self._advance(state, newer, student.catalogue)
            answered = np.union1d(answered, [hash(answer.item_id) for answer in newer])
        entry = _Entry(counters, student.catalogue.revision, answered, state)
        self.cache.put(counters.id, entry, state.nbytes + answered.nbytes)
        return state
