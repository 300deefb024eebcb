"""One small query that tells a worker whether what it holds is still true."""

from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from tutortrace.schemas.tables import state
from tutortrace.serving.store import sql
from tutortrace.serving.store.students.rows import StudentRow

# The generation changes whenever the store may have been put back to an earlier state. On SQLite, a
# restore raises the schema version. On PostgreSQL, it makes the tables anew or restarts the server.
_POSTGRESQL_GENERATION = (
    "concat(pg_relation_filenode('state'), ' ', 'state'::regclass::oid, ' ', "
    "extract(epoch FROM pg_postmaster_start_time()))"
)
_REST = (
    "last_revision, (SELECT CAST(coalesce(sum(version), 0) AS BIGINT) FROM weight_evidence), "
    "erasures, item_removals, tombstone_key, column1, merged_ids.student_id, "
    f"students.{', '.join(StudentRow._fields)} "
    "FROM state CROSS JOIN (VALUES {rows}) AS wanted LEFT JOIN merged_ids ON former_id = column1 "
    "LEFT JOIN students ON students.student_id = coalesce(merged_ids.student_id, column1)"
)


class StoreStatus(NamedTuple):
    generation: object
    catalogue_revision: int
    evidence_version: int  # rises with every change of the answers
    erasures: int
    item_removals: int
    tombstone_key: bytes
    students: dict[str, StudentRow]  # those that were asked for, known or not, by their ids now
    merged: dict[str, str]  # the ids that were asked for and are aliases, each with its account


def read(connection: sa.Connection, student_ids: Collection[str] = ()) -> StoreStatus:
    wanted = [(name,) for name in student_ids or [""]]
    if sql.on_sqlite(connection):  # as a part of the query, the pragma would be compiled each time
        (generation,) = sql.execute(connection, "PRAGMA schema_version")
        rows = sql.execute_for(connection, f"SELECT ?, {_REST}", wanted, generation)
    else:
        rows = sql.execute_for(connection, f"SELECT {_POSTGRESQL_GENERATION}, {_REST}", wanted)
    students, merged = {}, {}
    for student_id, account, *student in (row[6:] for row in rows if student_ids):
        students[account or student_id] = StudentRow._make(student) if student[0] else StudentRow()
        if account:
            merged[student_id] = account
    return StoreStatus._make((*rows[-1][:6], students, merged))


def raise_catalogue_revision(connection: sa.Connection) -> int:
    """Returns the new one. It also holds off every other writer of items, skills or classes."""
    raised = state.update().values(last_revision=state.c.last_revision + 1)
    return int(connection.execute(raised.returning(state.c.last_revision)).scalar_one())


def lock(connection: sa.Connection) -> None:
    """Holds off every other writer of items, skills or classes. On SQLite any write does."""
    if not sql.on_sqlite(connection):
        connection.execute(sa.select(state.c.id).with_for_update())
