"""Copies a live store to a file."""

import os
import secrets
import shutil
import sqlite3
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.permissions import make_private_file
from tutortrace.serving.store.backends import pool
from tutortrace.serving.store.backends.sqlite import Sqlite

if TYPE_CHECKING:
    from tutortrace.serving.store.backends.postgres import Postgres


def backup(store: "Sqlite | Postgres", target: Path) -> None:
    """A consistent copy, even while the store is in use."""
    with new_file(target) as partial:
        if isinstance(store, Sqlite):
            copy_sqlite(store.file, partial)
        else:
            dump_postgres(store, partial)


@contextmanager
def new_file(target: Path) -> Iterator[Path]:
    """Yields a private file, which becomes `target` only if the block succeeds."""
    if target.exists():
        raise TutorTraceError(f"{target} exists already.")
    partial = target.with_name(f"{target.name}.{secrets.token_hex(4)}.partial")
    try:
        make_private_file(partial)
        yield partial
        partial.replace(target)
    finally:
        for suffix in ("", "-journal", "-wal", "-shm"):
            Path(f"{partial}{suffix}").unlink(missing_ok=True)


def copy_sqlite(source: Path, target: Path) -> None:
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


def dump_postgres(store: "Postgres", target: Path) -> None:
    """The store must have been connected to, since that is how a pooler is noticed."""
    from psycopg.conninfo import make_conninfo

    if store.behind_pooler:  # which would hand pg_dump's empty search_path on to the service
        raise TutorTraceError(
            "pg_dump cannot go through a pooler. Name the server itself in TUTORTRACE_DATABASE_URL."
        )
    _, parameters = store.engine.dialect.create_connect_args(store.engine.url)
    parameters = {name: value for name, value in parameters.items() if name != "context"}
    password = parameters.pop("password", None)  # other users can read a command line
    run(
        *("pg_dump", "--format=custom", "--no-password", f"--file={target}"),
        f"--lock-wait-timeout={1000 * pool.WAIT_SECONDS}",
        f"--dbname={make_conninfo(**parameters)}",
        **({"PGPASSWORD": password} if password else {}),
    )


def run(program: str, *arguments: str, **environment: str) -> str:
    """Runs one of PostgreSQL's client programs, and returns its output."""
    if shutil.which(program) is None:
        raise TutorTraceError(f"This needs PostgreSQL's `{program}`, which is not on the PATH.")
    done = subprocess.run(
        [program, *arguments], env=os.environ | environment, capture_output=True, text=True
    )
    if done.returncode:
        cause = done.stderr.strip().partition("\n")[0]
        raise TutorTraceError(f"{cause.rstrip('.')}.")
    return done.stdout
