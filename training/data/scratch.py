"""Folders for working copies of students' answers, which must not outlive their use."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout


@contextmanager
def scratch(home: Path) -> Iterator[Path]:
    """A new folder on the disk of `home`. Those that killed commands left behind go first."""
    parent = home / "scratch"
    parent.mkdir(parents=True, exist_ok=True)
    with FileLock(parent / "sweep.lock"):
        for other in parent.glob("*/"):
            with suppress(Timeout, OSError), FileLock(other / "lock", timeout=0):
                shutil.rmtree(other, ignore_errors=True)
        folder = Path(tempfile.mkdtemp(dir=parent))
        lock = FileLock(folder / "lock")
        lock.acquire()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        lock.release()
