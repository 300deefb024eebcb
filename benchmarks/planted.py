"""The search on simulated courses with a planted cause, against random search and no search.

`python -m benchmarks.planted CAUSE...` runs some causes.
"""

import sys
import tempfile
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy.special import expit

from benchmarks.data import described, prepared
from benchmarks.harness import report
from tutortrace.schemas.inputs import Input
from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.files.options import ReadOptions
from tutortrace.training.components import assemble
from tutortrace.training.data.split import split_students
from tutortrace.training.enas.model import fitness
from tutortrace.training.enas.sandwich import train_supernet
from tutortrace.training.enas.search import Search, search_supernet
from tutortrace.training.final_model import train_candidate
from tutortrace.training.runtime.stage import Stage

STUDENTS, ANSWERS, ITEMS, SEEDS = 1000, 50, 20, 10
# The weight of each earlier answer in the logit, the latest first.
CAUSES = {
    "lag": [],
    "last-three": [0.9] * 3,
    "last-nine": [0.5, -0.5, -0.5, 0.5, 0.5, -0.5, 0.5, -0.5, -0.5],
    "last-six": [-0.6, 0.6, 0.6, -0.6, -0.6, 0.6],
    "thirty-back": [0.0] * 29 + [1.5],
}
BUDGET = {"population": 12, "generations": 7}
# The paper's inputs alone, since the live model would find some causes by itself.
SETTINGS = {
    "preset": "quick",
    "inputs": "paper",
    "network": {"window": 2 * ANSWERS},
    "supernet": {"epochs": 12, "steps": 300},
    "search": BUDGET | {"sample": 2000},
}


def _write(path: Path, cause: str) -> None:
    """Whatever is not the cause is pure noise: items, explanations, and lags or earlier answers."""
    random, shape = np.random.default_rng(0), (STUDENTS, ANSWERS)
    lag = np.where(random.random(shape) < 0.5, 5000, 3 * 86_400_000)
    correct, weights = np.zeros(shape, int), CAUSES[cause]
    for turn in range(ANSWERS):
        earlier = 2 * correct[:, :turn][:, ::-1][:, : len(weights)] - 1
        logit = earlier @ weights[:turn] if weights else np.where(lag[:, turn] < 10_000, 1.5, -1.5)
        correct[:, turn] = random.random(STUDENTS) < expit(logit)
    columns = {
        "student_id": np.indices(shape)[0],
        "item_id": random.integers(ITEMS, size=shape),
        "correct": correct,
        "timestamp": 1_600_000_000_000 + np.cumsum(lag + 1000, axis=1),
        "elapsed_ms": np.full(shape, 1000),
        "saw_explanation": random.integers(2, size=shape),
    }
    table = np.column_stack([column.ravel() for column in columns.values()])
    np.savetxt(path, table, "%d", ",", header=",".join(columns), comments="")


def _measure(cause: str, folder: Path) -> None:
    _write(path := folder / f"{cause}.csv", cause)
    split = split_students(Log(path, folder / cause, ReadOptions()))
    dataset, settings = prepared(split, folder / cause, **SETTINGS)
    parts = assemble(dataset, settings)
    trained = train_supernet(parts, settings.supernet, Stage())
    supernet = parts.networks.supernet(parts.space, trained.weights)
    score = cache(partial(fitness, supernet, validation=parts.sample))

    def searched(seed: int, **changes: object) -> list[float]:
        options = settings.search.model_copy(update={"patience": None} | changes)
        search = Search(space=parts.space, score=score, settings=options, seed=seed)
        return [found for _, found in search.run(Stage())]

    best = np.zeros((SEEDS, 2))
    for seed in range(SEEDS):
        evolved = searched(seed)
        best[seed] = max(evolved), max(searched(seed, strategy="random", evaluations=len(evolved)))
    detail = "of {}; mean best fitness {:.4f} and {:.4f}".format(SEEDS, *best.mean(axis=0))
    wins = (best[:, 0] > best[:, 1]).sum()
    report(f"{cause}: seeds where evolution beats random search", wins, detail, least=8)

    winner = search_supernet(parts, trained.weights, settings.search, Stage()).winner
    tested, _ = prepared(
        replace(split, validation=split.test), folder / f"{cause}-test", **SETTINGS
    )
    test = assemble(tested, settings).validation
    for origin, start in (("new weights", None), ("the supernet's", trained)):
        models = (
            train_candidate(parts, design, start, None, settings.finetune, Stage()).ensemble
            for design in (winner, parts.space.fixed())
        )
        own, fixed = (fitness(m.members[0], m.architecture, test) for m in models)
        detail = f"{own:.4f} and {fixed:.4f}; {described(winner)}"
        label = f"{cause}, from {origin}: the winner's test AUC less the fixed design's"
        report(label, own - fixed, detail, least=0.01)
    needed = Input.ANSWER if CAUSES[cause] else Input.LAG
    noise = [name for name in winner.inputs if not name.startswith(needed)]
    report(f"{cause}: inputs that it keeps and does not need", len(noise), ", ".join(noise), most=0)


def run(folder: Path) -> None:
    for cause in CAUSES:
        _measure(cause, folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or CAUSES:
            _measure(name, Path(scratch))
