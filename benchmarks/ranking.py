"""Kendall's tau between the supernet's scores and those of architectures trained alone (real data).

`python -m benchmarks.ranking [--preset P] [--inputs paper] SET...` runs some sets. Tau between two
seeds of training alone is the most that the supernet could reach.
"""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.stats import kendalltau

from benchmarks.data import SETS, development, prepared, trained_alone
from benchmarks.harness import report
from tutortrace.training.components import assemble
from tutortrace.training.enas.model import fitness
from tutortrace.training.enas.sandwich import train_supernet
from tutortrace.training.runtime.stage import Stage

ARCHITECTURES = 16


def _measure(name: str, preset: str, inputs: str, folder: Path) -> None:
    dataset, settings = prepared(development(name, folder), folder, preset=preset, inputs=inputs)
    parts, random = assemble(dataset, settings), np.random.default_rng(0)
    designs = [parts.space.decode(parts.space.sample(random)) for _ in range(ARCHITECTURES)]
    weights = train_supernet(parts, settings.supernet, Stage()).weights
    supernet = parts.networks.supernet(parts.space, weights)
    shared = [fitness(supernet, design, parts.sample) for design in designs]
    first, second = (
        [
            fitness(trained_alone(parts, d, settings.finetune, run), d, parts.validation)
            for d in designs
        ]
        for run in (0, 1)
    )
    ceiling = kendalltau(first, second).statistic
    tau = np.mean([kendalltau(shared, alone).statistic for alone in (first, second)])
    detail = f"AUCs from {min(first):.4f} to {max(first):.4f}"
    report(f"{name}: tau between two seeds of training alone", ceiling, detail)
    report(
        f"{name}: tau between the supernet and training alone", tau, least=min(0.5, ceiling / 1.5)
    )


def run(
    folder: Path, names: Sequence[str] = SETS, preset: str = "standard", inputs: str = "all"
) -> None:
    for name in names:
        _measure(name, preset, inputs, folder / name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(argument_default=argparse.SUPPRESS)
    parser.add_argument("names", nargs="+", metavar="SET")
    parser.add_argument("--preset")
    parser.add_argument("--inputs")
    with tempfile.TemporaryDirectory() as scratch:
        run(Path(scratch), **vars(parser.parse_args()))
