"""Keeps the machine's other users out of the files and folders that hold students' data."""

import stat
from contextlib import suppress
from pathlib import Path

FILE_MODE, FOLDER_MODE = 0o600, 0o700


def make_private_folder(folder: Path) -> None:
    """Makes it and any parents that it lacks. One that exists is left as it is."""
    for missing in reversed([path for path in (folder, *folder.parents) if not path.exists()]):
        missing.mkdir(FOLDER_MODE, exist_ok=True)


def make_private_file(file: Path) -> None:
    """Creates it empty, or else restricts it.

    One that exists is not opened, since closing it would drop SQLite's locks on it.
    """
    if file.is_file():
        restrict(file)
    elif not file.exists():
        file.touch(FILE_MODE)


def restrict(path: Path) -> None:
    """Leaves a path to its owner, if everyone has access. One that only a group shares stays so.

    So do devices, and folders that are everyone's by design, such as /tmp.
    """
    with suppress(OSError):  # it may be missing, another user's, or on a read-only disk
        mode = path.stat().st_mode
        is_folder = stat.S_ISDIR(mode) and not mode & stat.S_ISVTX and path.resolve().name
        if mode & stat.S_IRWXO and (is_folder or stat.S_ISREG(mode)):
            path.chmod(mode & stat.S_IRWXU)
