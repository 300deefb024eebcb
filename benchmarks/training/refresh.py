"""A chain of refreshes against full runs, at five points of a timed log (real data).

A model is trained in full on the first 40% of the log, and refreshed at each further tenth. Each
refresh is set beside a full run on the same answers, and both are scored on the tenth that follows.
`python -m benchmarks.training.refresh SET [FOLDER]` runs one set, and reuses the runs in FOLDER.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import duckdb
import numpy as np

from benchmarks.harness import report
from benchmarks.training.data import real
from tutortrace.serving.files.logs.cohort import Cohort
from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.files.logs.snapshot import Snapshot, save_copy
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.model.inference.bundle import Bundle
from tutortrace.serving.model.inference.comparison import PairedTest
from tutortrace.serving.model.inference.network import OnnxNetwork
from tutortrace.serving.service.evaluation.scoring import Scored, evaluate

SETS = "by_time/algebra05", "by_time/ednet"
POINTS = 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0  # shares of the log


def _trained(out: Path, *arguments: object) -> float:
    """Runs `train` on one thread, and returns its seconds of CPU."""
    if not (record := out.with_suffix(".json")).exists():
        settings = {"TUTORTRACE_HOME": str(out.with_suffix(".home")), "OMP_NUM_THREADS": "1"}
        environment = os.environ | settings
        environment.pop("TUTORTRACE_DATABASE_URL", None)
        command = [sys.executable, "-m", "tutortrace", "train", "--out", out, *arguments]
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run([*map(str, command)], env=environment, check=True, stdout=subprocess.DEVNULL)
        record.write_text(
            json.dumps(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
        )
    return float(record.read_text())


def _scored(model: Path, log: Snapshot, after: int) -> Scored:
    bundle, everyone = Bundle.read(model), Cohort.everyone(log)
    network = OnnxNetwork.of(bundle)
    return evaluate(network, bundle.live_prior, everyone, log.catalogue({}), after=after)


def measure(name: str, folder: Path, scratch: Path, points: tuple[float, ...] = POINTS) -> None:
    data, whole = real(name), scratch / "whole.csv"
    halves = [str(data / "past.csv.gz"), str(data / "future.csv.gz")]
    duckdb.read_csv(halves, all_varchar=True).write_csv(str(whole))
    log = Log(whole, scratch / "log", ReadOptions(), data / "items.csv")
    save_copy(log, scratch / "copy")
    moments = np.quantile(Cohort.everyone(log).timestamps(), points).astype(int).tolist()
    files = whole, "--items", data / "items.csv"

    parent, seconds, differences = folder / f"full-{moments[0]}", [], []
    _trained(parent, *files, "--as-of", moments[0])
    for point, (now, end) in zip(points[1:], pairwise(moments[1:]), strict=False):
        full, refreshed = folder / f"full-{now}", folder / f"refreshed-{now}"
        full_seconds = _trained(full, *files, "--as-of", now)
        seconds.append(
            (_trained(refreshed, *files, "--as-of", now, "--from", parent), full_seconds)
        )
        later = Snapshot.of_copy(scratch / "copy", scratch / str(now), as_of=end)
        ours, theirs = (_scored(model, later, now) for model in (refreshed, full))
        test = PairedTest(ours.correct, ours.probability, theirs.probability, ours.credit)
        auc, loss = test.differences()
        differences.append((auc.value, loss.value))
        detail = f"({auc.low:+.4f} to {auc.high:+.4f}), of {theirs.metrics().auc:.4f}; "
        detail += f"log loss {loss.value:+.4f}; {seconds[-1][0]:.0f} s against {full_seconds:.0f}"
        report(f"{name} at {point:.0%}: AUC over a full run's", auc.value, detail)
        parent = refreshed
    auc_lead, extra_loss = np.mean(differences, axis=0)
    report(f"{name}: the mean of those", auc_lead, f"log loss {extra_loss:+.4f}", least=0)
    shares = np.divide(*np.transpose(seconds))
    report(
        f"{name}: CPU over a full run's", shares.mean(), f"at most {shares.max():.2f}", most=1 / 3
    )


def run(folder: Path) -> None:
    for number, name in enumerate(SETS):
        (folder / str(number)).mkdir()
        measure(name, folder / str(number), folder / str(number))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        measure(sys.argv[1], Path((sys.argv[2:] or [scratch])[0]), Path(scratch))
