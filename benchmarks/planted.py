"""The search on simulated courses with one planted cause, against random search."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.data import prepared
from benchmarks.harness import report
from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.files.options import ReadOptions
from tutortrace.training.components import assemble
from tutortrace.training.data.batches import ValidationSet
from tutortrace.training.data.split import split_students
from tutortrace.training.enas.cost import estimated_cost
from tutortrace.training.enas.model import fitness
from tutortrace.training.enas.sandwich import train_supernet
from tutortrace.training.enas.search import search_supernet
from tutortrace.training.runtime.stage import Stage

STUDENTS, ANSWERS, ITEMS, SEEDS = 1000, 50, 20, (0, 1, 2, 3, 4)
# The paper's inputs alone, since the live model would find either cause by itself.
SETTINGS = {"preset": "quick", "inputs": "paper", "supernet": {"epochs": 12, "steps": 300}}
SEARCH = {"population": 12, "generations": 10, "seed_design": False, "patience": None}


def _write(path: Path, cause: str) -> None:
    """Whether an explanation was read is pure noise in both courses."""
    random, shape = np.random.default_rng(0), (STUDENTS, ANSWERS)
    lag = np.where(random.random(shape) < 0.5, 5000, 3 * 86_400_000)
    correct = np.zeros(shape, int)
    for turn in range(ANSWERS):
        logit = np.where(lag[:, turn] < 10_000, 1.5, -1.5)
        if cause == "the last three answers":
            logit = 0.9 * (2 * correct[:, max(0, turn - 3) : turn] - 1).sum(axis=1)
        correct[:, turn] = random.random(STUDENTS) < 1 / (1 + np.exp(-logit))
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


def run(folder: Path) -> None:
    for cause, needed in (("the lag", "lag"), ("the last three answers", "answer")):
        _write(path := folder / f"{needed}.csv", cause)
        split = split_students(Log(path, folder / needed, ReadOptions()))
        dataset, settings = prepared(split, folder / needed, **SETTINGS)
        space, networks, costs, setup, _, sample = assemble(dataset, settings)
        trained = train_supernet(space, networks, setup, sample, settings.supernet, Stage())
        supernet = networks.supernet(space, trained.weights)
        tested = prepared(
            replace(split, validation=split.test), folder / f"{needed}-test", **SETTINGS
        )
        test = ValidationSet(tested[0].validation, setup.window, networks.device)
        usual = estimated_cost(space.fixed(), settings.network)
        for strategy in ("evolution", "random"):
            search = settings.search.model_copy(update=SEARCH | {"strategy": strategy})
            results = [
                search_supernet(
                    space, supernet, sample, dataset.validation, costs, search, seed, Stage()
                )
                for seed in SEEDS
            ]
            inputs = [result.winner.inputs for result in results]
            found = sum(any(name.startswith(needed) for name in own) for own in inputs)
            noise = sum("explanation" in own for own in inputs)
            cost = np.mean([estimated_cost(r.winner, settings.network) for r in results]) / usual
            auc = np.mean([fitness(supernet, result.winner, test) for result in results])
            detail = (
                f"of {len(SEEDS)} winners, {found} read it and {noise} the noise; cost {cost:.2f}"
            )
            report(f"only {cause}, {strategy}: test AUC", float(auc), detail)
