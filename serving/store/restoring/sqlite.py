"""Restores SQLite: the backup is prepared in a scratch file, and then copied over the store."""

import secrets
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.tables import state
from tutortrace.serving.permissions import make_private_file
from tutortrace.serving.store import removals, sql
from tutortrace.serving.store.backends.backups import copy_sqlite, new_file
from tutortrace.serving.store.backends.sqlite import Sqlite
from tutortrace.serving.store.database import Database
from tutortrace.serving.store.restoring.common import (
    Carry,
    Restored,
    begins_with,
    replaced_file,
    require_ours,
)

DAMAGED = (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT)


def restore(
    store: Sqlite, source: Path, scratch: Path, carry: Carry, save_in: Path | None
) -> Restored:
    if not begins_with(source, b"SQLite format 3\0"):
        raise TutorTraceError(f"{source} is not a file that `tutortrace db backup` wrote.")
    if source.samefile(store.file):
        raise TutorTraceError(f"{source} is the store itself.")
    copy = _checked_copy(source, scratch / "restored.db")
    is_missing = not store.file.stat().st_size
    saved = replaced_file(save_in, ".db") if save_in and not is_missing else None
    damaged = None
    with closing(Database(sa.URL.create("sqlite", database=str(copy)))) as prepared:

        def carry_over(begin: str) -> removals.Removals | None:
            if live := _read_removals(store, begin):
                with prepared.write() as connection:
                    carry(connection, live)
            return live

        with prepared.write() as connection:
            connection.execute(state.update().values(restored_at=time.time_ns()))  # for workers
            backup_key = removals.tombstone_key(connection)
        carry_over("BEGIN")  # most of the work, while the service still writes
        with store.opening, store.first_in_line():
            # Being first in line stops only the next writers. This waits for the one at work.
            live = carry_over("BEGIN IMMEDIATE")
            try:
                _overwrite(store.file, copy, saved)
            except sqlite3.DatabaseError as error:
                if _code(error) not in DAMAGED:
                    raise
                saved, damaged = None, _move_aside(store.file.resolve())
                make_private_file(store.file)
                copy_sqlite(copy, store.file)
    store.empty_log(seconds=1.0)  # the whole store has just passed through the log
    return Restored(bool(live), bool(live and live.tombstone_key == backup_key), saved, damaged)


def _checked_copy(source: Path, copy: Path) -> Path:
    """The backup itself is only read, so it may be on read-only media."""
    shutil.copyfile(source, copy)
    if Path(f"{source}-wal").exists():  # a store that was copied by hand has answers in there
        shutil.copyfile(f"{source}-wal", f"{copy}-wal")
    with closing(sqlite3.connect(copy)) as connection:
        try:
            (verdict,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
        except sqlite3.DatabaseError as error:
            if _code(error) not in DAMAGED:
                raise
            verdict = str(error)
        if verdict != "ok":
            raise TutorTraceError(f"{source} is damaged: {verdict.splitlines()[-1]}.")
        tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
        revision = None
        if {"alembic_version", "answers", "state"} <= tables:
            (revision,) = connection.execute(
                "SELECT max(version_num) FROM alembic_version"
            ).fetchone()
    require_ours(source, revision)
    return copy


def _read_removals(store: Sqlite, begin: str) -> removals.Removals | None:
    """Returns None for a store that is damaged or lacks the tables."""
    try:
        with store.connect() as connection:  # which rolls back when it is closed
            sql.execute(connection, begin)
            return removals.read(connection)
    except sa.exc.DatabaseError as error:
        if _code(error.orig) not in (*DAMAGED, sqlite3.SQLITE_ERROR):
            raise
        return None
    finally:
        store.engine.dispose()  # the file may be moved next


def _overwrite(file: Path, copy: Path, saved: Path | None) -> None:
    """The old store is saved first. If it then stays in place, that copy is removed again."""
    if saved:
        with new_file(saved) as partial:
            copy_sqlite(file, partial)
    try:
        copy_sqlite(copy, file)
    except Exception:
        if saved:
            saved.unlink()
        raise


def _move_aside(file: Path) -> Path:
    moved = file.with_name(f"damaged-{secrets.token_hex(4)}-{file.name}")
    for suffix in ("", "-wal", "-shm"):
        if Path(f"{file}{suffix}").exists():
            Path(f"{file}{suffix}").rename(f"{moved}{suffix}")
    return moved


def _code(error: BaseException | None) -> int:
    """Returns SQLite's primary result code."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
