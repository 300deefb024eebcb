"""Finds the stored answer, if any, that each submitted one is.

Two answers of a student are the same if they have one event_id. They are also the same if they
have one item and moment, unless their senders gave them different event_ids.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from tutortrace.schemas import event_ids
from tutortrace.schemas.records import Answer
from tutortrace.schemas.stored import Batches, Submission
from tutortrace.schemas.tables import UNTIMED
from tutortrace.serving.store import sql
from tutortrace.serving.store.answers import holds
from tutortrace.serving.store.students.rows import StudentRow

SCORE_ROUNDING = 0.006  # one source may write two thirds as 0.67
ATTEMPTS_COMPARED = 16  # of one item and moment, so that thousands of them take no longer

_MATCHES = (
    "SELECT student, moment, id, sent_moment, import_id, owner, stamped, sent_correct, sent_score, "
    "item_id, "
    f"correct, score, nullif(moment, {UNTIMED}), elapsed_ms, shown_at, saw_explanation, group_id, "
    "event_id, response, hints, rating "
    "FROM (VALUES {rows}) AS wanted CROSS JOIN answers WHERE student = column1"
)
_MOVED_FROM_SPAN = "sent_moment BETWEEN column2 AND column3 AND sent_moment <> moment"


class Zones(NamedTuple):
    """The time zone in which a file was read, and those of the earlier imports."""

    now: str | None = None
    by_import: Mapping[int, str] = {}

    @property
    def others(self) -> set[str]:
        return {*self.by_import.values()} - {self.now} if self.now else set()

    def as_read_in(self, zone: str, moment: int) -> int:
        """Returns the moment that the file's time would have been in another zone."""
        return moment + _zone_difference(moment // 1000, self.now or zone, zone)


@lru_cache(4096)
def _zone_difference(seconds: int, read_in: str, other: str) -> int:
    local = datetime.fromtimestamp(seconds, ZoneInfo(read_in))
    return (int(local.replace(tzinfo=ZoneInfo(other)).timestamp()) - seconds) * 1000


class Match(NamedTuple):
    """A stored answer that may be among the submitted ones."""

    number: int
    moment: int  # as sent
    import_id: int | None
    owner: int | None
    sent: Answer  # without a timestamp, if the server gave it
    current: Answer  # as amended or regraded
    zone: str | None = None  # in which its time was read, if the submitted one was read in another


def unstamped(answer: Answer, stamped: bool) -> Answer:
    return answer._replace(timestamp=None) if stamped else answer


def same_marks(a: Answer, b: Answer) -> bool:
    if a.score is None or b.score is None:
        return a.correct == b.correct
    return a.correct == b.correct and abs(a.score - b.score) < SCORE_ROUNDING


def has_own_time(sent: Submission) -> bool:
    return not sent.stamped and sent.answer.timestamp is not None


def find_matches(
    connection: sa.Connection,
    students: Mapping[str, StudentRow],
    batches: Batches,
    sender_classes: Mapping[str, Collection[int]],
    in_sequence: bool,
    zones: Zones,
) -> dict[str, dict[int, Match]]:
    """Returns the matches of each student's answers, by their places.

    With `in_sequence`, the nth untimed answer without an event_id is the nth that is stored.
    """
    known = {name: students[name] for name in batches if not students[name].is_fresh}
    wanted = {(s.id, a.event_id) for n, s in known.items() for _, a, *_ in batches[n] if a.event_id}
    by_event = {
        (student, match.sent.event_id): match
        for student, match in _stored(connection, "AND event_id = column2", wanted)
    }
    others, moments = zones.others, defaultdict[StudentRow, set[int]](set)
    for name, student in known.items():
        for sent in batches[name]:
            match = by_event.get((student.id, sent.answer.event_id))
            if has_own_time(sent) and not (match and match.moment == sent.moment):
                readings = sent.moment, *(zones.as_read_in(z, sent.moment) for z in others)
                moments[student].update(readings)
            elif in_sequence and sent.moment == UNTIMED and not sent.answer.event_id:
                moments[student].add(UNTIMED)
    by_moment = defaultdict[int, list[Match]](list)
    present = [(s.id, m) for s in moments for m in moments[s] if m <= s.last_moment]
    spans = [(s.id, min(moments[s]), max(moments[s])) for s in moments]
    stored = [
        *(
            (n, _at_present_time(m))
            for n, m in _stored(connection, "AND moment = column2", present)
        ),
        *_stored(connection, f"AND {_MOVED_FROM_SPAN}", spans),
    ]
    stored.sort(key=lambda pair: (pair[1].moment, pair[1].number))
    read_in = _zones_of(connection, [match for _, match in stored], zones) if others else {}
    for number, match in stored:
        by_moment[number].append(match._replace(zone=read_in.get(match.number)))

    matches: dict[str, dict[int, Match]] = {name: {} for name in batches}
    for name, student in known.items():
        for sent in batches[name]:
            if match := by_event.get((student.id, sent.answer.event_id)):
                matches[name][sent.place] = match._replace(zone=read_in.get(match.number))
        taken, classes = {m.number for m in matches[name].values()}, sender_classes.get(name)
        free = [
            match
            for match in by_moment[student.id]
            if match.number not in taken and (not classes or match.owner in (None, *classes))
        ]
        unmatched = [sent for sent in batches[name] if sent.place not in matches[name]]
        matches[name] |= pair_by_moment(name, filter(has_own_time, unmatched), free, zones)
        untimed = (s.place for s in unmatched if s.moment == UNTIMED and not s.answer.event_id)
        matches[name] |= zip(untimed, (m for m in free if m.moment == UNTIMED), strict=False)
    return matches


def _at_present_time(match: Match) -> Match:
    """An answer that has been moved is also known by the time that it has now."""
    timestamp = match.current.timestamp
    if timestamp == match.sent.timestamp or timestamp is None:
        return match
    return match._replace(moment=timestamp, sent=match.sent._replace(timestamp=timestamp))


def of_student(connection: sa.Connection, student: int) -> list[Match]:
    return [match for _, match in _stored(connection, "", [(student,)])]


def _stored(
    connection: sa.Connection, condition: str, wanted: Iterable[tuple[int | str, ...]]
) -> Iterator[tuple[int, Match]]:
    """Yields answers in history order. Each of `wanted` is a student, and the condition's value."""
    rows = sql.execute_for(connection, f"{_MATCHES} {condition}", sorted(wanted))
    for student, moment, number, sent_moment, *row in sorted(rows):
        import_id, owner, stamped, correct, score, *fields = row
        answer = Answer(fields[0], bool(fields[1]), *fields[2:])
        sent = Submission(0, answer, stamped, sent_moment).as_sent()
        moment, first = sent.moment, unstamped(sent.answer, stamped)
        first = first if correct is None else first._replace(correct=bool(correct), score=score)
        yield student, Match(number, moment, import_id, owner, first, unstamped(answer, stamped))


def _zones_of(connection: sa.Connection, stored: Sequence[Match], zones: Zones) -> dict[int, str]:
    """Returns the zone of the import that last set each answer's time, where it is another."""
    imported = {match.number: match.import_id for match in stored if match.import_id}
    for number, by_import in holds.changes(connection, imported).items():
        movers = [import_id for import_id, earlier in by_import.items() if "timestamp" in earlier]
        imported[number] = max(movers, default=imported[number])
    read_in = {number: zones.by_import.get(import_id) for number, import_id in imported.items()}
    return {number: zone for number, zone in read_in.items() if zone and zone != zones.now}


def pair_by_moment(
    student_id: str, batch: Iterable[Submission], stored: Sequence[Match], zones: Zones
) -> dict[int, Match]:
    """Pairs them one to one. A time that was read in another zone, and equal marks, go first."""
    slots = defaultdict[tuple[str, int], list[Match]](list)
    for match in stored:
        slots[match.sent.item_id, match.moment].append(match)
    pairs: dict[int, Match] = {}
    waiting = list(batch) if slots else []
    for zone in [*sorted({match.zone for match in stored if match.zone}), None]:
        for needs_same_marks in (True, False):
            for place, answer, *_ in waiting:
                timestamp = answer.timestamp or UNTIMED
                moment = zones.as_read_in(zone, timestamp) if zone else timestamp
                slot = slots.get((answer.item_id, moment), [])
                for match in slot[:ATTEMPTS_COMPARED]:
                    if (
                        zone in (None, match.zone)
                        and (not needs_same_marks or same_marks(answer, match.sent))
                        and not _are_named_apart(student_id, answer, match)
                    ):
                        pairs[place] = match
                        slot.remove(match)
                        break
            waiting = [sent for sent in waiting if sent.place not in pairs]
    return pairs


def _are_named_apart(student_id: str, answer: Answer, match: Match) -> bool:
    return answer.event_id != match.sent.event_id and not any(
        event_ids.is_made_up(event_id, student_id, answer.item_id, match.moment)
        for event_id in (answer.event_id, match.sent.event_id)
    )
