"""The searched model against the fixed design, on students held out of a training file (real data).

`python -m benchmarks.search SET [SEED]` runs one set.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.data import SETS, development, prepared
from benchmarks.harness import report
from tutortrace.training.components import assemble, trained_network
from tutortrace.training.evaluation.scoring import evaluate
from tutortrace.training.pipeline import run_enas
from tutortrace.training.runtime.run import Run

SEEDS = (1, 2, 3)


def _measure(name: str, seed: int, folder: Path) -> None:
    """Both get two fine-tuning runs, which are distilled into one network."""
    split = development(name, folder)
    dataset, settings = prepared(split, folder, seed=seed, finetune={"runs": 2})
    parts, catalogue = assemble(dataset, settings), split.test.log.catalogue({})
    fixed = settings.model_copy(update={"architecture": parts.space.fixed()})
    for label, chosen in (("searched", settings), ("fixed", fixed)):
        result = run_enas(dataset, chosen, Run())
        assert result
        model = result.ensemble
        network = trained_network(
            model.export(), model.architecture, chosen.network.window, dataset
        )
        scored = evaluate(network, dataset.live.prior(), split.test, catalogue, frozen=True)
        latency = parts.costs.latency_ms(model)
        report(f"{name}, seed {seed}, {label}", scored.metrics().auc or 0, f"{latency:.2f} ms")


def run(folder: Path) -> None:
    for name in SETS:
        for seed in SEEDS:
            _measure(name, seed, folder / f"{name}-{seed}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        _measure(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else SEEDS[0], Path(scratch))
