"""Makes two accounts one. An answer that both have is kept once."""

from collections.abc import Iterator
from typing import Any

from tutortrace.schemas import event_ids
from tutortrace.schemas.stored import Submission
from tutortrace.schemas.tables import UNTIMED
from tutortrace.serving.engine.unit_of_work import UnitOfWork
from tutortrace.serving.store.answers import holds, matching, recording, rules
from tutortrace.serving.store.answers.matching import Match, same_marks
from tutortrace.serving.store.students import classes, merges


def merge(work: UnitOfWork, student_id: str, into: str) -> int:
    """Returns the number of answers that the first account had, void ones included."""
    connection = work.connection
    student, other = (work.status.students[name].id for name in (student_id, into))
    ours, theirs = (matching.of_student(connection, number) for number in (student, other))
    holders = holds.of_student(connection, other)
    for import_id, numbers in holds.of_student(connection, student).items():
        holders[import_id] = holders.get(import_id, set()) | numbers

    twins = [sorted(pair) for pair in _twins(into, ours, theirs)]
    rows = {
        row.id: row for row in rules.by_number(connection, [m.number for p in twins for m in p])
    }
    dropped, first_imports, renamed = {}, {}, {}
    for older, newer in twins:
        is_corrected = not same_marks(older.sent, newer.sent)
        row = rows[older.number]
        is_touched = row.void or rules.is_amended(row) or rules.has_amended_time(row)
        kept, copy = (older, newer) if is_touched and not is_corrected else (newer, older)
        dropped[copy.number] = kept.number
        importers = [older.import_id, newer.import_id]
        for import_id in filter(None, importers):
            holders.setdefault(import_id, set()).add(kept.number)
        first_imports[kept.number] = older.import_id if all(importers) else None
        if is_corrected and newer.import_id and newer.import_id != older.import_id:
            earlier: dict[str, Any] = {"correct": older.sent.correct, "score": older.sent.score}
            holds.save_change(connection, newer.import_id, kept.number, earlier)
        if event_ids.is_of_the_store(kept.sent.event_id or ""):
            renamed[kept.number] = copy.sent.event_id or ""
    for name in (student_id, into):
        work.remove(name, dropped)
    work.move(student_id, into)
    recording.set_event_ids(connection, renamed)
    holds.set_first_imports(connection, first_imports)
    holds.replace(
        connection, other, {i: {dropped.get(n, n) for n in held} for i, held in holders.items()}
    )

    had_class = classes.move_student(connection, student_id, into)
    if ours or had_class or merges.former_ids(connection, [student_id]):  # or the id is a typo
        merges.add(connection, student_id, into)
    return len(ours)


def _twins(into: str, ours: list[Match], theirs: list[Match]) -> Iterator[tuple[Match, Match]]:
    """Yields the pairs that would have been one answer, had they been sent under one id."""
    by_event = {match.sent.event_id: match for match in theirs}
    pairs = {
        n: by_event[m.sent.event_id] for n, m in enumerate(ours) if m.sent.event_id in by_event
    }
    taken = {match.number for match in pairs.values()}
    free = [match for match in theirs if match.number not in taken]
    timed = (
        Submission(n, m.sent) for n, m in enumerate(ours) if m.sent.timestamp and n not in pairs
    )
    pairs |= matching.pair_by_moment(into, timed, free, matching.Zones())
    for place, twin in pairs.items():
        one = ours[place]
        if _is_same_question(one, twin) and (
            same_marks(one.sent, twin.sent) or max(one, twin).import_id
        ):
            yield one, twin
    # Without times or ids, only two files of which one repeats or extends the other are the same.
    unpaired = [match for place, match in enumerate(ours) if place not in pairs]
    in_step = list(zip(_sequence(unpaired), _sequence(free), strict=False))
    if all(_is_same_question(a, b) and same_marks(a.sent, b.sent) for a, b in in_step):
        yield from in_step


def _is_same_question(a: Match, b: Match) -> bool:
    return (a.sent.item_id, a.sent.timestamp, a.owner) == (
        b.sent.item_id,
        b.sent.timestamp,
        b.owner,
    )


def _sequence(stored: list[Match]) -> Iterator[Match]:
    untimed = (match for match in stored if match.moment == UNTIMED and match.import_id)
    return (match for match in untimed if event_ids.is_of_the_store(match.sent.event_id or ""))
