"""Stores, amends and removes answers, keeping each student's counts and revision in step.

Each function returns a `Change`, which the caller must pass on to the live model's ledger in the
same transaction.
"""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

import sqlalchemy as sa

from tutortrace.schemas import clock
from tutortrace.schemas.errors import NotFoundError
from tutortrace.schemas.records import Answer
from tutortrace.schemas.stored import Outcome
from tutortrace.schemas.tables import UNTIMED, answers, students
from tutortrace.serving.store import tombstones
from tutortrace.serving.store.database import execute_many, in_chunks, upsert
from tutortrace.serving.store.deduplication import Deduplicated, Rejection, Submission, deduplicate
from tutortrace.serving.store.histories import ANSWER_COLUMNS, StudentCounters

Batches = Mapping[str, Sequence[Submission]]  # by student id

_INSERTED = (
    "student, item_id, correct, score, moment, elapsed_ms, shown_at, saw_explanation, group_id, "
    "event_id, stamped, void, received_at, import_id, estimate"
)
_SET_COUNTERS = (
    "UPDATE students SET answers = ?, rights = ?, last_moment = ?, revision = ? WHERE id = ?"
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


class Change(NamedTuple):
    """The answers that began and ceased to count."""

    added: Sequence[Outcome] = ()
    removed: Sequence[Outcome] = ()


def dry_run(
    connection: sa.Connection, batches: Batches, *, in_sequence: bool
) -> tuple[list[int], list[Rejection]]:
    """Returns the places of the answers that `admit` would take, and its conflicts."""
    known = {
        student_id: number
        for chunk in in_chunks(list(batches))
        for student_id, number in connection.execute(
            sa.select(students.c.student_id, students.c.id).where(students.c.student_id.in_(chunk))
        )
    }
    places, rejected = [], []
    for student_id, batch in tombstones.drop_erased(connection, batches)[0].items():
        found = deduplicate(connection, known.get(student_id), batch, in_sequence=in_sequence)
        places += [submission.place for submission in found.new]
        rejected += found.rejected
    return places, rejected


def admit(
    connection: sa.Connection, batches: Batches, *, in_sequence: bool = False
) -> tuple[list[Arrival], Receipt]:
    """Locks the students and picks out their new answers. `record` must follow."""
    locked = _lock(connection, sorted(batches))
    # This comes after the lock, which an erasure holds too.
    kept, erased = tombstones.drop_erased(connection, batches)
    receipt, arrivals, empty = Receipt(rejected=erased), [], []
    for student_id, row in locked.items():
        fresh = row.answers == row.revision == 0
        found = deduplicate(
            connection, None if fresh else row.id, kept[student_id], in_sequence=in_sequence
        )
        receipt.add(found)
        if found.new:
            counters = StudentCounters(row.id, row.answers, row.revision)
            new = sorted(found.new, key=attrgetter("moment"))
            arrivals.append(Arrival(student_id, counters, row.rights, row.last_moment, new))
        elif fresh:
            empty.append(row.id)
    for chunk in in_chunks(empty):
        connection.execute(students.delete().where(students.c.id.in_(chunk)))
    return arrivals, receipt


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
    for _, (student, count, revision), rights, last_moment, new in arrivals:
        for (place, a, stamped), estimate in zip(new, remaining, strict=False):
            moment = UNTIMED if a.timestamp is None else a.timestamp
            event_id = a.event_id or f"{token}-{place}"
            fields = *a[:3], moment, *a[4:8], event_id, stamped, False, now, import_id, estimate
            rows.append((student, *fields))
        late = new[0].moment < last_moment
        rights += sum(submission.answer.correct for submission in new)
        last_moment = max(last_moment, new[-1].moment)
        counters.append((count + len(new), rights, last_moment, revision + int(late), student))
    marks = ", ".join("?" * len(rows[0]))
    execute_many(connection, f"INSERT INTO answers ({_INSERTED}) VALUES ({marks})", rows)
    execute_many(connection, _SET_COUNTERS, counters)
    return Change([Outcome(row[1], row[2], row[4], row[-1]) for row in rows])


def _lock(connection: sa.Connection, student_ids: list[str]) -> dict[str, Any]:
    """Each student's row, made if need be, and locked in the order given."""
    if not student_ids:
        return {}
    insert = upsert(connection, students).on_conflict_do_update(
        index_elements=["student_id"], set_={"revision": students.c.revision}
    )
    blank = {"answers": 0, "rights": 0, "last_moment": UNTIMED, "revision": 0}
    rows = connection.execute(
        insert.returning(students), [{"student_id": s, **blank} for s in student_ids]
    )
    return {row.student_id: row for row in rows}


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
    rows = _delete(connection, student, answers.c.import_id == import_id)
    return len(rows), Change(removed=_counted(rows))


def erase(connection: sa.Connection, student_id: str) -> tuple[int, Change]:
    """Removes a student. Returns the number of answers that went, void ones included."""
    student = _lock(connection, [student_id])[student_id]
    rows = _delete(connection, student.id)
    tombstones.add(connection, student_id, rows)
    return len(rows), Change(removed=_counted(rows))


def revise_range(connection: sa.Connection, first: int, last: int) -> None:
    """Locks the students with these row numbers, in the order that `admit` does."""
    chosen = sa.select(students.c.student_id).where(students.c.id.between(first, last))
    for student_id in sorted(connection.scalars(chosen)):
        _revise(connection, students.c.student_id == student_id)


def set_estimates(connection: sa.Connection, numbers: list[int], estimates: list[bytes]) -> None:
    rows = list(zip(estimates, numbers, strict=True))
    execute_many(connection, "UPDATE answers SET estimate = ? WHERE id = ?", rows)
