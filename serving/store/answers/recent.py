"""Queries over the answers that came after a model was trained."""

from collections import Counter
from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from tutortrace.schemas import clock
from tutortrace.schemas.class_tables import members
from tutortrace.schemas.stored import StoredAnswer
from tutortrace.schemas.tables import UNTIMED, answers, item_evidence, students
from tutortrace.serving.store.answers.histories import LATEST_FIRST, STORED_COLUMNS
from tutortrace.serving.store.derived import counts, unfolded
from tutortrace.serving.store.derived.counts import HOUR_MS

BACKLOG_READ = 50_000  # arrivals in which the students of a backlog are looked for
OUTSIDE = -1  # the day of an answer that is not in the period


class Period:
    """The last so many days, less what a model may have been trained on.

    The model was `trained` at one moment, on answers whose timestamps end at `until`. An older
    answer that was posted since is backlog, and counts on the day that it arrived. An imported one
    does not count: it may be from the very file that the model was trained on.
    `class_number` is of a class whose students' answers alone count.
    """

    def __init__(
        self,
        connection: sa.Connection,
        trained: int,
        until: int,
        days: int,
        class_number: int | None = None,
    ) -> None:
        self.today = clock.now() // clock.DAY_MS
        self.first = first = (self.today - days + 1) * clock.DAY_MS
        self.trained, self.until, self.class_number = trained, until, class_number
        # The backlog ends at a full hour, since the store counts by the hour.
        self.dated_from = (until // HOUR_MS + (until < first)) * HOUR_MS
        is_dated = answers.c.moment >= self.dated_from
        moment = sa.case((is_dated, answers.c.moment), else_=answers.c.received_at)
        self.day = moment // clock.DAY_MS
        is_posted = answers.c.key_id.is_not(None) & (answers.c.received_at > trained)
        is_new = (is_dated & (answers.c.moment > until)) | is_posted
        self.holds = sa.and_(is_new, moment >= first, ~answers.c.void)
        self.backlog = self._backlog(connection)
        # This spares a query the rest of a student's history.
        self.in_reach = answers.c.moment >= (
            UNTIMED if self.backlog else max(first, self.dated_from)
        )
        self.students = sa.select(students.c.id)
        if class_number:
            joined = members.c.student_id == students.c.student_id
            self.students = self.students.where(joined, members.c.class_number == class_number)

    def _backlog(self, connection: sa.Connection) -> Counter[int]:
        """Counts the whole store's, by the hour of posting."""
        hour = self.trained // HOUR_MS
        whole_from = max(hour + 1, self.first // HOUR_MS)
        by_hour = counts.by_posting(connection, whole_from, self.dated_from // HOUR_MS)
        if self.trained >= self.first:
            rest = answers.c.received_at.between(self.trained + 1, whole_from * HOUR_MS - 1)
            older = sa.func.count().filter(self.holds, answers.c.moment < self.dated_from)
            by_hour[hour] = connection.scalar(sa.select(older).where(rest)) or 0
        return +by_hour


def answers_by_day(connection: sa.Connection, period: Period) -> dict[int, int]:
    """Counts exactly. Only a class's answers are read one by one, and those of two edge hours."""
    if period.class_number:
        query = sa.select(period.day.label("day"), sa.func.count()).group_by("day").order_by("day")
        in_class = answers.c.student.in_(period.students), period.in_reach, period.holds
        return {int(day): count for day, count in connection.execute(query.where(*in_class))}
    hour = period.until // HOUR_MS
    by_hour = period.backlog + counts.by_hour(connection, max(hour + 1, period.first // HOUR_MS))
    if period.until >= period.first:
        edge = answers.c.moment.between(period.dated_from, period.dated_from + HOUR_MS - 1)
        each = sa.select(sa.func.count()).where(answers.c.student == students.c.id, edge)
        total = sa.select(sa.func.sum(each.where(period.holds).scalar_subquery()))
        active = students.c.last_moment >= period.dated_from
        by_hour[hour] += int(connection.scalar(total.where(active)) or 0)
    by_day = Counter[int]()
    for hour, count in sorted(by_hour.items()):
        by_day[hour // 24] += count
    return +by_day


def candidates(connection: sa.Connection, period: Period, days: range) -> set[int]:
    """Returns students who may have answers on these days."""
    if period.class_number:
        return set(connection.scalars(period.students))
    since = max(days.start * clock.DAY_MS, period.dated_from)
    found = set(connection.scalars(period.students.where(students.c.last_moment >= since)))
    if hours := [hour for hour in period.backlog if hour // 24 in days]:
        span = answers.c.received_at.between(min(hours) * HOUR_MS, (max(hours) + 1) * HOUR_MS - 1)
        latest = sa.select(answers.c.student).where(span).order_by(answers.c.received_at.desc())
        found.update(connection.scalars(latest.limit(BACKLOG_READ)))
    return found


def sizes(
    connection: sa.Connection, period: Period, days: range, student_numbers: Collection[int]
) -> dict[int, tuple[int, int]]:
    """Returns each one's answers up to the end of these days, and their answers on them."""
    later = sa.func.count().filter(period.day >= days.stop)
    within = sa.func.count().filter(period.day.between(days.start, days.stop - 1))
    query = (
        sa.select(students.c.id, students.c.answers - later, within)
        .join_from(answers, students)
        .where(answers.c.student.in_(student_numbers), period.in_reach, period.holds)
        .group_by(students.c.id)
    )
    return {number: (total, count) for number, total, count in connection.execute(query) if count}


def latest_query(period: Period, days: range) -> sa.Select[Any]:
    """Returns the query that `latest_with_days` runs for each student."""
    day = sa.case((period.holds, period.day), else_=OUTSIDE)
    return (
        sa.select(day, *STORED_COLUMNS)
        .where(answers.c.student == sa.bindparam("student"), ~answers.c.void, day < days.stop)
        .order_by(*LATEST_FIRST)
        .limit(sa.bindparam("count"))
    )


def latest_with_days(
    connection: sa.Connection, query: sa.Select[Any], student: int, count: int
) -> tuple[list[int], list[StoredAnswer]]:
    """Returns a student's last answers up to the end of some days, oldest first, and their days."""
    rows = connection.execute(query, {"student": student, "count": count}).all()[::-1]
    return [int(row[0]) for row in rows], [StoredAnswer._make(row[1:]) for row in rows]


def last_arrival(connection: sa.Connection, period: Period | None = None) -> int | None:
    """Of the store, or of the period's class."""
    if not (period and period.class_number):
        return connection.scalar(sa.select(sa.func.max(answers.c.received_at)))
    last = sa.select(sa.func.max(answers.c.id)).where(answers.c.student == students.c.id)
    number = connection.scalar(
        period.students.with_only_columns(sa.func.max(last.scalar_subquery()))
    )
    return connection.scalar(sa.select(answers.c.received_at).filter_by(id=number or 0))


def stored_answers(connection: sa.Connection) -> int:
    folded = connection.scalar(sa.select(sa.func.sum(item_evidence.c.answers))) or 0
    return int(folded) + len(unfolded.everyone(connection))
