"""Snapshots of the live model's beliefs about students, from which a long history is resumed.

A snapshot counts only while its `revision` is its student's. So whatever raises a student's
revision retires their snapshots, and need not know of them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from tutortrace.serving.store import driver
from tutortrace.serving.store.database import execute_many
from tutortrace.serving.store.histories import StudentCounters

INTERVAL = 128  # answers from one snapshot to the next
THINNING = 8  # how much further apart each older pair of snapshots is


class Snapshot(NamedTuple):
    student: int
    mark: int  # it was taken after this many answers
    revision: int
    answers: int  # that it stands for: `mark`, less those of a group that might still go on
    last_moment: int  # none of those answers is later
    fingerprint: int  # of their items' skills and topics
    beliefs: bytes


_COLUMNS = ", ".join(Snapshot._fields)
_LATEST = (
    f"SELECT {_COLUMNS} FROM snapshots WHERE student = ? AND revision = ? AND mark <= ? "
    "ORDER BY mark DESC LIMIT 1"
)
_SAVE = (
    f"INSERT INTO snapshots AS old ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?) "
    "ON CONFLICT (student, mark) DO UPDATE SET "
    + ", ".join(f"{name} = excluded.{name}" for name in Snapshot._fields[2:])
    + " WHERE (old.revision, old.answers, old.fingerprint)"
    " <> (excluded.revision, excluded.answers, excluded.fingerprint)"
)


def marks(answers: int) -> list[int]:
    """Returns where a history of this length has its snapshots, ascending.

    They thin out toward the past, so a change costs a replay in proportion to how far back it is.
    """
    found, step = set(), INTERVAL
    while step <= answers:
        last = answers - answers % step
        found |= {last, last - step}
        step *= THINNING
    return sorted(found - {0})


def latest(connection: sa.Connection, student: StudentCounters, up_to: int) -> Snapshot | None:
    """Returns the student's current snapshot with the highest mark that is not above `up_to`."""
    if up_to < INTERVAL:
        return None
    rows = driver.execute(connection, _LATEST, (student.id, student.revision, up_to))
    return Snapshot._make(rows[0]) if rows else None


def save(connection: sa.Connection, student: int, taken: Sequence[Snapshot]) -> None:
    """Does nothing if the student has been revised or erased since, or is being written to."""
    query = "SELECT revision, answers FROM students WHERE id = ?"
    if connection.dialect.name != "sqlite":
        query += " FOR UPDATE SKIP LOCKED"
    for revision, answers in driver.execute(connection, query, (student,)):
        wanted = marks(answers)
        current = [s for s in taken if s.revision == revision and s.mark in wanted]
        if not current:
            return
        driver.execute(
            connection,
            "DELETE FROM snapshots WHERE student = ? "
            f"AND (revision <> ? OR mark NOT IN ({', '.join('?' * len(wanted))}))",
            (student, revision, *wanted),
        )
        for snapshot in current:
            driver.execute(connection, _SAVE, snapshot)


def keep_until(connection: sa.Connection, revised: Sequence[tuple[int, int, int]]) -> None:
    """Carries over to students' next revision the snapshots that their change leaves true.

    Each row is a student, their revision before the change, and the last moment that it spares.
    """
    if not revised:
        return
    rows = list(revised)
    spoilt = "DELETE FROM snapshots WHERE student = ? AND (revision <> ? OR last_moment > ?)"
    execute_many(connection, spoilt, rows)
    carried = "UPDATE snapshots SET revision = revision + 1 WHERE student = ?"
    execute_many(connection, carried, [row[:1] for row in rows])


def remove(connection: sa.Connection, first: int, last: int) -> None:
    """Removes the snapshots of the students with these row numbers."""
    driver.execute(connection, "DELETE FROM snapshots WHERE student BETWEEN ? AND ?", (first, last))
