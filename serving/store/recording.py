"""Stores, amends and removes answers, keeping each student's counts and revision in step.

Each function returns a `Change`, which the caller must pass on to the live model's ledger in the
same transaction.
"""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

import sqlalchemy as sa

from tutortrace.schemas import clock
from tutortrace.schemas.errors import NotFoundError
from tutortrace.schemas.records import Answer
from tutortrace.schemas.stored import Outcome
from tutortrace.schemas.tables import UNTIMED, answers, students
from tutortrace.serving.store import driver, snapshots, status, tombstones
from tutortrace.serving.store.database import execute_many, in_chunks
from tutortrace.serving.store.deduplication import (
    Deduplicated,
    Rejection,
    StudentRow,
    Submission,
    deduplicate,
)
from tutortrace.serving.store.histories import ANSWER_COLUMNS, StudentCounters

Batches = Mapping[str, Sequence[Submission]]  # by student id
FEW_ROWS = 16  # go in one plain statement; more are worth the work of a bulk insert

_INSERTED = (
    "student, item_id, correct, score, moment, elapsed_ms, shown_at, saw_explanation, group_id, "
    "event_id, stamped, void, received_at, import_id, estimate"
)
_INSERT = f"INSERT INTO answers ({_INSERTED}) VALUES {{rows}}"
_SET_COUNTERS = (
    "UPDATE students SET answers = column2, revision = column3, rights = column4, "
    "last_moment = column5 FROM (VALUES {rows}) AS counted WHERE id = column1"
)
_STUDENT = f"student_id, {', '.join(StudentRow._fields)}"
_FIND = f"SELECT {_STUDENT} FROM students WHERE student_id IN (VALUES {{rows}})"
_LOCK = (
    "INSERT INTO students (student_id, answers, revision, rights, last_moment) VALUES {rows} "
    f"ON CONFLICT (student_id) DO UPDATE SET revision = students.revision RETURNING {_STUDENT}"
)


@dataclass
class Receipt:
    stored: int = 0
    duplicates: int = 0
    rejected: list[Rejection] = field(default_factory=list)

    def add(self, deduplicated: Deduplicated) -> None:
        self.stored += len(deduplicated.new)
        self.duplicates += deduplicated.duplicates
        self.rejected += deduplicated.rejected


class Arrival(NamedTuple):
    """A student's new answers, in history order, and their row before these."""

    student_id: str
    counters: StudentCounters
    rights: int
    last_moment: int
    new: list[Submission]

    @property
    def is_late(self) -> bool:
        """Whether a new answer goes before a stored one."""
        return self.new[0].moment < self.last_moment


class Change(NamedTuple):
    """The answers that began and ceased to count."""

    added: Sequence[Outcome] = ()
    removed: Sequence[Outcome] = ()


class Admission(NamedTuple):
    """What is to become of one request's answers."""

    arrivals: list[Arrival]
    receipt: Receipt


def preview(connection: sa.Connection, batches: Batches, *, in_sequence: bool = False) -> Admission:
    """Returns what `admit` would, and locks and changes nothing."""
    rows = dict.fromkeys(batches, StudentRow()) | _find(connection, batches)
    return _screen(connection, [batches], rows, status.read(connection), in_sequence)[0]


def dry_run(
    connection: sa.Connection, batches: Batches, *, in_sequence: bool
) -> tuple[list[int], list[Rejection]]:
    """Returns the places of the answers that `admit` would take, and its conflicts."""
    arrivals, receipt = preview(connection, batches, in_sequence=in_sequence)
    places = [submission.place for arrival in arrivals for submission in arrival.new]
    return places, [r for r in receipt.rejected if r.code != tombstones.ERASED]


def admit(connection: sa.Connection, batches: Batches, *, in_sequence: bool = False) -> Admission:
    """Locks the students and picks out their new answers. `record` must follow."""
    return admit_each(connection, [batches], in_sequence=in_sequence)[0][0]


def admit_each(
    connection: sa.Connection, requests: Sequence[Batches], *, in_sequence: bool = False
) -> tuple[list[Admission], status.StoreStatus]:
    """Admits requests that share no student. Also returns the status, as read under the locks."""
    rows = _lock(connection, [student_id for batches in requests for student_id in batches])
    now = status.read(connection)  # after the locks, which an erasure holds too
    admissions = _screen(connection, requests, rows, now, in_sequence)
    arriving = {own.student_id for arrivals, _ in admissions for own in arrivals}
    empty = [row.id for name, row in rows.items() if row.is_fresh and name not in arriving]
    for chunk in in_chunks(empty):
        connection.execute(students.delete().where(students.c.id.in_(chunk)))
    return admissions, now


def _screen(
    connection: sa.Connection,
    requests: Sequence[Batches],
    rows: Mapping[str, StudentRow],
    now: status.StoreStatus,
    in_sequence: bool,
) -> list[Admission]:
    everyone = {name: batch for batches in requests for name, batch in batches.items()}
    kept, erased = tombstones.drop_erased(connection, everyone, now)
    found = deduplicate(connection, rows, kept, in_sequence=in_sequence)
    admissions = [Admission([], Receipt()) for _ in requests]
    for batches, (arrivals, receipt) in zip(requests, admissions, strict=True):
        for student_id in sorted(batches):
            row, own = rows[student_id], found[student_id]
            receipt.rejected += erased.get(student_id, ())
            receipt.add(own)
            if own.new:
                counters = StudentCounters(row.id, row.answers, row.revision)
                new = sorted(own.new, key=attrgetter("moment"))
                arrivals.append(Arrival(student_id, counters, row.rights, row.last_moment, new))
    return admissions


def record(
    connection: sa.Connection,
    arrivals: Sequence[Arrival],
    estimates: Sequence[bytes],
    import_id: int | None = None,
) -> Change:
    """`estimates` has one entry for each new answer, student by student."""
    if not arrivals:
        return Change()
    now, token, remaining = clock.now(), secrets.token_hex(8), iter(estimates)
    rows: list[tuple[Any, ...]] = []
    counters = []
    revised: list[tuple[Any, int, int]] = []
    for arrival in arrivals:
        _, (student, count, revision), rights, last_moment, new = arrival
        for (place, a, stamped), estimate in zip(new, remaining, strict=False):
            moment = UNTIMED if a.timestamp is None else a.timestamp
            event_id = a.event_id or f"{token}-{place}"
            fields = *a[:3], moment, *a[4:8], event_id, stamped, False, now, import_id, estimate
            rows.append((student, *fields))
        if arrival.is_late:
            revised.append((student, revision, new[0].moment))
            revision += 1
        rights += sum(submission.answer.correct for submission in new)
        last_moment = max(last_moment, new[-1].moment)
        counters.append((student, count + len(new), revision, rights, last_moment))
    insert = driver.with_rows(_INSERT, rows) if len(rows) <= FEW_ROWS else None
    if not insert:
        driver.insert_many(connection, "answers", _INSERTED.split(", "), rows)
    driver.execute_for(connection, _SET_COUNTERS, counters, beside=insert)
    snapshots.keep_until(connection, revised)
    return Change([Outcome(row[1], row[2], row[4], row[-1]) for row in rows])


def _find(connection: sa.Connection, student_ids: Iterable[str]) -> dict[str, StudentRow]:
    rows = driver.execute_for(connection, _FIND, [(student_id,) for student_id in student_ids])
    return {row[0]: StudentRow._make(row[1:]) for row in rows}


def _lock(connection: sa.Connection, student_ids: list[str]) -> dict[str, StudentRow]:
    """Returns each student's row, made if need be. All writers lock them in the same order."""
    # A write in SQLite holds the whole database already.
    held = _find(connection, student_ids) if connection.dialect.name == "sqlite" else {}
    blanks = [(name, *StudentRow()[1:]) for name in sorted(student_ids) if name not in held]
    rows = driver.execute_for(connection, _LOCK, blanks)
    return held | {row[0]: StudentRow._make(row[1:]) for row in rows}


def _revise(connection: sa.Connection, which: sa.ColumnElement[bool]) -> int | None:
    """Locks a student's row for a change that is not an append."""
    revised = students.update().where(which).values(revision=students.c.revision + 1)
    return connection.scalar(revised.returning(students.c.id))


def _recount(connection: sa.Connection, student: int, change: Change) -> None:
    added, removed = change
    rights = sum(a.correct for a in added) - sum(a.correct for a in removed)
    connection.execute(
        students.update()
        .where(students.c.id == student)
        .values(answers=students.c.answers + len(added) - len(removed))
        .values(rights=students.c.rights + rights)
    )


def _counted(rows: Sequence[Any]) -> list[Outcome]:
    return [Outcome(a.item_id, a.correct, a.moment, a.estimate) for a in rows if not a.void]


def amend(
    connection: sa.Connection, student_id: str, event_id: str, changes: Mapping[str, Any]
) -> tuple[Answer, bool, Change]:
    """Sets `correct`, `score` or `void`. Returns the answer as it now stands, and if it is void."""
    student = _revise(connection, students.c.student_id == student_id)
    which = (answers.c.student == student) & (answers.c.event_id == event_id)
    old = connection.execute(answers.select().where(which)).first()
    if student is None or old is None:
        raise NotFoundError("This student has no answer with this event_id.", code="unknown_answer")
    values = {"void": old.void, **changes}
    if old.sent_correct is None:  # so that a resend of the original is still known as one
        values |= {"sent_correct": old.correct, "sent_score": old.score}
    returned = *ANSWER_COLUMNS, answers.c.moment, answers.c.estimate, answers.c.void
    new = connection.execute(
        answers.update().where(which).values(values).returning(*returned)
    ).one()
    change = Change(_counted([new]), _counted([old]))
    _recount(connection, student, change)
    revision = connection.scalar(sa.select(students.c.revision - 1).filter_by(id=student))
    snapshots.keep_until(connection, [(student, revision, old.moment - 1)])
    return Answer._make(new[: len(ANSWER_COLUMNS)]), new.void, change


def _delete(connection: sa.Connection, student: int, *which: sa.ColumnElement[bool]) -> list[Any]:
    returned = answers.c["item_id", "correct", "void", "event_id", "moment", "estimate"]
    delete = answers.delete().where(answers.c.student == student, *which)
    rows = list(connection.execute(delete.returning(*returned)))
    _recount(connection, student, Change(removed=_counted(rows)))
    if not connection.scalar(sa.select(sa.exists().where(answers.c.student == student))):
        connection.execute(students.delete().where(students.c.id == student))
    return rows


def remove_imported(connection: sa.Connection, student: int, import_id: int) -> tuple[int, Change]:
    """Returns the number of answers that went, void ones included."""
    if _revise(connection, students.c.id == student) is None:
        return 0, Change()
    snapshots.remove(connection, student, student)
    rows = _delete(connection, student, answers.c.import_id == import_id)
    return len(rows), Change(removed=_counted(rows))


def erase(connection: sa.Connection, student_id: str) -> tuple[int, Change]:
    """Removes a student. Returns the number of answers that went, void ones included."""
    student = _lock(connection, [student_id])[student_id].id
    assert student is not None
    rows = _delete(connection, student)  # their snapshots go with their row
    tombstones.add(connection, student_id, rows)
    return len(rows), Change(removed=_counted(rows))


def revise_range(connection: sa.Connection, first: int, last: int) -> None:
    """Locks the students with these row numbers, in the order that `admit` does."""
    chosen = sa.select(students.c.student_id).where(students.c.id.between(first, last))
    for student_id in sorted(connection.scalars(chosen)):
        _revise(connection, students.c.student_id == student_id)
    snapshots.remove(connection, first, last)


def set_estimates(connection: sa.Connection, numbers: list[int], estimates: list[bytes]) -> None:
    rows = list(zip(estimates, numbers, strict=True))
    execute_many(connection, "UPDATE answers SET estimate = ? WHERE id = ?", rows)
