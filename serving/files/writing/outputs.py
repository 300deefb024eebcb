"""Keeps a command from writing over its own input or the store, and from leaving half a file."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.permissions import make_private_file
from tutortrace.serving.settings import Settings

STORE_SUFFIXES = ("", "-wal", "-shm", "-journal", ".lock", ".turn")  # of an SQLite store's files


def require_safe(outputs: Iterable[Path | None], inputs: Iterable[Path | None] = ()) -> None:
    """Raises if an output is an input, a file in an input folder, a store file or another output.

    Paths are compared as files, so links and other spellings are caught.
    """
    read = [path for path in inputs if path]
    written: list[Path] = []
    for output in filter(None, outputs):
        members = (file for path in read if output.exists() for file in path.rglob("*"))
        for files, what in (
            (_store_files(Settings()), "a file of the store"),
            ([*read, *members], "an input of this command"),
            (written, "another output of this command"),
        ):
            if any(_same_file(output, file) for file in files):
                raise TutorTraceError(f"{output} is {what}, and would be overwritten.")
        written.append(output)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a private file, which takes the place of `path` only if the block succeeds."""
    if path.exists() and not path.is_file():  # such as /dev/stdout
        yield path
        return
    path = path.resolve()  # a link stays a link
    partial = path.with_name(f"partial-{secrets.token_hex(4)}-{path.name}")
    try:
        make_private_file(partial)
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _store_files(settings: Settings) -> Sequence[Path]:
    stores = [settings.store_file]
    if settings.database_url and settings.database_url.startswith("sqlite"):
        stores.append(Path(settings.database_url.partition(":///")[2].partition("?")[0]))
    # SQLite keeps its side files beside the file that a link points to.
    stores += [store.resolve() for store in stores]
    return [Path(f"{store}{suffix}") for store in stores for suffix in STORE_SUFFIXES]


def _same_file(a: Path, b: Path) -> bool:
    return a.samefile(b) if a.exists() and b.exists() else a.resolve() == b.resolve()
