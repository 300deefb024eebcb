"""Tells a student's new answers from repeats, and from those that cannot be taken."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import sqlalchemy as sa

from tutortrace.schemas import limits
from tutortrace.schemas.records import Answer
from tutortrace.schemas.stored import Batches, Rejection, Submission
from tutortrace.schemas.tables import UNTIMED, answers
from tutortrace.serving.store import sql
from tutortrace.serving.store.answers.histories import HISTORY_ORDER, LATEST_FIRST
from tutortrace.serving.store.status import StoreStatus
from tutortrace.serving.store.students import tombstones
from tutortrace.serving.store.students.rows import StudentRow

DIVERGED = "an earlier row of this student departs from their stored answers"


@dataclass
class PendingAnswers:
    """What is to become of the answers that were sent for one student."""

    student: StudentRow  # as it was before them
    new: list[Submission] = field(default_factory=list)  # in history order
    duplicates: int = 0
    rejected: list[Rejection] = field(default_factory=list)

    @property
    def is_late(self) -> bool:
        """Whether a new answer goes before a stored one."""
        return bool(self.new) and self.new[0].moment < self.student.last_moment


class _Match(NamedTuple):
    """A stored answer that may be among the submitted ones."""

    moment: int
    versions: list[Answer]  # as sent, and as amended


_MATCHES = (
    "SELECT student, moment, id, stamped, sent_correct, sent_score, item_id, correct, score, "
    f"nullif(moment, {UNTIMED}), elapsed_ms, shown_at, saw_explanation, group_id, event_id, "
    "response, hints, rating "
    "FROM (VALUES {rows}) AS wanted CROSS JOIN answers WHERE student = column1 AND "
)
_LAST_GROUPS = (
    "SELECT column1, (SELECT group_id FROM answers WHERE student = column1 AND NOT void "
    "ORDER BY moment DESC, id DESC LIMIT 1) FROM (VALUES {rows}) AS wanted"
)


def deduplicate(
    connection: sa.Connection,
    status: StoreStatus,
    batches: Batches,
    in_sequence: bool = False,
) -> dict[str, PendingAnswers]:
    """With `in_sequence`, untimed answers without an event_id must repeat or extend the stored."""

    def is_matched_by_time(sent: Submission) -> bool:
        return not sent.stamped and (in_sequence or sent.moment != UNTIMED)

    students = status.students
    batches, erased = tombstones.drop_erased(connection, batches, status)
    events: set[tuple[int, str | int]] = set()
    moments: set[tuple[int, str | int]] = set()
    for student_id, batch in batches.items():
        student = students[student_id]
        for sent in () if student.is_fresh else batch:
            if sent.answer.event_id:
                events.add((student.id, sent.answer.event_id))
            elif is_matched_by_time(sent) and sent.moment <= student.last_moment:
                moments.add((student.id, sent.moment))
    by_event = _matches(connection, "event_id", events)
    by_time = _matches(connection, "moment", moments)
    by_student = {}
    for student_id, batch in batches.items():
        student = students[student_id]
        if student.is_fresh and not any(sent.answer.event_id for sent in batch):
            by_student[student_id] = PendingAnswers(student, list(batch))  # none can be a repeat
        else:
            stored = by_event.get(student.id, ()), by_time.get(student.id, ())
            by_student[student_id] = _without_repeats(student, batch, *stored, in_sequence)
    _limit_groups(connection, by_student.values())
    for student_id, pending in by_student.items():
        pending.rejected += erased.get(student_id, ())
        pending.new.sort(key=attrgetter("moment"))
    return by_student


def _matches(
    connection: sa.Connection, column: str, wanted: set[tuple[int, str | int]]
) -> dict[int, list[_Match]]:
    """Finds the answers with these pairs of a student and a value, in history order."""
    by_student = defaultdict(list)
    rows = sql.execute_for(connection, f"{_MATCHES}{column} = column2", sorted(wanted))
    for student, moment, _, stamped, correct, score, *fields in sorted(rows):
        now = _as_sent(Answer(*fields), stamped)
        versions = [now] if correct is None else [now._replace(correct=correct, score=score), now]
        by_student[student].append(_Match(moment, versions))
    return by_student


def _without_repeats(
    student: StudentRow,
    batch: Sequence[Submission],
    same_event: Sequence[_Match],
    same_moment: Sequence[_Match],
    in_sequence: bool,
) -> PendingAnswers:
    by_event = {match.versions[0].event_id: match.versions for match in same_event}
    by_time: dict[tuple[str | None, int], list[list[Answer]]] = {}
    for moment, stored in same_moment:
        if stored[0].event_id not in by_event:
            by_time.setdefault(_slot(stored[0].item_id, moment), []).append(stored)
    occurrences: dict[tuple[str | None, int], int] = defaultdict(int)
    pending, diverged = PendingAnswers(student), False
    for sent in batch:
        answer, versions = sent.answer, None
        sequenced = in_sequence and not (answer.event_id or answer.timestamp)
        if sequenced and diverged:  # or the rest of the file would be added to the wrong place
            pending.rejected.append(Rejection(sent.place, "conflict", DIVERGED))
            continue
        if answer.event_id:
            versions = by_event.get(answer.event_id)
        elif sequenced or (answer.timestamp and not sent.stamped):
            slot = _slot(answer.item_id, sent.moment)
            if occurrences[slot] < len(by_time.get(slot, ())):
                versions = by_time[slot][occurrences[slot]]
            occurrences[slot] += 1

        if versions is None:
            pending.new.append(sent)
            if answer.event_id:
                by_event[answer.event_id] = [_as_sent(answer, sent.stamped)]
        elif all(differing := [_difference(_as_sent(answer, sent.stamped), v) for v in versions]):
            diverged |= sequenced
            pending.rejected.append(
                Rejection(sent.place, "conflict", _conflict(sent, differing[0]))
            )
        else:
            pending.duplicates += 1
    return pending


def _slot(item_id: str, moment: int) -> tuple[str | None, int]:
    """Answers without an event_id are matched by their number within this."""
    return (None if moment == UNTIMED else item_id), moment


def _as_sent(answer: Answer, stamped: bool) -> Answer:
    return answer._replace(timestamp=None) if stamped else answer


def _difference(a: Answer, b: Answer) -> str | None:
    """The first field that both have, with different values."""
    pairs = zip(Answer._fields, a, b, strict=True)
    return next((name for name, x, y in pairs if x != y and x is not None and y is not None), None)


def _conflict(sent: Submission, name: str | None) -> str:
    if sent.answer.event_id:
        return f"this student's stored answer with this event_id has a different {name}"
    if sent.answer.timestamp:
        return f"the stored answer of this student, item and timestamp has a different {name}"
    return (
        f"without timestamps, a file must repeat or extend each student's stored answers, and "
        f"here {name} differs. If the file holds only new answers, give --append"
    )


def _limit_groups(connection: sa.Connection, pending: Iterable[PendingAnswers]) -> None:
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
