"""Test AUC after a few minutes of training: by time, and on held-out students (real data).

`python -m benchmarks.accuracy SET [SEED]` runs one set. The time budget counts the process's
CPU time on one thread, so that other work on the machine does not shorten the training.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import duckdb

from benchmarks.data import SETS, real
from benchmarks.harness import report

BY_TIME = ("by_time/algebra05", "by_time/forget_se", "by_time/ednet")
SEEDS = (1, 2, 3)
ON_CPU_TIME = (
    "import time; import tutortrace.cli.train as a, tutortrace.training.runtime.run as b, "
    "tutortrace.training.runtime.stage as c; from types import SimpleNamespace; "
    "a.time = b.time = c.time = SimpleNamespace(monotonic=time.process_time, time=time.time); "
    "from tutortrace.cli.main import main; main()"
)


def _command(folder: Path, *arguments: object) -> dict[str, Any]:
    environment = os.environ | {"TUTORTRACE_HOME": str(folder), "OMP_NUM_THREADS": "1"}
    environment.pop("TUTORTRACE_DATABASE_URL", None)
    command = [sys.executable, "-c", ON_CPU_TIME, *map(str, arguments), "--json"]
    return json.loads(subprocess.check_output(command, env=environment))


def by_time(name: str, seed: int, folder: Path) -> None:
    """Trains on the past, replays the past and the future, and scores the future."""
    data, model, whole = real(name), folder / "model", folder / "whole.csv"
    past, items = data / "past.csv.gz", ("--items", data / "items.csv")
    _command(folder, "train", past, *items, "--time-budget", "4m", "--seed", seed, "--out", model)
    files = [str(past), str(data / "future.csv.gz")]
    duckdb.read_csv(files, all_varchar=True).write_csv(str(whole))
    ((last,),) = duckdb.read_csv(str(past), all_varchar=True).max("timestamp").fetchall()
    for label, which in (("TutorTrace", model), ("the live model alone", "baseline")):
        found = _command(folder, "evaluate", whole, *items, "--model", which, "--after", last)
        detail = (
            f"ECE {found['ece']:.4f}, log loss {found['log_loss']:.4f}; {found['count']:,} answers"
        )
        report(f"{name}, seed {seed}: {label}", found["auc"], detail)


def by_student(name: str, seed: int, folder: Path) -> None:
    data = real(name)
    files = data / "train.csv.gz", "--items", data / "items.csv", "--test", data / "test.csv.gz"
    options = "--time-budget", "5m", "--seed", seed, "--out", folder / "model"
    for key, found in _command(folder, "train", *files, *options)["metrics"].items():
        if key.startswith("test"):
            report(f"{name}, seed {seed}: {key}", found["auc"], f"ECE {found['ece']:.4f}")


def _measure(name: str, seed: int, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (by_time if name in BY_TIME else by_student)(name, seed, folder)


def run(folder: Path) -> None:
    runs = [(name, SEEDS[0]) for name in BY_TIME] + [(n, seed) for n in SETS for seed in SEEDS]
    for number, (name, seed) in enumerate(runs):
        _measure(name, seed, folder / str(number))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        _measure(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else SEEDS[0], Path(scratch))
