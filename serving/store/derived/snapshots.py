"""Snapshots of students' states, from which a long history is resumed.

A snapshot counts only while its `revision` is its student's.
"""

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from tutortrace.serving.store import sql
from tutortrace.serving.store.students.rows import StudentRow

INTERVAL = 128  # answers from one snapshot to the next
THINNING = 8  # how much further apart each older pair of snapshots is


class Snapshot(NamedTuple):
    student: int
    mark: int  # it was taken after this many answers
    revision: int
    answers: int  # that it stands for: `mark`, less those of a group that might still go on
    last_moment: int  # none of those answers is later
    catalogue_revision: int  # whose tags it was worked out with
    version: int  # of the state's layout and arithmetic
    state: bytes


_COLUMNS = ", ".join(Snapshot._fields)
_CURRENT = f"SELECT {_COLUMNS} FROM snapshots WHERE student = ? AND revision = ? AND version = ?"
_LATEST = f"{_CURRENT} AND mark <= ? ORDER BY mark DESC LIMIT 1"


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


def latest(
    connection: sa.Connection, student: StudentRow, version: int, up_to: int
) -> Snapshot | None:
    """Returns the student's current snapshot with the highest mark that is not above `up_to`."""
    if up_to < INTERVAL:
        return None
    rows = sql.execute(connection, _LATEST, (student.id, student.revision, version, up_to))
    return Snapshot._make(rows[0]) if rows else None


def current(connection: sa.Connection, student: StudentRow, version: int) -> list[Snapshot]:
    """Returns all the student's current snapshots, the earliest first."""
    rows = sql.execute(
        connection, f"{_CURRENT} ORDER BY mark", (student.id, student.revision, version)
    )
    return [*map(Snapshot._make, rows)]


def save(connection: sa.Connection, taken: Sequence[Snapshot]) -> None:
    """Stores one student's, unless they have been revised or erased, or are being written to."""
    student, revision = taken[0].student, taken[0].revision
    query = "SELECT answers FROM students WHERE id = ? AND revision = ?"
    query += "" if sql.on_sqlite(connection) else " FOR UPDATE SKIP LOCKED"
    for (answers,) in sql.execute(connection, query, (student, revision)):
        kept = {0, *marks(answers)} - {snapshot.mark for snapshot in taken}
        delete = "DELETE FROM snapshots WHERE student = ? AND mark NOT IN (VALUES {rows})"
        sql.execute_for(connection, delete, [(mark,) for mark in kept], [student])
        sql.execute_for(connection, f"INSERT INTO snapshots ({_COLUMNS}) VALUES {{rows}}", taken)


def discard(connection: sa.Connection, students: Sequence[int]) -> None:
    delete = "DELETE FROM snapshots WHERE student IN (VALUES {rows})"
    sql.execute_for(connection, delete, [(student,) for student in students])


def carry_over(connection: sa.Connection, changed_from: Sequence[tuple[int, int]]) -> None:
    """Moves to students' next revision the snapshots that their change leaves true.

    Each row is a student, and the moment of their first answer that has changed.
    """
    rows = list(changed_from)
    sql.execute_many(
        connection, "DELETE FROM snapshots WHERE student = ? AND last_moment >= ?", rows
    )
    carried = "UPDATE snapshots SET revision = revision + 1 WHERE student = ?"
    sql.execute_many(connection, carried, [row[:1] for row in rows])
