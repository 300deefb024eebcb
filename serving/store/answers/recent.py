"""Queries over the answers that came after a model was trained."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import sqlalchemy as sa

from tutortrace.schemas import clock, limits
from tutortrace.schemas.class_tables import members
from tutortrace.schemas.stored import StoredAnswer
from tutortrace.schemas.tables import answers, item_evidence, students
from tutortrace.serving.store.answers.histories import LATEST_FIRST, STORED_COLUMNS
from tutortrace.serving.store.derived import unfolded

COUNTED = 50_000  # arrivals of a period that are read; of more, only every so many are
ARRIVAL = "student", "item_id", "correct", "score", "hints", "estimate"
OUTSIDE = -1  # the day of an answer that is not in the period


class Period:
    """The last so many days, less what a model may have been trained on.

    The model was `trained` at one moment, on answers whose timestamps end at `until`.
    `of_class` is the row of a class, whose students' answers alone count.
    """

    def __init__(self, trained: int, until: int, days: int, of_class: Any = None) -> None:
        first = (clock.now() // clock.DAY_MS - days + 1) * clock.DAY_MS
        self.after = max(until, first - 1)  # a timestamp later than this is in the period
        later = answers.c.moment > until
        moment = sa.case((later, answers.c.moment), else_=answers.c.received_at)
        self.day = moment // clock.DAY_MS
        self.arrived = answers.c.received_at > max(until, first - clock.DAY_MS)
        self.students, in_class = sa.select(students.c.id), []
        self.is_small_class = bool(of_class and of_class.students <= limits.CLASS)
        if of_class:
            joined = members.c.student_id == students.c.student_id
            self.students = self.students.where(joined, members.c.class_number == of_class.id)
            in_class.append(answers.c.student.in_(self.students))
        self.of_class = of_class
        self.holds = sa.and_(
            self.arrived,
            # An import of older answers may be the very file that the model was trained on.
            later | (answers.c.import_id.is_(None) & (answers.c.received_at > trained)),
            moment >= first,
            ~answers.c.void,
        )
        self.counts = sa.and_(self.holds, *in_class)
        self.latest = (
            sa.select(sa.case((self.holds, self.day), else_=OUTSIDE), *STORED_COLUMNS)
            .where(answers.c.student == sa.bindparam("student"), ~answers.c.void)
            .order_by(*LATEST_FIRST)
            .limit(sa.bindparam("count"))
        )


def _counted(connection: sa.Connection, period: Period) -> tuple[sa.Subquery, int]:
    """Returns the student and day of a bounded sample, and how many answers each stands for."""
    arrivals = sa.select(answers.c.id).where(period.arrived).order_by(answers.c.received_at)
    last = connection.scalar(sa.select(sa.func.max(answers.c.id))) or 0
    first = connection.scalar(arrivals.limit(1)) or last
    # Adding 0 keeps SQLite from walking every student's answers in place of the latest arrivals.
    student = (answers.c.student + sa.literal_column("0")).label("student")
    rows, step = sa.select(student, period.day.label("day")), 1 + (last - first) // COUNTED
    if step == 1 or period.is_small_class:
        return rows.where(period.counts).subquery(), 1
    numbers = sa.select(sa.cast(first, sa.BigInteger).label("id")).cte(recursive=True)
    numbers = numbers.union_all(sa.select(numbers.c.id + step).where(numbers.c.id + step <= last))
    # As a filter of its own, the period would lead the database to its index, and so to every row.
    chosen = answers.c.id.in_(sa.select(numbers)), sa.case((period.counts, 1), else_=0) == 1
    return rows.where(*chosen).subquery(), step


def answers_by_day(connection: sa.Connection, period: Period) -> dict[int, int]:
    rows, step = _counted(connection, period)
    query = sa.select(rows.c.day, sa.func.count()).group_by("day").order_by("day")
    return {int(day): step * count for day, count in connection.execute(query)}


def active_students(connection: sa.Connection, period: Period) -> Sequence[Any]:
    """Returns each one's row number, all their answers, and their answers in the period."""
    rows, step = _counted(connection, period)
    counted = sa.select(rows.c.student, (step * sa.func.count()).label("count"))
    active = counted.group_by(rows.c.student).subquery()
    query = sa.select(students.c.id, students.c.answers, active.c["count"])
    return connection.execute(
        query.join(active, active.c.student == students.c.id).order_by("id")
    ).all()


def some_active_students(connection: sa.Connection, period: Period, one_in: int) -> Sequence[Any]:
    """Returns rows like those of `active_students`, whose sample favours the busiest students.

    It takes one in so many of the students who have a timestamp in the period.
    """
    timed = answers.c.student == students.c.id, answers.c.moment > period.after
    query = sa.select(
        students.c.id,
        students.c.answers,
        sa.select(sa.func.count()).where(*timed).scalar_subquery(),
    )
    chosen = students.c.last_moment > period.after, students.c.id % one_in == 0
    if period.of_class:
        query = query.where(students.c.id.in_(period.students.correlate(None)))
    return connection.execute(query.where(*chosen, students.c.answers > 0).order_by("id")).all()


def latest_with_days(
    connection: sa.Connection, period: Period, student: int, count: int
) -> tuple[list[int], list[StoredAnswer]]:
    """Returns a student's last answers, oldest first, and the day of each."""
    rows = connection.execute(period.latest, {"student": student, "count": count}).all()[::-1]
    return [int(row[0]) for row in rows], [StoredAnswer._make(row[1:]) for row in rows]


def last_arrival(connection: sa.Connection) -> int | None:
    return connection.scalar(sa.select(sa.func.max(answers.c.received_at)))


def stored_answers(connection: sa.Connection) -> int:
    folded = connection.scalar(sa.select(sa.func.sum(item_evidence.c.answers))) or 0
    return int(folded) + len(unfolded.everyone(connection))


def arrivals(connection: sa.Connection, count: int) -> Sequence[Any]:
    """Returns the `ARRIVAL` columns of the latest to arrive, newest first.

    Answers that arrived together are stored student by student, so their own times order them.
    """
    columns = *ARRIVAL, "void", "received_at", "moment"
    query = sa.select(*answers.c[columns]).order_by(answers.c.id.desc()).limit(count)
    rows = connection.execute(query).all()
    return [row[:-3] for row in sorted(rows, key=itemgetter(-2, -1), reverse=True) if not row[-3]]


def class_arrivals(connection: sa.Connection, period: Period, count: int) -> Sequence[Any]:
    """Returns rows like those of `arrivals` for the period's class, and when each arrived."""
    columns = *ARRIVAL, "received_at"
    query = sa.select(*answers.c[columns]).where(answers.c.student.in_(period.students))
    order = answers.c.received_at.desc(), *LATEST_FIRST
    return connection.execute(query.where(~answers.c.void).order_by(*order).limit(count)).all()
