"""Kendall's tau between the supernet's scores and those of architectures trained alone (real data).

`python -m benchmarks.ranking [--preset P] [--inputs paper] [--epochs N] SET...` runs some sets.
Tau between two seeds of training alone is the most that the supernet could reach.
"""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import kendalltau

from benchmarks.data import SETS, development, prepared, trained_alone
from benchmarks.harness import report
from tutortrace.training.components import assemble
from tutortrace.training.enas.model import fitness
from tutortrace.training.enas.networks import Components, Weights
from tutortrace.training.enas.sandwich import train_supernet
from tutortrace.training.final_model import distilling, train_fixed
from tutortrace.training.runtime.stage import Stage

ARCHITECTURES = 16


def _measure(name: str, folder: Path, **chosen: Any) -> None:
    dataset, settings = prepared(development(name, folder), folder, **chosen)
    parts, random = assemble(dataset, settings), np.random.default_rng(0)
    designs = [parts.space.decode(parts.space.sample(random)) for _ in range(ARCHITECTURES)]
    first, second = (
        [
            fitness(trained_alone(parts, d, settings.finetune, run), d, parts.validation)
            for d in designs
        ]
        for run in (1, 2)
    )
    ceiling = kendalltau(first, second).statistic
    detail = f"AUCs from {min(first):.4f} to {max(first):.4f}"
    report(f"{name}: tau between two seeds of training alone", ceiling, detail)
    starts: dict[str, tuple[Components, Weights | None]] = {"new weights": (parts, None)}
    if settings.finetune.fixed_first:
        fixed = train_fixed(parts, None, settings.finetune, Stage())
        starts["the fixed design"] = parts, fixed.weights
        starts["it, and distilled"] = distilling(parts, fixed), fixed.weights
    for origin, (own, start) in starts.items():
        weights = train_supernet(own, settings.supernet, Stage(), start).weights
        supernet = parts.networks.supernet(parts.space, weights)
        for label, answers in (("a sample", parts.sample), ("all", parts.validation)):
            shared = [fitness(supernet, design, answers) for design in designs]
            tau = np.mean([kendalltau(shared, alone).statistic for alone in (first, second)])
            report(
                f"  supernet from {origin}, scored on {label}", tau, least=min(0.5, ceiling / 1.5)
            )


def run(
    folder: Path, names: Sequence[str] = SETS, epochs: int | None = None, **chosen: str
) -> None:
    """`epochs` are those of training alone."""
    for name in names:
        _measure(name, folder / name, finetune={"epochs": epochs} if epochs else {}, **chosen)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(argument_default=argparse.SUPPRESS)
    parser.add_argument("names", nargs="+", metavar="SET")
    parser.add_argument("--preset")
    parser.add_argument("--inputs")
    parser.add_argument("--epochs", type=int)
    with tempfile.TemporaryDirectory() as scratch:
        run(Path(scratch), **vars(parser.parse_args()))
