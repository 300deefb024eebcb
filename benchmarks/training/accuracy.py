"""Test AUC after a few minutes of training: by time, and on held-out students (real data).

`python -m benchmarks.training.accuracy SET [SEED]` runs one set. The time budget counts the
process's CPU time on one thread, so that other work on the machine does not shorten the training.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import duckdb

from benchmarks.harness import report
from benchmarks.training.data import BY_TIME, SETS, real

SEEDS = (1, 2, 3)
MINUTES = dict.fromkeys(SETS, 3) | {"assist17_all": 10}  # of training, on held-out students
ON_CPU_TIME = """
from benchmarks.training.accuracy import training_on_cpu_time
from tutortrace.cli.main import main
with training_on_cpu_time():
    main()
"""


@contextmanager
def training_on_cpu_time() -> Iterator[None]:
    clock = SimpleNamespace(monotonic=time.process_time, time=time.time)
    with ExitStack() as patches:
        for module in ("cli.train", "training.runtime.run", "training.runtime.stage"):
            patches.enter_context(mock.patch(f"tutortrace.{module}.time", clock))
        yield


def _command(folder: Path, *arguments: object) -> dict[str, Any]:
    environment = os.environ | {"TUTORTRACE_HOME": str(folder), "OMP_NUM_THREADS": "1"}
    environment.pop("TUTORTRACE_DATABASE_URL", None)
    command = [sys.executable, "-c", ON_CPU_TIME, *map(str, arguments), "--json"]
    return json.loads(subprocess.check_output(command, env=environment))


def by_time(name: str, seed: int, folder: Path) -> None:
    """Trains on the past, replays the past and the future, and scores the future."""
    data, model, whole = real(name), folder / "model", folder / "whole.csv"
    past, items = data / "past.csv.gz", ("--items", data / "items.csv")
    _command(folder, "train", past, *items, "--time-budget", "3m", "--seed", seed, "--out", model)
    files = [str(past), str(data / "future.csv.gz")]
    duckdb.read_csv(files, all_varchar=True).write_csv(str(whole))
    ((last,),) = duckdb.read_csv(str(past), all_varchar=True).max("timestamp").fetchall()
    for label, which in (("TutorTrace", model), ("the baseline", "baseline")):
        scored = _command(folder, "evaluate", whole, *items, "--model", which, "--after", last)
        detail = "ECE {ece:.4f}, log loss {log_loss:.4f}; {count:,} answers".format(**scored)
        report(f"{name}, seed {seed}: {label}", scored["auc"], detail)


def by_student(name: str, seed: int, folder: Path) -> None:
    data = real(name)
    files = data / "train.csv.gz", "--items", data / "items.csv", "--test", data / "test.csv.gz"
    options = "--time-budget", f"{MINUTES[name]}m", "--seed", seed, "--out", folder / "model"
    for key, metrics in _command(folder, "train", *files, *options)["metrics"].items():
        if key.startswith("test"):
            report(f"{name}, seed {seed}: {key}", metrics["auc"], f"ECE {metrics['ece']:.4f}")


def _measure(name: str, seed: int, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (by_time if name in BY_TIME else by_student)(name, seed, folder)


def run(folder: Path) -> None:
    runs = [(name, SEEDS[0]) for name in BY_TIME] + [(n, seed) for n in MINUTES for seed in SEEDS]
    for number, (name, seed) in enumerate(runs):
        _measure(name, seed, folder / str(number))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        _measure(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else SEEDS[0], Path(scratch))
