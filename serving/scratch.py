"""Folders for working copies of students' answers, which must not outlive their use."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from tutortrace.serving.permissions import make_private_folder, restrict

RUNS, ANSWER_COPIES = "runs", "answers"  # a training run keeps its answers, to resume on them


@contextmanager
def scratch(home: Path) -> Iterator[Path]:
    """A new folder on the disk of `home`."""
    parent = home / "scratch"
    restrict(home)
    make_private_folder(parent)
    sweep(home)
    with FileLock(parent / "sweep.lock"):
        folder = Path(tempfile.mkdtemp(dir=parent))
        lock = FileLock(folder / "lock")
        lock.acquire()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        lock.release()


def sweep(home: Path) -> None:
    """Removes the folders that killed commands left behind."""
    parent = home / "scratch"
    if parent.is_dir():
        with FileLock(parent / "sweep.lock"):
            for folder in parent.glob("*/"):
                with suppress(Timeout, OSError), FileLock(folder / "lock", timeout=0):
                    shutil.rmtree(folder, ignore_errors=True)


def remove_answer_copies(home: Path) -> None:
    """After an erasure. A run that is under way has read its copy, and goes on."""
    for folder in (home / RUNS).glob(f"*/{ANSWER_COPIES}"):
        shutil.rmtree(folder, ignore_errors=True)
