"""`standard` with the search against the fixed design, in equal CPU time (real data).

`python -m benchmarks.search SET [SEED]` runs one set. It scores students held out of the training
file.
"""

import sys
import tempfile
import time
from pathlib import Path

from benchmarks.accuracy import MINUTES, training_on_cpu_time
from benchmarks.data import development, prepared
from benchmarks.harness import report
from tutortrace.training.components import assemble, trained_network
from tutortrace.training.enas.ensemble import Ensemble
from tutortrace.training.evaluation.scoring import evaluate
from tutortrace.training.pipeline import run_enas
from tutortrace.training.runtime.run import Run

SEEDS = (1, 2)
TIMINGS = 20


def _measure(name: str, seed: int, folder: Path) -> None:
    split, budget = development(name, folder), 60 * MINUTES[name]
    dataset, settings = prepared(split, folder, seed=seed, time_budget=budget)
    parts, catalogue = assemble(dataset, settings), split.test.log.catalogue({})
    models = []
    for given in (None, parts.space.fixed()):
        with training_on_cpu_time():
            chosen = settings.model_copy(update={"architecture": given})
            result = run_enas(dataset, chosen, Run(began=time.process_time(), budget=budget))
        assert result
        models.append(result.ensemble)

    def auc(model: Ensemble) -> float:
        window = settings.network.window
        network = trained_network(model.export(), model.architecture, window, dataset)
        scored = evaluate(network, dataset.live.prior(), split.test, catalogue, frozen=True)
        return scored.metrics().auc or 0

    own, rival = map(auc, models)
    label, detail = f"{name}, seed {seed}:", f"{own:.4f} and {rival:.4f}"
    report(f"{label} AUC less the fixed design's", own - rival, detail, least=-0.0005)
    rounds = [[*map(parts.costs.latency_ms, models)] for _ in range(TIMINGS)]
    own, rival = map(min, zip(*rounds, strict=True))
    seeded = {parts.space.fixed(): "the fixed", parts.space.light(): "the light"}
    shipped = models[0].architecture.model_copy(update={"also_reads": ()})
    detail = f"{own:.2f} and {rival:.2f} ms; it ships {seeded.get(shipped, 'a found')} design"
    report(f"{label} time / the fixed design's", own / rival, detail, most=0.5)


def run(folder: Path) -> None:
    for seed in SEEDS:
        for name in MINUTES:
            _measure(name, seed, folder / f"{name}-{seed}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        _measure(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else SEEDS[0], Path(scratch))
