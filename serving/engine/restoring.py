"""Repeats the live store's revocations and erasures in a backup that is being restored."""

import sqlalchemy as sa

from tutortrace.serving.engine.unit_of_work import UnitOfWork
from tutortrace.serving.store import removals
from tutortrace.serving.store.sql import in_chunks

STUDENTS_AT_ONCE = 10  # whose answers are in memory


def carry_removals(connection: sa.Connection, live: removals.Removals) -> None:
    """Works within the connection's transaction. Doing it again changes nothing.

    A student whose erasure the backup already holds keeps the answers that they gave after it.
    """
    removals.revoke(connection, live.revoked_keys)
    if not (new := removals.new_tombstones(connection, live.tombstones)):
        return
    # The live store may have been restored from another's backup, and so hold tombstones of both.
    tombstone_keys = {live.tombstone_key, removals.tombstone_key(connection)}
    erased_at = removals.erased_ids(connection, new, tombstone_keys)
    for student_ids in in_chunks(sorted(erased_at), STUDENTS_AT_ONCE):
        work = UnitOfWork(connection, student_ids)
        for student_id in student_ids:
            work.erase(student_id, erased_at[student_id])
        work.finish()
    removals.save_tombstones(connection, new)
