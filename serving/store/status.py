"""A request's one query: whether a worker's memory is current, and who is being asked about."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from tutortrace.schemas.tables import HAS_OWNER, state
from tutortrace.serving.store import sql
from tutortrace.serving.store.students.rows import StudentRow


class Lookup(NamedTuple):
    """A student whom a request names."""

    student_id: str
    key_id: str = ""  # of a bound key
    event_id: str = ""  # these two are of an answer that is being posted
    moment: int = 0
    account_digest: bytes = b""  # these two are the tombstones that such an answer must not meet
    spelling_digest: bytes = b""


class StoreStatus(NamedTuple):
    generation: object  # changes whenever the store may have been put back to an earlier state
    catalogue_revision: int
    evidence_version: int  # rises with every change of the store's sums
    erasures: int
    item_removals: int
    tombstone_key: bytes
    students: dict[str, StudentRow]  # those that were asked for, known or not, by their ids now
    merged: dict[str, str]  # the ids that were asked for and are aliases, each with its account
    classes: dict[tuple[str, str], set[int]]  # by key and student, the key's that they are in
    answer_owners: dict[int, tuple[int, int]]  # by student number, the lowest and the highest
    suspects: set[str]  # students who have a tombstone, or an answer that a posted one may repeat


# On PostgreSQL, a restore by any means makes the tables anew or restarts the server.
_POSTGRESQL_GENERATION = (
    "concat(pg_relation_filenode('state'), ' ', 'state'::regclass::oid, ' ', "
    "extract(epoch FROM pg_postmaster_start_time()))"
)
_ACCOUNT = "coalesce(merged_ids.student_id, column1)"
_OWNER = f"FROM answers WHERE student = students.id AND {HAS_OWNER}"
# PostgreSQL may answer an EXISTS by hashing a whole table, and does so when it lacks statistics of
# `state`. Scalar subqueries and the LIMIT leave it only the indexes.
_LOOK_UP = f"""last_revision,
    (SELECT CAST(coalesce(sum(version), 0) AS BIGINT) FROM weight_evidence),
    erasures, item_removals, tombstone_key, column1, column2, {_ACCOUNT}, members.class_number,
    CASE WHEN column2 <> '' THEN (SELECT min(owner) {_OWNER}) END,
    CASE WHEN column2 <> '' THEN (SELECT max(owner) {_OWNER}) END,
    coalesce(
        (SELECT 1 FROM answers WHERE student = students.id AND event_id = column3),
        (SELECT 1 FROM tombstones WHERE digest IN (column5, column6) LIMIT 1),
        (SELECT 1 FROM answers WHERE student = students.id AND sent_moment = column4 LIMIT 1)),
    {", ".join(f"students.{name}" for name in StudentRow._fields)}
    FROM (SELECT * FROM state LIMIT 1) AS state CROSS JOIN (VALUES {{rows}}) AS wanted
    LEFT JOIN merged_ids ON former_id = column1
    LEFT JOIN students ON students.student_id = {_ACCOUNT}
    LEFT JOIN members ON column2 <> '' AND members.student_id = {_ACCOUNT} AND 1 = (
        SELECT 1 FROM key_classes
        WHERE key_id = column2 AND key_classes.class_number = members.class_number)"""
_ON_SQLITE = f"SELECT restored_at, {_LOOK_UP}"
_ON_POSTGRESQL = f"SELECT {_POSTGRESQL_GENERATION}, {_LOOK_UP}"


def look_up(connection: sa.Connection, lookups: Sequence[Lookup]) -> StoreStatus:
    query = _ON_SQLITE if sql.on_sqlite(connection) else _ON_POSTGRESQL
    rows = sql.execute_for(connection, query, lookups or [Lookup("")])
    status = StoreStatus._make((*rows[-1][:6], {}, {}, {}, {}, set()))
    for row in rows if lookups else ():
        student_id, key_id, account, class_number, lowest, highest, is_suspect, *student = row[6:]
        status.students[account] = StudentRow._make(student) if student[0] else StudentRow()
        if account != student_id:
            status.merged[student_id] = account
        if class_number:
            status.classes.setdefault((key_id, account), set()).add(class_number)
        if lowest:
            status.answer_owners[student[0]] = lowest, highest
        if is_suspect:
            status.suspects.add(account)
    return status


def read(connection: sa.Connection, student_ids: Collection[str] = ()) -> StoreStatus:
    return look_up(connection, [*map(Lookup, student_ids)])


def raise_catalogue_revision(connection: sa.Connection) -> int:
    """Returns the new one. It also holds off every other writer of items, skills or classes."""
    raised = state.update().values(last_revision=state.c.last_revision + 1)
    return int(connection.execute(raised.returning(state.c.last_revision)).scalar_one())


def lock(connection: sa.Connection) -> None:
    """Holds off every other writer of items, skills or classes. On SQLite any write does."""
    if not sql.on_sqlite(connection):
        connection.execute(sa.select(state.c.id).with_for_update())
