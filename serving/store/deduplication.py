"""Tells a student's new answers from repeats, and from those that cannot be taken."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import sqlalchemy as sa

from tutortrace.schemas import limits
from tutortrace.schemas.records import Answer
from tutortrace.schemas.tables import UNTIMED, answers
from tutortrace.serving.store.database import in_chunks
from tutortrace.serving.store.histories import ANSWER_COLUMNS, HISTORY_ORDER, LATEST_FIRST

DIVERGED = "an earlier row of this student departs from their stored answers"


class Submission(NamedTuple):
    place: int  # in the request or the file
    answer: Answer
    stamped: bool = False  # its timestamp is the server's

    @property
    def moment(self) -> int:
        return UNTIMED if self.answer.timestamp is None else self.answer.timestamp


class Rejection(NamedTuple):
    place: int
    code: str
    detail: str


@dataclass
class Deduplicated:
    new: list[Submission] = field(default_factory=list)
    duplicates: int = 0
    rejected: list[Rejection] = field(default_factory=list)


def deduplicate(
    connection: sa.Connection,
    student: int | None,
    batch: Sequence[Submission],
    *,
    in_sequence: bool,
) -> Deduplicated:
    """`student` is None for one with nothing stored.

    With `in_sequence`, untimed answers without an event_id must repeat or extend the stored ones.
    """
    stored = _Stored(connection, student)
    if student is None and not any(sent.answer.event_id for sent in batch):  # none can be a repeat
        return _with_groups_limited(stored, Deduplicated(list(batch)))
    by_event = stored.by_event([s.answer.event_id for s in batch if s.answer.event_id])
    keyless = [sent for sent in batch if not sent.answer.event_id and not sent.stamped]
    by_time = stored.by_time(keyless, claimed=by_event)
    occurrences: Counter[tuple[str | None, int]] = Counter()
    deduplicated, diverged = Deduplicated(), False
    for sent in batch:
        answer, versions = sent.answer, None
        sequenced = in_sequence and not (answer.event_id or answer.timestamp)
        if sequenced and diverged:  # or the rest of the file would be added to the wrong place
            deduplicated.rejected.append(Rejection(sent.place, "conflict", DIVERGED))
            continue
        if answer.event_id:
            versions = by_event.get(answer.event_id)
        elif sequenced or (answer.timestamp and not sent.stamped):
            slot = _slot(answer.item_id, sent.moment)
            if occurrences[slot] < len(by_time.get(slot, ())):
                versions = by_time[slot][occurrences[slot]]
            occurrences[slot] += 1

        if versions is None:
            deduplicated.new.append(sent)
            if answer.event_id:
                by_event[answer.event_id] = [_as_sent(answer, sent.stamped)]
        elif all(differing := [_difference(_as_sent(answer, sent.stamped), v) for v in versions]):
            diverged |= sequenced
            deduplicated.rejected.append(
                Rejection(sent.place, "conflict", _conflict(sent, differing[0]))
            )
        else:
            deduplicated.duplicates += 1
    return _with_groups_limited(stored, deduplicated)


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


@dataclass
class _Stored:
    """Look-ups among one student's rows. Each match is the answer as sent, and as amended."""

    connection: sa.Connection
    student: int | None

    def _matches(self, condition: sa.ColumnElement[bool]) -> Iterator[tuple[int, list[Answer]]]:
        extras = answers.c.moment, answers.c.stamped, answers.c.sent_correct, answers.c.sent_score
        for moment, stamped, correct, score, *fields in self._rows(
            sa.select(*extras, *ANSWER_COLUMNS).where(condition).order_by(*HISTORY_ORDER)
        ):
            now = _as_sent(Answer(*fields), stamped)
            yield (
                moment,
                [now] if correct is None else [now._replace(correct=correct, score=score), now],
            )

    def _rows(self, query: sa.Select[Any]) -> Sequence[Any]:
        return self.connection.execute(query.where(answers.c.student == self.student)).all()

    def by_event(self, event_ids: list[str]) -> dict[str | None, list[Answer]]:
        return {
            versions[0].event_id: versions
            for chunk in in_chunks(event_ids if self.student else [])
            for _, versions in self._matches(answers.c.event_id.in_(chunk))
        }

    def by_time(
        self, batch: list[Submission], claimed: Container[str | None]
    ) -> dict[tuple[str | None, int], list[list[Answer]]]:
        """Less the answers whose event_id is `claimed`."""
        slots = defaultdict(list)
        for chunk in in_chunks(sorted({sent.moment for sent in batch}) if self.student else []):
            for moment, versions in self._matches(answers.c.moment.in_(chunk)):
                if versions[0].event_id not in claimed:
                    slots[_slot(versions[0].item_id, moment)].append(versions)
        return slots

    def groups_around(self, first: int, last: int) -> list[tuple[int, str | None]]:
        """Moment and group of the answers from `first` to `last`, and a group's worth beyond."""
        if not self.student:
            return []
        moment = answers.c.moment
        query = sa.select(moment, answers.c.group_id).where(~answers.c.void)
        before = query.where(moment <= first).order_by(*LATEST_FIRST).limit(limits.GROUP)
        inside = query.where(moment > first, moment <= last).order_by(*HISTORY_ORDER)
        after = query.where(moment > last).order_by(*HISTORY_ORDER).limit(limits.GROUP)
        return [*reversed(self._rows(before)), *self._rows(inside), *self._rows(after)]


def _with_groups_limited(stored: _Stored, deduplicated: Deduplicated) -> Deduplicated:
    sizes = Counter(filter(None, [sent.answer.group_id for sent in deduplicated.new]))
    if not sizes or (stored.student is None and max(sizes.values()) <= limits.GROUP):
        return deduplicated
    moments = [sent.moment for sent in deduplicated.new]
    timeline: list[tuple[int, str | None, int | None]] = [
        *(
            (moment, group, None)
            for moment, group in stored.groups_around(min(moments), max(moments))
        ),
        *((sent.moment, sent.answer.group_id, sent.place) for sent in deduplicated.new),
    ]
    excess: set[int] = set()
    for group, run in groupby(sorted(timeline, key=lambda row: row[0]), key=lambda row: row[1]):
        places = [place for _, _, place in run]
        if group is not None and len(places) > limits.GROUP:
            excess.update([p for p in places if p is not None][limits.GROUP - len(places) :])
    detail = f"a group holds at most {limits.GROUP} answers in a row"
    deduplicated.rejected += [
        Rejection(place, "group_too_large", detail) for place in sorted(excess)
    ]
    deduplicated.new = [sent for sent in deduplicated.new if sent.place not in excess]
    return deduplicated
