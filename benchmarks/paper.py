"""The paper's comparison and ablations, without the live model, on the test files (real data).

`python -m benchmarks.paper [--epochs N] SET...` runs some sets. Every contestant trains once, for
at most as many epochs. The supernet's training and the search come on top of that.
"""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.data import prepared, real
from benchmarks.harness import report
from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.inference.metrics import MetricsCalculator
from tutortrace.training.data.split import split_students
from tutortrace.training.evaluation.compare.contest import Contest
from tutortrace.training.evaluation.compare.names import Contestant
from tutortrace.training.evaluation.scoring import Scored
from tutortrace.training.runtime.run import Run

SETS, EPOCHS, RESAMPLES = ("assist17_all", "ednet"), 14, 200
PUBLISHED = "saint+", "saint", "akt", "sakt", "dkt"
ABLATIONS = [name for name in Contestant if name.startswith(("all-", "selected-", "searched-"))]


def _resampled_aucs(scored: Scored) -> np.ndarray:
    """Every contestant gets the same draws of students."""
    student = np.unique(scored.student, return_inverse=True)[1]
    count, calculator = student.max() + 1, MetricsCalculator(scored.correct, scored.probability)
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    return np.array([calculator.measure(weights[student]).auc for weights in draws], float)


def _measure(name: str, epochs: int, folder: Path) -> None:
    data = real(name)
    training, test = (
        Log(data / f"{part}.csv.gz", folder / part, ReadOptions(), data / "items.csv")
        for part in ("train", "test")
    )
    split = split_students(training, test)
    dataset, settings = prepared(
        split,
        folder,
        inputs="paper",
        network={"direct_path": False},
        finetune={"epochs": epochs, "runs": 1, "distil_epochs": 0},
        supernet={"epochs": epochs},
        perceptron=None,
    )
    catalogue = test.catalogue(training.catalogue({}))
    contest = Contest(dataset, settings, split, catalogue, Run(), folder, name, None, None)
    ours = contest.score(Contestant.ENAS_KT)
    auc, draws = ours.metrics().auc or 0, _resampled_aucs(ours)
    report(f"{name}: enas-kt", auc, f"standard error {np.nanstd(draws):.4f}")
    for contestant in map(Contestant, (*PUBLISHED, *ABLATIONS)):
        scored = contest.score(contestant)
        own, error = scored.metrics().auc or 0, np.nanstd(draws - _resampled_aucs(scored))
        least = 0.005 if contestant in PUBLISHED else None
        detail = f"standard error {error:.4f}; its AUC is {own:.4f}"
        report(f"{name}: lead over {contestant}", auc - own, detail, least=least)


def run(folder: Path, names: Sequence[str] = SETS, epochs: int = EPOCHS) -> None:
    for name in names:
        _measure(name, epochs, folder / name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="+", metavar="SET")
    parser.add_argument("--epochs", type=int, default=EPOCHS)
    with tempfile.TemporaryDirectory() as scratch:
        run(Path(scratch), **vars(parser.parse_args()))
