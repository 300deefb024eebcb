"""One small query that tells a worker whether what it holds is still true."""

from typing import NamedTuple

import sqlalchemy as sa

from tutortrace.serving.store import driver

# The generation changes whenever the store may have been put back to an earlier state. On SQLite, a
# restore raises the schema version. On PostgreSQL, it makes the tables anew or restarts the server.
_POSTGRESQL_GENERATION = (
    "concat(pg_relation_filenode('state'), ' ', 'state'::regclass::oid, ' ', "
    "extract(epoch FROM pg_postmaster_start_time()))"
)
_REST = (
    "catalogue_revision, (SELECT CAST(coalesce(sum(version), 0) AS BIGINT) FROM live_shards), "
    "erasures, tombstone_key FROM state"
)


class StoreStatus(NamedTuple):
    generation: object
    catalogue_revision: int
    live_version: int  # rises with every change of the answers
    erasures: int
    tombstone_key: bytes


def read(connection: sa.Connection) -> StoreStatus:
    if (
        connection.dialect.name == "sqlite"
    ):  # as a part of the query, it would be compiled each time
        (generation,) = driver.execute(connection, "PRAGMA schema_version")[0]
        return StoreStatus(generation, *driver.execute(connection, f"SELECT {_REST}")[0])
    return StoreStatus(*driver.execute(connection, f"SELECT {_POSTGRESQL_GENERATION}, {_REST}")[0])
