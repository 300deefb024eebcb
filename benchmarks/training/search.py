"""What the search finds, and its winner against each seed when all are trained alike (real data).

`python -m benchmarks.training.search [--development] [--seed N] [--minutes M] [--epochs N] SET...`
runs some sets, by default with the CPU time that `accuracy` gives them. With `--epochs`, the winner
and the seeds are then trained from new weights for that long.
"""

import argparse
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.harness import report
from benchmarks.training.accuracy import MINUTES, training_on_cpu_time
from benchmarks.training.data import development, resampled_aucs, with_test_file
from tutortrace.schemas.architecture import Architecture
from tutortrace.serving.service.evaluation.scoring import Scored, replay, score
from tutortrace.training import pipeline
from tutortrace.training.components import assemble, trained_network
from tutortrace.training.enas.ensemble import Ensemble
from tutortrace.training.enas.finetune import fine_tune
from tutortrace.training.packaging import package
from tutortrace.training.plan import Plan
from tutortrace.training.runtime.run import Run
from tutortrace.training.runtime.stage import Stage
from tutortrace.training.settings import TrainSettings

TIMINGS = 30


def _measure(
    name: str, seed: int, minutes: float, epochs: int, folder: Path, *, developing: bool
) -> None:
    run = Run(began=time.process_time())
    split = (development if developing else with_test_file)(name, folder)
    chosen = {"seed": seed, "time_budget": 60 * minutes}
    settings = TrainSettings.resolve(chosen, split.training.answers)
    with training_on_cpu_time(), mock.patch.object(pipeline, "package", wraps=package) as packaged:
        trained = pipeline.train(Plan.of(split, settings), settings, folder / "prepared", run)
        seconds = run.elapsed
    assert trained
    enas, _, dataset, _, _, _, catalogue, _ = packaged.call_args.args
    for key, metrics in trained.bundle.manifest.metrics.items():
        report(f"{name}: {key}", metrics.auc or 0, f"ECE {metrics.ece:.4f}")
    winner = enas.search.winner
    detail = f"{len(enas.model.members)} of {winner.summary}; {enas.search.summary}"
    report(f"{name}: seconds", seconds, detail)

    components = assemble(dataset, settings)
    fixed = components.space.fixed()
    models = enas.model, Ensemble(fixed, [components.networks.standalone(fixed)])
    times = np.min([[*map(components.latency_ms, models)] for _ in range(TIMINGS)], axis=0)
    detail = "{:.2f} and {:.2f} ms".format(*times)
    report(f"{name}: the graph's time / the fixed design's", times[0] / times[1], detail)
    if not epochs:
        return

    live = replay(dataset.live.prior(), split.test, catalogue, frozen=True)
    alike = settings.finetune.model_copy(update={"epochs": epochs, "runs": 1})

    def trained_alone(architecture: Architecture) -> Scored:
        graph = fine_tune(components, architecture, None, alike, Stage())[0].export()
        network = trained_network(graph, architecture, settings.network.window, dataset)
        return score(network, live, split.test, catalogue)

    best = trained_alone(winner)
    report(f"{name}: the winner, from new weights", auc := best.metrics().auc or 0)
    for rival in (design for design in enas.search.seeds if design != winner):
        scored = trained_alone(rival)
        error = np.nanstd(resampled_aucs(best) - resampled_aucs(scored))
        lead, detail = auc - (scored.metrics().auc or 0), f"standard error {error:.4f}"
        report(f"  its lead over {rival.summary}", lead, detail, least=0)


def run(
    folder: Path,
    names: Iterable[str] = MINUTES,
    seed: int = 1,
    minutes: float | None = None,
    epochs: int = 0,
    *,
    developing: bool = False,
) -> None:
    for name in names:
        _measure(name, seed, minutes or MINUTES[name], epochs, folder / name, developing=developing)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(argument_default=argparse.SUPPRESS)
    parser.add_argument("names", nargs="+", metavar="SET")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--development", dest="developing", action="store_true")
    with tempfile.TemporaryDirectory() as scratch:
        run(Path(scratch), **vars(parser.parse_args()))
