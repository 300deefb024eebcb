"""Restores PostgreSQL: one transaction drops the tables, runs the dump's script and upgrades.

`pg_restore --clean` would keep the tables that are newer than the dump, and it takes its locks in
an order that can deadlock with requests.
"""

import re
from contextlib import ExitStack
from itertools import takewhile
from pathlib import Path
from typing import Any

import psycopg
import sqlalchemy as sa

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.tables import metadata
from tutortrace.serving.store import removals, sql
from tutortrace.serving.store.backends import pool
from tutortrace.serving.store.backends.backups import dump_postgres, new_file, run
from tutortrace.serving.store.backends.postgres import NO_TIME_LIMITS, Postgres
from tutortrace.serving.store.database import migrate
from tutortrace.serving.store.restoring.common import (
    Carry,
    Restored,
    begins_with,
    replaced_file,
    require_ours,
)

RENAMED = ("item_tallies", "live_shards", "snapshots")  # tables that an earlier format has
# Of a script's lines: psql's own commands, and a setting that servers before version 17 refuse.
SKIPPED = (b"\\restrict ", b"\\unrestrict ", b"SET transaction_timeout ")
UNREADABLE = ("42P01", "42703", "XX", "58P01")  # no such table or column, damage, a lost file


def restore(
    store: Postgres, source: Path, scratch: Path, carry: Carry, save_in: Path | None
) -> Restored:
    if not begins_with(source, b"PGDMP"):
        raise TutorTraceError(f"{source} is not a file that `pg_dump --format=custom` wrote.")
    script = _unpack(source, scratch / "restored.sql")
    # The stack ends first, so the copy has its name before the commit, and is removed on failure.
    with store.migrating() as connection, ExitStack() as stack:
        live_tables = sa.inspect(connection).get_table_names()
        saved = replaced_file(save_in, ".dump") if save_in and live_tables else None
        if saved:
            _save(store, stack.enter_context(new_file(saved)))
        sql.execute(connection, f"SET LOCAL lock_timeout = '{pool.WAIT_SECONDS}s'")
        if "state" in live_tables:  # every transaction of the service locks this one first
            sql.execute(connection, "LOCK TABLE state IN ACCESS EXCLUSIVE MODE")
        live = _read_removals(connection)
        tables = ", ".join(f'"{name}"' for name in ["alembic_version", *metadata.tables, *RENAMED])
        sql.execute(connection, f"DROP TABLE IF EXISTS {tables}")
        _run_script(connection.connection.dbapi_connection, script)
        sql.execute(connection, f"RESET ALL; {NO_TIME_LIMITS}")  # the script emptied search_path
        migrate(connection)
        same_store = bool(live and live.tombstone_key == removals.tombstone_key(connection))
        if live:
            carry(connection, live)
    return Restored(bool(live), same_store, saved)


def _unpack(source: Path, script: Path) -> Path:
    dump = str(source.absolute())
    try:
        run("pg_restore", "--no-owner", f"--file={script}", dump)
    except TutorTraceError as error:
        raise TutorTraceError(f"Nothing was restored. {error}") from None
    known = run("pg_restore", "--data-only", "-t", "alembic_version", "--file=-", dump)
    revision = re.search(r"^COPY .*alembic_version .*\n(\w+)$", known, re.MULTILINE)
    ours = re.search(r" TABLE \S+ tombstones ", run("pg_restore", "--list", dump))
    require_ours(source, revision[1] if ours and revision else None)
    return script


def _save(store: Postgres, target: Path) -> None:
    try:
        dump_postgres(store, target)
    except TutorTraceError as error:
        raise TutorTraceError(
            f"Nothing was restored, since the store could not be saved first. {error} "
            "To restore without a copy of it, give --no-copy."
        ) from None


def _read_removals(connection: sa.Connection) -> removals.Removals | None:
    """Returns None for a store that is damaged or lacks the tables."""
    sql.execute(connection, "SAVEPOINT reading")
    try:
        return removals.read(connection)
    except sa.exc.DatabaseError as error:
        if not (getattr(error.orig, "sqlstate", None) or "").startswith(UNREADABLE):
            raise
        sql.execute(connection, "ROLLBACK TO reading")
        return None


def _run_script(driver: Any, script: Path) -> None:
    """Does what psql would, but in the caller's transaction."""
    statements: list[bytes] = []
    try:
        with script.open("rb") as lines, driver.cursor() as cursor:
            for line in lines:
                if line.startswith(b"COPY ") and line.rstrip().endswith(b" FROM stdin;"):
                    cursor.execute(b"".join(statements), prepare=False)
                    statements.clear()
                    with cursor.copy(line) as copy:
                        for row in takewhile(lambda row: row.rstrip(b"\r\n") != b"\\.", lines):
                            copy.write(row)
                elif not line.startswith(SKIPPED):
                    statements.append(line)
            cursor.execute(b"".join(statements), prepare=False)
    except psycopg.Error as error:
        cause = str(error).partition("\n")[0]
        raise TutorTraceError(f"Nothing was restored: {cause}.") from None
