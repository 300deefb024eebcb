"""Each student's state part of the way through their answers, from which a history is resumed.

A checkpoint is deleted in the transaction that changes one of the answers behind it.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from tutortrace.schemas.tables import checkpoints, students
from tutortrace.serving.store import sql

# A checkpoint leaves out this many latest answers, so that a late or amended one seldom ends it.
LAG = 128
DUE = 2 * LAG  # answers past the checkpoint, at which the next one is taken


class Checkpoint(NamedTuple):
    student: int
    answers: int  # that it stands for
    last_moment: int  # none of those answers is later
    catalogue_revision: int  # whose tags it was worked out with
    version: int  # of the state's layout and arithmetic
    state: bytes


_FIND = f"SELECT {', '.join(Checkpoint._fields)} FROM checkpoints WHERE student = ? AND version = ?"


def find(connection: sa.Connection, student: int, version: int | None) -> Checkpoint | None:
    rows = sql.execute(connection, _FIND, (student, version))
    return Checkpoint._make(rows[0]) if rows else None


def save(connection: sa.Connection, checkpoint: Checkpoint, revision: int) -> None:
    """Stores nothing if the student has left this revision, or is being written to."""
    unchanged = sa.select(students.c.id).filter_by(id=checkpoint.student, revision=revision)
    if connection.scalar(unchanged.with_for_update(skip_locked=True)):
        discard(connection, [checkpoint.student])
        connection.execute(checkpoints.insert(), checkpoint._asdict())


def discard(connection: sa.Connection, student_numbers: Sequence[int]) -> None:
    sql.where_in(connection, checkpoints.delete(), checkpoints.c.student, student_numbers)


def discard_outdated(connection: sa.Connection, changed_from: Mapping[int, int]) -> None:
    """`changed_from` has the moment of each student's first answer that has changed."""
    delete = checkpoints.delete().where(
        checkpoints.c.student == sa.bindparam("number"),
        checkpoints.c.last_moment >= sa.bindparam("moment"),
    )
    if changed_from:
        connection.execute(delete, [{"number": n, "moment": m} for n, m in changed_from.items()])
