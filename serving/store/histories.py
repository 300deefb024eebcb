"""Reads students' answers."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.records import Answer
from tutortrace.schemas.tables import UNTIMED, answers, state, students

TIMESTAMP = sa.func.nullif(answers.c.moment, sa.literal_column(str(UNTIMED))).label("timestamp")
ANSWER_COLUMNS = [TIMESTAMP if name == "timestamp" else answers.c[name] for name in Answer._fields]
HISTORY_ORDER = answers.c.moment, answers.c.id
LATEST_FIRST = answers.c.moment.desc(), answers.c.id.desc()


class StudentCounters(NamedTuple):
    """Where a student's history stands. An unknown student has no `id`."""

    id: int | None
    answers: int
    rights: int
    revision: int
    catalogue_revision: int


_COUNTERS = sa.select(
    students.c.id,
    *(sa.func.coalesce(students.c[name], 0) for name in ("answers", "rights", "revision")),
    state.c.catalogue_revision,
).select_from(state.outerjoin(students, students.c.student_id == sa.bindparam("student_id")))

_LATEST = (
    sa.select(*ANSWER_COLUMNS)
    .where(answers.c.student == sa.bindparam("student"), ~answers.c.void)
    .order_by(*LATEST_FIRST)
    .limit(sa.bindparam("count"))
)


def counters(connection: sa.Connection, student_id: str) -> StudentCounters:
    return StudentCounters._make(connection.execute(_COUNTERS, {"student_id": student_id}).one())


def latest(connection: sa.Connection, student: int | None, count: int) -> list[Answer]:
    """A student's last answers, oldest first."""
    if student is None or count <= 0:
        return []
    rows = connection.execute(_LATEST, {"student": student, "count": count}).all()
    return [Answer._make(row) for row in reversed(rows)]


def page(
    connection: sa.Connection, student_id: str, limit: int, cursor: str | None, newest_first: bool
) -> tuple[list[Answer], str | None]:
    """Answers after a cursor, and the cursor for the next ones."""
    query = (
        sa.select(*HISTORY_ORDER, *ANSWER_COLUMNS)
        .join(students)
        .where(students.c.student_id == student_id, ~answers.c.void)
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
    return [Answer._make(row[2:]) for row in rows[:limit]], following


def everything(connection: sa.Connection, student_id: str | None) -> Iterator[Sequence[Any]]:
    """Rows of a student id and an answer's fields, student by student, in history order."""
    query = (
        sa.select(students.c.student_id, *ANSWER_COLUMNS)
        .join_from(answers, students)
        .where(~answers.c.void)
        .order_by(answers.c.student, *HISTORY_ORDER)
    )
    if student_id is not None:
        query = query.where(students.c.student_id == student_id)
    yield from connection.execute(query, execution_options={"yield_per": 10_000})
