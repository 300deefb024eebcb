"""The paper's comparison and ablations, without the live model, on the test files (real data).

`python -m benchmarks.training.paper [--development] [--epochs N] [--only NAME]... SET...` runs some
sets. Every contestant trains once, for at most as many epochs. `enas-kt` searches as `standard`
does, and inherits the supernet's weights. So only `searched-retrained` had no more training than
the rest.
"""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.harness import report
from benchmarks.training.data import development, prepared, resampled_aucs, with_test_file
from tutortrace.training.evaluation.compare.contest import Contest
from tutortrace.training.evaluation.compare.names import Contestant
from tutortrace.training.runtime.run import Run

SETS, EPOCHS = ("assist17_all", "ednet"), 14
PUBLISHED = "saint+", "saint", "akt", "sakt", "dkt"
ABLATIONS = [name for name in Contestant if name.startswith(("all-", "selected-", "searched-"))]
CONTESTANTS = "enas-kt", *PUBLISHED, *reversed(ABLATIONS)


def _measure(
    name: str, epochs: int, contestants: Sequence[str], folder: Path, *, developing: bool
) -> None:
    split = (development if developing else with_test_file)(name, folder)
    dataset, settings = prepared(
        split,
        folder,
        inputs="paper",
        network={"id_dropout": 0.0},  # DKT, SAKT and AKT hide no ids
        finetune={"epochs": epochs, "runs": 1},
        search={"objective": "auc", "tolerance": 0.0},  # as in the paper
    )
    catalogue = split.test.log.catalogue(split.training.log.catalogue({}))
    contest = Contest(dataset, settings, split, catalogue, Run(), folder, name, None, None)
    results: list[tuple[float, np.ndarray]] = []
    for contestant in map(Contestant, contestants):
        scored, cost = contest.score(contestant), contest.cost(contestant)
        auc, draws = scored.metrics().auc or 0, resampled_aucs(scored)
        results.append((auc, draws))
        lead, error = results[0][0] - auc, np.nanstd(results[0][1] - draws)
        detail = f"standard error {np.nanstd(draws):.4f}; "
        if cost.parameters and cost.training_seconds:
            detail += f"{cost.parameters:,} parameters; {cost.training_seconds:.0f} s of CPU; "
        if contestant is Contestant.ENAS_KT:
            detail += contest.search_result.winner.summary
        else:
            detail += f"{contestants[0]} leads by {lead:+.4f}, standard error {error:.4f}"
        report(f"{name}: {contestant}", auc, detail)
        if contestant in PUBLISHED and contestants[0] == Contestant.ENAS_KT:
            report("  the lead of enas-kt", lead, least=0.005)


def run(
    folder: Path,
    names: Sequence[str] = SETS,
    epochs: int = EPOCHS,
    only: Sequence[str] = CONTESTANTS,
    *,
    developing: bool = False,
) -> None:
    for name in names:
        _measure(name, epochs, only, folder / name, developing=developing)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(argument_default=argparse.SUPPRESS)
    parser.add_argument("names", nargs="+", metavar="SET")
    parser.add_argument("--development", dest="developing", action="store_true")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--only", action="append", choices=list(Contestant))
    with tempfile.TemporaryDirectory() as scratch:
        run(Path(scratch), **vars(parser.parse_args()))
