"""A store's revoked keys and erased students, which a restore must not bring back."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa

from tutortrace.schemas import tables
from tutortrace.schemas.class_tables import members, merged_ids
from tutortrace.schemas.tables import api_keys, state, students
from tutortrace.serving.store import sql
from tutortrace.serving.store.students import accounts, merges, tombstones

Tombstones = Mapping[bytes, int]  # each digest, with the moment of its erasure


class Removals(NamedTuple):
    revoked_keys: list[dict[str, Any]]
    tombstones: Tombstones
    tombstone_key: bytes


def read(connection: sa.Connection) -> Removals:
    """Names only columns that every format has, since the store is not upgraded first."""
    revoked = sa.text("SELECT * FROM api_keys WHERE revoked_at IS NOT NULL")
    return Removals(
        [dict(row) for row in connection.execute(revoked).mappings()],
        {row.digest: row.erased_at for row in connection.execute(tables.tombstones.select())},
        tombstone_key(connection),
    )


def tombstone_key(connection: sa.Connection) -> bytes:
    return bytes(connection.execute(sa.select(state.c.tombstone_key)).scalar_one())


def revoke(connection: sa.Connection, keys: list[dict[str, Any]]) -> None:
    """Also adds the keys that the store lacks, since a newer backup may be restored next."""
    for key in keys:
        row = {"bound": False} | {name: key[name] for name in key if name in api_keys.c}
        insert, revoked = sql.upsert(connection, api_keys), {"revoked_at": row["revoked_at"]}
        connection.execute(insert.on_conflict_do_update(index_elements=["id"], set_=revoked), row)


def new_tombstones(connection: sa.Connection, carried: Tombstones) -> Tombstones:
    """Returns those that the store lacks, or has only from an earlier erasure."""
    stored = tombstones.moments_of(connection, carried)
    return {digest: moment for digest, moment in carried.items() if moment > stored.get(digest, 0)}


def save_tombstones(connection: sa.Connection, new: Tombstones) -> None:
    tombstones.save(connection, new)
    connection.execute(state.update().values(erasures=state.c.erasures + 1))


def erased_ids(
    connection: sa.Connection, erased: Tombstones, tombstone_keys: Collection[bytes]
) -> dict[str, int]:
    """Returns the store's accounts that these tombstones name, each with the moment of its erasure.

    A tombstone may have been made with any of the keys. It reads every id.
    """
    columns = students.c.student_id, members.c.student_id, *merged_ids.c["former_id", "student_id"]
    moments, is_class = {}, accounts.class_test(connection)
    for student_id in connection.scalars(sa.union(*map(sa.select, columns))):
        names = accounts.names_in_files(student_id, is_class)
        digests = [tombstones.account_digest(key, student_id) for key in tombstone_keys]
        digests += [tombstones.person_digest(key, name) for key in tombstone_keys for name in names]
        if moment := max(erased.get(digest, 0) for digest in digests):
            moments[student_id] = moment
    current_ids = merges.current_ids(connection, moments)
    return {current_ids[student_id]: moment for student_id, moment in moments.items()}
