"""Keeps a group of answers within its limit, however many posts it comes in."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import sqlalchemy as sa

from tutortrace.schemas import limits
from tutortrace.schemas.stored import Rejection
from tutortrace.schemas.tables import answers
from tutortrace.serving.store import sql
from tutortrace.serving.store.answers.histories import HISTORY_ORDER, LATEST_FIRST
from tutortrace.serving.store.answers.pending import PendingAnswers
from tutortrace.serving.store.students.rows import StudentRow

_LAST_GROUPS = (
    "SELECT column1, (SELECT group_id FROM answers WHERE student = column1 AND NOT void "
    "ORDER BY moment DESC, id DESC LIMIT 1) FROM (VALUES {rows}) AS wanted"
)


def limit_groups(connection: sa.Connection, pending: Iterable[PendingAnswers]) -> None:
    """Rejects the new answers that would make a group too large."""
    grouped = [
        (submitted.student, submitted)
        for submitted in pending
        if submitted.student.answers + len(submitted.new) > limits.GROUP
        and any(sent.answer.group_id for sent in submitted.new)
    ]
    known = [(student.id,) for student, _ in grouped if student.answers]
    last_groups: dict[int, str] = dict(sql.execute_for(connection, _LAST_GROUPS, known))
    for student, submitted in grouped:
        moments = [sent.moment for sent in submitted.new]
        sizes = Counter(filter(None, [sent.answer.group_id for sent in submitted.new]))
        apart = min(moments) >= student.last_moment and last_groups.get(student.id, "") not in sizes
        if student.answers and not apart:
            _reject_excess(
                submitted, [*_groups_around(connection, student, min(moments), max(moments))]
            )
        elif max(sizes.values()) > limits.GROUP:
            _reject_excess(submitted, [])


def _groups_around(
    connection: sa.Connection, student: StudentRow, first: int, last: int
) -> Iterator[tuple[int, str | None]]:
    """Yields moment and group of the answers from `first` to `last`, and a group's worth beyond."""
    moment = answers.c.moment
    of_student = answers.c.student == student.id, ~answers.c.void
    query = sa.select(moment, answers.c.group_id).where(*of_student)
    before = query.where(moment <= first).order_by(*LATEST_FIRST).limit(limits.GROUP)
    yield from reversed(connection.execute(before).all())
    if first < student.last_moment:
        inside = query.where(moment > first, moment <= last).order_by(*HISTORY_ORDER)
        after = query.where(moment > last).order_by(*HISTORY_ORDER).limit(limits.GROUP)
        yield from connection.execute(inside)
        yield from connection.execute(after)


def _reject_excess(pending: PendingAnswers, stored: Sequence[tuple[int, str | None]]) -> None:
    timeline: list[tuple[int, str | None, int | None]] = [
        *((moment, group, None) for moment, group in stored),
        *((sent.moment, sent.answer.group_id, sent.place) for sent in pending.new),
    ]
    excess: set[int] = set()
    for group, run in groupby(sorted(timeline, key=lambda row: row[0]), key=lambda row: row[1]):
        places = [place for _, _, place in run]
        if group is not None and len(places) > limits.GROUP:
            excess.update([p for p in places if p is not None][limits.GROUP - len(places) :])
    detail = f"a group holds at most {limits.GROUP} answers in a row"
    pending.rejected += [Rejection(place, "group_too_large", detail) for place in sorted(excess)]
    pending.new = [sent for sent in pending.new if sent.place not in excess]
