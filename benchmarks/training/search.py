"""`standard` with the search against `standard` without it, on the test files (real data).

`python -m benchmarks.search [--development] [--seed N] [--minutes M] SET...` runs some sets, by
default with the CPU time that `accuracy` gives them. One run yields both models, since a run
without the search ends with the fixed design that a run with it trains first.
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
from benchmarks.training.data import described, development, resampled_aucs, with_test_file
from tutortrace.training import pipeline
from tutortrace.training.components import assemble, trained_network
from tutortrace.training.enas.ensemble import Ensemble
from tutortrace.training.evaluation.scoring import Scored, replay, score
from tutortrace.training.packaging import package
from tutortrace.training.runtime.run import Run
from tutortrace.training.settings import TrainSettings
from tutortrace.training.temporal_calibration import calibrate_temporally, calibration_period

TIMINGS = 30


def _measure(name: str, seed: int, minutes: float, folder: Path, *, developing: bool) -> None:
    run = Run(began=time.process_time())
    split = (development if developing else with_test_file)(name, folder)
    chosen = {"seed": seed, "time_budget": 60 * minutes}
    settings = TrainSettings.resolve(chosen, split.training.answers)
    with training_on_cpu_time(), mock.patch.object(pipeline, "package", wraps=package) as packaged:
        bundle = pipeline.train(split, settings, folder / "prepared", run)
        seconds = run.elapsed
    assert bundle
    _, enas, _, _, dataset, _, catalogue, test_catalogue, cutoff = packaged.call_args.args
    test = bundle.manifest.metrics["test"]
    detail = (
        f"ECE {test.ece:.4f}; {seconds:.0f} s; it ships {described(bundle.manifest.architecture)}"
    )
    report(f"{name}: AUC with the search", test.auc or 0, detail)
    if not enas.tuned:
        reason = enas.no_search.name if enas.no_search else "the search kept it"
        report(f"{name}: AUC less the fixed design's", 0, f"it is the fixed design: {reason}")
        return

    parts, window = assemble(dataset, settings), settings.network.window
    period = calibration_period(split, settings, cutoff)
    live = replay(dataset.live.prior(), split.test, test_catalogue, frozen=True)

    def scored(model: Ensemble) -> Scored:
        if period:
            model = calibrate_temporally(model, dataset, split, catalogue, window, period)
        network = trained_network(model.export(), model.architecture, window, dataset)
        return score(network, live, split.test, test_catalogue)

    winner, fixed = enas.tuned.ensemble, enas.fixed.ensemble
    own, rival = scored(winner), scored(fixed)
    lead = (own.metrics().auc or 0) - (rival.metrics().auc or 0)
    error = np.nanstd(resampled_aucs(own) - resampled_aucs(rival))
    verdict = "not served" if enas.keeps_fixed else "served"
    detail = (
        f"standard error {error:.4f}; {verdict}, as its validation loss less the fixed design's is "
        f"{enas.tuned.loss - enas.fixed.loss:+.4f}; {described(winner.architecture)}"
    )
    report(f"{name}: the winner's AUC less the fixed design's", lead, detail, least=-0.0005)
    found = enas.search.unpruned
    unpruned = Ensemble(found, [parts.networks.standalone(found)])
    models = winner, fixed, unpruned.with_perceptron(winner.perceptron)
    times = np.min([[*map(parts.costs.latency_ms, models)] for _ in range(TIMINGS)], axis=0)
    detail = "{:.2f} and {:.2f} ms; {:.2f} before pruning".format(*times)
    report(f"{name}: the winner's time / the fixed design's", times[0] / times[1], detail, most=0.5)


def run(
    folder: Path,
    names: Iterable[str] = MINUTES,
    seed: int = 1,
    minutes: float | None = None,
    *,
    developing: bool = False,
) -> None:
    for name in names:
        _measure(name, seed, minutes or MINUTES[name], folder / name, developing=developing)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(argument_default=argparse.SUPPRESS)
    parser.add_argument("names", nargs="+", metavar="SET")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--development", dest="developing", action="store_true")
    with tempfile.TemporaryDirectory() as scratch:
        run(Path(scratch), **vars(parser.parse_args()))
