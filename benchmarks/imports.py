"""Importing a real log and a simulated one into SQLite, beside the released commit."""

import resource
import shutil
from pathlib import Path

import numpy as np

from benchmarks import released
from benchmarks.data import real
from benchmarks.harness import report
from benchmarks.size import ANSWERS, ITEMS
from tests.support.commands import Site
from tutortrace.serving.live.warming import warm_kernels
from tutortrace.training.data import simulation

ROUNDS = 3  # the two versions take turns, so that both meet the same noise


def run(folder: Path) -> None:
    warm_kernels()  # so that no measured process compiles them
    simulation.simulate(folder, students=10**6 // ANSWERS, answers=ANSWERS, items=ITEMS, seed=0)
    simulated = folder / simulation.ANSWERS_FILE, folder / simulation.ITEMS_FILE
    _compare("1 million simulated answers", *simulated, folder / "home")
    data = real("assist09")
    _compare("assist09", data / "train.csv.gz", data / "items.csv", folder / "home")


def _compare(name: str, log: Path, items: Path, home: Path) -> None:
    def cpu_seconds(version: released.Version) -> float:
        before = _used_by_children()
        version.run(Site(home), "import", log, "--items", items)
        shutil.rmtree(home)
        return _used_by_children() - before

    rounds = [[*map(cpu_seconds, released.versions())] for _ in range(ROUNDS)]
    ours, theirs = np.median(rounds, axis=0)
    report(f"{name}: CPU time / released", ours / theirs, f"{ours:.1f} and {theirs:.1f} s", most=2)


def _used_by_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
