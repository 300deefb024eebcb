"""Copies a live store to a file, and puts such a copy back while the service runs."""

import os
import re
import secrets
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.tables import metadata
from tutortrace.serving.store.backends import pool
from tutortrace.serving.store.backends.sqlite import Sqlite
from tutortrace.serving.store.database import Database, backend_of, require_known_format

SQLITE_FILE, PG_DUMP_FILE = b"SQLite format 3\0", b"PGDMP"  # how each kind of backup begins
RENAMED = ("item_tallies", "live_shards")  # tables that a store of an earlier format has
DAMAGED = (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT)


def backup(database: Database, target: Path) -> None:
    """A consistent copy of a live SQLite store. It appears only once it is whole."""
    if not database.file:
        raise TutorTraceError("Back up a PostgreSQL store with `pg_dump --format=custom`.")
    if target.exists():
        raise TutorTraceError(f"{target} exists already.")
    partial = target.with_name(f"{target.name}.{secrets.token_hex(4)}.partial")
    try:
        partial.write_bytes(b"")
        _copy(database.file, partial)
        partial.replace(target)
    finally:
        for suffix in ("", "-journal", "-wal", "-shm"):
            Path(f"{partial}{suffix}").unlink(missing_ok=True)


def restore(url: str | sa.URL, source: Path, scratch: Path) -> Path | None:
    """Replaces the store's contents in one transaction, or changes nothing.

    The store is not opened first, since it may be damaged or of a newer format. Returns where an
    SQLite file was moved to, if it was too damaged to write into.
    """
    with source.open("rb") as file:
        start = file.read(len(SQLITE_FILE))
    backend = backend_of(url)
    if isinstance(backend, Sqlite):
        if start != SQLITE_FILE:
            raise TutorTraceError(f"{source} is not a file that `tutortrace db backup` wrote.")
        if backend.file.exists() and source.samefile(backend.file):
            raise TutorTraceError(f"{source} is the store itself.")
        return _replace_sqlite(backend, _checked_copy(source, scratch / "restored.db"))
    if not start.startswith(PG_DUMP_FILE):
        raise TutorTraceError(f"{source} is not a file that `pg_dump --format=custom` wrote.")
    _replace_postgres(backend.engine, source, scratch / "restored.sql")
    return None


def _copy(source: Path, target: Path) -> None:
    """SQLite's own backup: one transaction on each side, which also changes `schema_version`."""

    def unless_busy(status: int, remaining: int, total: int) -> None:
        if status == sqlite3.SQLITE_BUSY:  # Python would try again for ever
            raise sa.exc.TimeoutError(pool.BUSY)

    with (
        closing(sqlite3.connect(source, timeout=pool.WAIT_SECONDS)) as reader,
        closing(sqlite3.connect(target, timeout=pool.WAIT_SECONDS)) as writer,
    ):
        writer.execute("PRAGMA synchronous = FULL")
        reader.backup(writer, progress=unless_busy)


def _checked_copy(source: Path, copy: Path) -> Path:
    """A copy in today's format. The backup itself is only read, so it may be on read-only media."""
    shutil.copyfile(source, copy)
    if Path(f"{source}-wal").exists():  # a store that was copied by hand has answers in there
        shutil.copyfile(f"{source}-wal", f"{copy}-wal")
    with closing(sqlite3.connect(copy)) as connection:
        try:
            (verdict,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & 0xFF not in DAMAGED:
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
    _require_ours(source, revision)
    Database(sa.URL.create("sqlite", database=str(copy))).close()
    return copy


def _require_ours(source: Path, revision: str | None) -> None:
    if revision is None:
        raise TutorTraceError(f"{source} holds a database, but not a TutorTrace store.")
    require_known_format(revision, str(source))


def _replace_sqlite(store: Sqlite, copy: Path) -> Path | None:
    moved = None
    with store.opening, store.first_in_line():
        try:
            _copy(copy, store.file)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & 0xFF not in DAMAGED:
                raise
            file = store.file.resolve()
            moved = file.with_name(f"damaged-{secrets.token_hex(4)}-{file.name}")
            for suffix in ("", "-wal", "-shm"):
                if Path(f"{file}{suffix}").exists():
                    Path(f"{file}{suffix}").rename(f"{moved}{suffix}")
            _copy(copy, file)
    store.empty_log(seconds=1.0)  # the whole store has just passed through the log
    return moved


def _replace_postgres(engine: sa.Engine, source: Path, script: Path) -> None:
    """`pg_restore --clean` would keep the tables that are newer than the dump, and it takes its
    locks in an order that can deadlock with requests.
    """
    from psycopg.conninfo import make_conninfo

    dump = str(source.absolute())
    _run("pg_restore", "--no-owner", f"--file={script}", dump)
    with script.open("r+b") as file:  # from version 17 it has a setting that older servers refuse
        opening = file.read(4096).replace(
            b"\nSET transaction_timeout", b"\n--  transaction_timeout"
        )
        file.seek(0)
        file.write(opening)
    known = _run("pg_restore", "--data-only", "-t", "alembic_version", "--file=-", dump)
    revision = re.search(r"^COPY .*alembic_version .*\n(\w+)$", known, re.MULTILINE)
    ours = re.search(r" TABLE \S+ tombstones ", _run("pg_restore", "--list", dump))
    _require_ours(source, revision[1] if ours and revision else None)

    _, parameters = engine.dialect.create_connect_args(engine.url)
    parameters = {name: value for name, value in parameters.items() if name != "context"}
    password = parameters.pop("password", None)  # other users can read a command line
    others = ", ".join(f'"{name}"' for name in ["alembic_version", *metadata.tables, *RENAMED])
    _run(
        *("psql", "--no-psqlrc", "--no-password", "--quiet", "--set=ON_ERROR_STOP=1"),
        "--single-transaction",
        f"--dbname={make_conninfo(**parameters)}",
        f"--command=SET LOCAL lock_timeout = '{pool.WAIT_SECONDS}s';"
        "SET LOCAL client_min_messages = error;"
        f"DROP TABLE IF EXISTS state; DROP TABLE IF EXISTS {others}",
        f"--file={script}",
        "--command=RESET ALL",  # a pooler would hand the script's empty search_path to others
        **({"PGPASSWORD": password} if password else {}),
    )


def _run(program: str, *arguments: str, **environment: str) -> str:
    if shutil.which(program) is None:
        raise TutorTraceError(f"Restoring PostgreSQL needs `{program}`, which is not on the PATH.")
    done = subprocess.run(
        [program, *arguments], env=os.environ | environment, capture_output=True, text=True
    )
    if done.returncode:
        cause = done.stderr.strip().partition("\n")[0]
        raise TutorTraceError(f"Nothing was restored. {cause}")
    return done.stdout
