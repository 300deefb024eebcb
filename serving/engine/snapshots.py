"""Replays students outside any lock, and stores their snapshots, which spares later readers."""

import logging
import math
import time
from collections.abc import Sequence

import sqlalchemy as sa

from tutortrace.serving.engine.caches import WorkerCaches
from tutortrace.serving.engine.student_cache import LONG_HISTORY
from tutortrace.serving.engine.unit_of_work import unit_of_work
from tutortrace.serving.engine.worker import live_caches
from tutortrace.serving.store.database import Database
from tutortrace.serving.store.derived.snapshots import INTERVAL
from tutortrace.serving.store.students import rows

STUDENTS_PER_TRANSACTION = 10

log = logging.getLogger("tutortrace")


def renew_snapshots(
    caches: WorkerCaches, students: Sequence[int], seconds: float = math.inf
) -> None:
    """It begins no student after so many seconds. A failure only costs a later reader time."""
    deadline, waiting = time.monotonic() + seconds, []
    try:
        for number in students:
            if taken := caches.students.take_snapshots(number, caches.catalogue):
                waiting.append(taken)
            is_last = number == students[-1] or time.monotonic() >= deadline
            if waiting and (is_last or len(waiting) == STUDENTS_PER_TRANSACTION):
                with unit_of_work(caches.database) as work:
                    while waiting and work.status.generation == caches.generation:
                        work.save_snapshots(waiting.pop())
            if is_last:
                return
    except (sa.exc.SQLAlchemyError, OSError) as error:
        log.warning("Snapshots were not stored: %s", getattr(error, "orig", error))


def count_wrong_snapshots(database: Database) -> int:
    """Returns the number of students who have a snapshot that their answers do not give."""
    with database.read() as connection:
        long = [number for number, _, size in rows.with_answers(connection) if size >= INTERVAL]
    caches = live_caches(database)
    return sum(not caches.students.has_true_snapshots(n, caches.catalogue) for n in long)


def renew_long_histories(database: Database, students: Sequence[int]) -> None:
    """Does so for those who have many answers, in a command that serves no model."""
    with database.read() as connection:
        long = [
            row.id for row in rows.by_number(connection, students) if row.answers >= LONG_HISTORY
        ]
    if long:
        renew_snapshots(live_caches(database), long)
