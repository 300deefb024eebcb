"""Stores, amends and removes answers, keeping each student's counts and revision in step."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from tutortrace.schemas import clock
from tutortrace.schemas.errors import NotFoundError
from tutortrace.schemas.records import Answer
from tutortrace.schemas.tables import UNTIMED, answers, students
from tutortrace.serving.store import tallies, tombstones
from tutortrace.serving.store.database import execute_many, in_chunks, upsert
from tutortrace.serving.store.deduplication import Deduplicated, Rejection, Submission, deduplicate
from tutortrace.serving.store.histories import ANSWER_COLUMNS

Batches = Mapping[str, Sequence[Submission]]  # by student id

_INSERTED = (
    "student, item_id, correct, score, moment, elapsed_ms, shown_at, saw_explanation, group_id, "
    "event_id, stamped, void, received_at, import_id"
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


def dry_run(connection: sa.Connection, batches: Batches, *, in_sequence: bool) -> list[Rejection]:
    """The conflicts that `record` would meet, without writing."""
    known = {
        student_id: number
        for chunk in in_chunks(list(batches))
        for student_id, number in connection.execute(
            sa.select(students.c.student_id, students.c.id).where(students.c.student_id.in_(chunk))
        )
    }
    kept, _ = tombstones.drop_erased(
        connection, {student_id: batches[student_id] for student_id in known}
    )
    return [
        rejection
        for student_id, batch in kept.items()
        for rejection in deduplicate(
            connection, known[student_id], batch, in_sequence=in_sequence
        ).rejected
    ]


def record(
    connection: sa.Connection,
    batches: Batches,
    *,
    in_sequence: bool = False,
    import_id: int | None = None,
) -> Receipt:
    locked = _lock(connection, sorted(batches))
    kept, erased = tombstones.drop_erased(
        connection, batches
    )  # after the lock, which an erasure holds
    receipt, now, token = Receipt(rejected=erased), clock.now(), secrets.token_hex(8)
    rows: list[tuple[Any, ...]] = []
    counters, empty = [], []
    for student_id, student in locked.items():
        fresh = student.answers == student.revision == 0
        batch = kept[student_id]
        deduplicated = deduplicate(
            connection, None if fresh else student.id, batch, in_sequence=in_sequence
        )
        receipt.add(deduplicated)
        if not deduplicated.new:
            empty += [student.id] if fresh else []
            continue
        moments = [sent.moment for sent in deduplicated.new]
        for moment, (place, a, stamped) in zip(moments, deduplicated.new, strict=True):
            event_id = a.event_id or f"{token}-{place}"
            rows.append(
                (student.id, *a[:3], moment, *a[4:8], event_id, stamped, False, now, import_id)
            )
        late = min(moments) < student.last_moment
        counters.append(
            {
                "student": student.id,
                "answers": student.answers + len(moments),
                "rights": student.rights + sum(sent.answer.correct for sent in deduplicated.new),
                "last_moment": max(student.last_moment, *moments),
                "revision": student.revision + 1 if late else student.revision,
            }
        )
    if rows:
        marks = ", ".join("?" * len(rows[0]))
        execute_many(connection, f"INSERT INTO answers ({_INSERTED}) VALUES ({marks})", rows)
        connection.execute(
            students.update().where(students.c.id == sa.bindparam("student")), counters
        )
        tallies.change(connection, added=[row[1:3] for row in rows])
    for chunk in in_chunks(empty):
        connection.execute(students.delete().where(students.c.id.in_(chunk)))
    return receipt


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


def _recount(
    connection: sa.Connection,
    student: int,
    added: Sequence[tallies.Outcome],
    removed: Sequence[tallies.Outcome],
) -> None:
    rights = sum(correct for _, correct in added) - sum(correct for _, correct in removed)
    connection.execute(
        students.update()
        .where(students.c.id == student)
        .values(answers=students.c.answers + len(added) - len(removed))
        .values(rights=students.c.rights + rights)
    )
    tallies.change(connection, added, removed)


def amend(
    connection: sa.Connection, student_id: str, event_id: str, changes: Mapping[str, Any]
) -> tuple[Answer, bool]:
    """Sets `correct`, `score` or `void`. Gives the answer as it now stands, and if it is void."""
    student = _revise(connection, students.c.student_id == student_id)
    which = (answers.c.student == student) & (answers.c.event_id == event_id)
    old = connection.execute(answers.select().where(which)).first()
    if student is None or old is None:
        raise NotFoundError("This student has no answer with this event_id.", code="unknown_answer")
    values = {"void": old.void, **changes}
    if old.sent_correct is None:  # so that a resend of the original is still known as one
        values |= {"sent_correct": old.correct, "sent_score": old.score}
    update = answers.update().where(which).values(values).returning(*ANSWER_COLUMNS)
    new = Answer._make(connection.execute(update).one())
    added = [] if values["void"] else [(new.item_id, new.correct)]
    _recount(connection, student, added, [] if old.void else [(old.item_id, old.correct)])
    return new, values["void"]


def _delete(connection: sa.Connection, student: int, *which: sa.ColumnElement[bool]) -> list[Any]:
    returned = answers.c.item_id, answers.c.correct, answers.c.void, answers.c.event_id
    delete = answers.delete().where(answers.c.student == student, *which)
    rows = list(connection.execute(delete.returning(*returned, answers.c.moment)))
    _recount(connection, student, [], [(row.item_id, row.correct) for row in rows if not row.void])
    if not connection.scalar(sa.select(sa.exists().where(answers.c.student == student))):
        connection.execute(students.delete().where(students.c.id == student))
    return rows


def remove_imported(connection: sa.Connection, student: int, import_id: int) -> int:
    if _revise(connection, students.c.id == student) is None:
        return 0
    return len(_delete(connection, student, answers.c.import_id == import_id))


def erase(connection: sa.Connection, student_id: str) -> int:
    """Removes a student, and gives the number of answers that went."""
    student = _lock(connection, [student_id])[student_id]
    rows = _delete(connection, student.id)
    tombstones.add(connection, student_id, rows)
    return len(rows)
