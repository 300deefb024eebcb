"""What a restore is given and returns, on either database."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from tutortrace.schemas import clock
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.store.database import require_known_format
from tutortrace.serving.store.removals import Removals

# Repeats the live store's removals in the restored one, within the connection's transaction.
Carry = Callable[[sa.Connection, Removals], None]


class Restored(NamedTuple):
    carried: bool  # whether the live store's revocations and erasures could be read
    same_store: bool  # whether the backup is known to be of that store
    saved: Path | None  # the copy of the store that was replaced
    damaged: Path | None = None  # where an SQLite file went that was too damaged to copy


def replaced_file(folder: Path, suffix: str) -> Path:
    moment = clock.to_iso(clock.now()).replace("-", "").replace(":", "")
    return folder / f"replaced-{moment}{suffix}"


def begins_with(file: Path, start: bytes) -> bool:
    with file.open("rb") as opened:
        return opened.read(len(start)) == start


def require_ours(source: Path, revision: str | None) -> None:
    if revision is None:
        raise TutorTraceError(f"{source} holds a database, but not a TutorTrace store.")
    require_known_format(revision, str(source))
