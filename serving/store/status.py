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
    f"erasures, tombstone_key, student_id, students.{', '.join(StudentRow._fields)} "
    "FROM state LEFT JOIN students ON student_id IN (VALUES {rows})"
)


class StoreStatus(NamedTuple):
    generation: object
    catalogue_revision: int
    evidence_version: int  # rises with every change of the answers
    erasures: int
    tombstone_key: bytes
    students: dict[str, StudentRow]  # those that were asked for, known or not


def read(connection: sa.Connection, student_ids: Collection[str] = ()) -> StoreStatus:
    wanted = [(name,) for name in student_ids or [""]]
    if sql.on_sqlite(connection):  # as a part of the query, the pragma would be compiled each time
        (generation,) = sql.execute(connection, "PRAGMA schema_version")
        rows = sql.execute_for(connection, f"SELECT ?, {_REST}", wanted, generation)
    else:
        rows = sql.execute_for(connection, f"SELECT {_POSTGRESQL_GENERATION}, {_REST}", wanted)
    students = dict.fromkeys(student_ids, StudentRow())
    students.update((row[5], StudentRow._make(row[6:])) for row in rows if row[5] is not None)
    return StoreStatus._make((*rows[-1][:5], students))


def raise_catalogue_revision(connection: sa.Connection) -> int:
    """Returns the new one. It also holds off every other writer of items, skills or classes."""
    raised = state.update().values(last_revision=state.c.last_revision + 1)
    return int(connection.execute(raised.returning(state.c.last_revision)).scalar_one())
