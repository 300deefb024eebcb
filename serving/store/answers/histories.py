"""Reads students' answers."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.records import Answer
from tutortrace.schemas.stored import StoredAnswer
from tutortrace.schemas.tables import UNTIMED, answers, students
from tutortrace.serving.store import sql
from tutortrace.serving.store.answers.ownership import visible_to
from tutortrace.serving.store.students.rows import StudentRow

TIMESTAMP = sa.func.nullif(answers.c.moment, sa.literal_column(str(UNTIMED))).label("timestamp")
ANSWER_COLUMNS = [TIMESTAMP if name == "timestamp" else answers.c[name] for name in Answer._fields]
HISTORY_ORDER = answers.c.moment, answers.c.id
LATEST_FIRST = answers.c.moment.desc(), answers.c.id.desc()
STORED_COLUMNS = [TIMESTAMP if n == "timestamp" else answers.c[n] for n in StoredAnswer._fields]


AT_ONCE = 20_000  # answers of a long history

_STORED = (
    f"item_id, correct, nullif(moment, {UNTIMED}), elapsed_ms, shown_at, saw_explanation, "
    "group_id, score, hints, rating, estimate FROM answers WHERE NOT void"
)
_LATEST = f"SELECT {_STORED} AND student = ? ORDER BY moment DESC, id DESC LIMIT ?"
_LATEST_IF_UNCHANGED = (
    f"SELECT {_STORED} AND student = ? AND EXISTS (SELECT 1 FROM students "
    "WHERE students.id = ? AND students.answers = ? AND revision = ?) "
    "ORDER BY moment DESC, id DESC LIMIT ?"
)
_NEXT = (
    f"SELECT student, moment, id, coalesce(arrival, id), {_STORED} "
    "AND (student, moment, id) > (?, ?, ?) AND student <= ? "
    "ORDER BY student, moment, id LIMIT ? OFFSET ?"
)


class Piece(NamedTuple):
    """Some answers in history order, each with its student's number and its own."""

    students: list[int]
    numbers: list[int]
    arrivals: list[int]  # which order the answers that several students gave at one moment
    answers: list[StoredAnswer]


def latest(connection: sa.Connection, student: int, count: int) -> list[StoredAnswer]:
    """Returns a student's last answers, oldest first."""
    return [*map(StoredAnswer._make, reversed(sql.execute(connection, _LATEST, (student, count))))]


def latest_if_unchanged(
    connection: sa.Connection, student: StudentRow, count: int
) -> list[StoredAnswer]:
    """Does as `latest` with no transaction. Returns nothing if the row is no longer current."""
    values = student.id, student.id, student.answers, student.revision, count
    return [
        *map(StoredAnswer._make, reversed(sql.execute(connection, _LATEST_IF_UNCHANGED, values)))
    ]


def after(connection: sa.Connection, student: StudentRow, skipped: int) -> Iterator[StoredAnswer]:
    """Yields all but a student's first answers. The row must be of the connection's snapshot."""
    if student.answers - skipped <= AT_ONCE:
        yield from latest(connection, student.id, student.answers - skipped)
    else:
        for piece in of_students(connection, student.id, student.id, skipped):
            yield from piece.answers


def of_students(
    connection: sa.Connection, first: int, last: int, skipped: int = 0
) -> Iterator[Piece]:
    mark = first, UNTIMED, 0
    while rows := sql.execute(connection, _NEXT, (*mark, last, AT_ONCE, skipped)):
        mark, skipped = rows[-1][:3], 0
        stored = [StoredAnswer._make(row[4:]) for row in rows]
        yield Piece([r[0] for r in rows], [r[2] for r in rows], [r[3] for r in rows], stored)


def page(
    connection: sa.Connection,
    student_id: str,
    limit: int,
    cursor: str | None,
    newest_first: bool,
    voided: bool,
    key_classes: Collection[int] | None,
) -> tuple[list[tuple[Answer, bool]], str | None]:
    """Returns the answers after a cursor, each with whether it is void, and the next cursor."""
    query = (
        sa.select(*HISTORY_ORDER, *ANSWER_COLUMNS, answers.c.void)
        .join(students)
        .where(students.c.student_id == student_id, sa.true() if voided else ~answers.c.void)
        .where(visible_to(key_classes))
        .order_by(*(LATEST_FIRST if newest_first else HISTORY_ORDER))
        .limit(limit + 1)
    )
    if cursor:
        moment, _, arrival = cursor.partition(".")
        if not all(n.removeprefix("-").isdecimal() and len(n) < 19 for n in (moment, arrival)):
            raise TutorTraceError("cursor: not one that this route gave out.", code="bad_cursor")
        place, mark = sa.tuple_(*HISTORY_ORDER), (int(moment), int(arrival))
        query = query.where(place < mark if newest_first else place > mark)
    rows = connection.execute(query).all()
    following = "{}.{}".format(*rows[limit - 1][:2]) if len(rows) > limit else None
    return [(Answer._make(row[2:-1]), row.void) for row in rows[:limit]], following


def everything(
    connection: sa.Connection,
    student_ids: Collection[str] | None,
    *,
    voided: bool = False,
) -> Iterator[Sequence[Any]]:
    """Yields a student id and an answer's fields, student by student, in history order.

    If `voided`, void answers are included, and each row ends with whether it is one.
    """
    query = (
        sa.select(students.c.student_id, *ANSWER_COLUMNS)
        .join_from(answers, students)
        .order_by(answers.c.student, *HISTORY_ORDER)
    )
    query = query.add_columns(answers.c.void) if voided else query.where(~answers.c.void)
    if student_ids is not None:
        query = query.where(students.c.student_id.in_(student_ids))
    yield from connection.execute(query, execution_options={"yield_per": 10_000})
