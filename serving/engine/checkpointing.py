"""Replays students outside any lock, and stores their checkpoints, which spares later readers."""

import logging
from collections.abc import Sequence

import sqlalchemy as sa

from tutortrace.serving.engine.caches import WorkerCaches
from tutortrace.serving.engine.student_cache import LONG_HISTORY
from tutortrace.serving.engine.worker import live_caches
from tutortrace.serving.store import status
from tutortrace.serving.store.database import Database
from tutortrace.serving.store.derived import checkpoints
from tutortrace.serving.store.sql import in_chunks
from tutortrace.serving.store.students import rows

STUDENTS_PER_TRANSACTION = 10

log = logging.getLogger("tutortrace")


def renew_checkpoints(caches: WorkerCaches, students: Sequence[int]) -> None:
    """A failure only costs a later reader time."""
    try:
        for chunk in in_chunks(students, STUDENTS_PER_TRANSACTION):
            taken = (caches.students.take_checkpoint(number, caches.catalogue) for number in chunk)
            if new := list(filter(None, taken)):
                with caches.database.write() as connection:
                    if status.read(connection).generation == caches.generation:
                        for checkpoint, revision in new:
                            checkpoints.save(connection, checkpoint, revision)
    except (sa.exc.SQLAlchemyError, OSError) as error:
        log.warning("Checkpoints were not stored: %s", getattr(error, "orig", error))


def renew_long_histories(database: Database, students: Sequence[int]) -> None:
    """Does so for those who have many answers, in a command that serves no model."""
    with database.read() as connection:
        long = [
            row.id for row in rows.by_number(connection, students) if row.answers >= LONG_HISTORY
        ]
    if long:
        renew_checkpoints(live_caches(database), long)
