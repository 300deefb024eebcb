"""The searched model against the fixed design, on students held out of a training file (real data).

`python -m benchmarks.search SET [SEED]` runs one set.
"""

import sys
import tempfile
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from benchmarks.data import SETS, development, prepared
from benchmarks.harness import report
from tutortrace.training.components import assemble, trained_network
from tutortrace.training.enas.ensemble import Ensemble
from tutortrace.training.enas.finetune import Finalists
from tutortrace.training.evaluation.scoring import evaluate
from tutortrace.training.final_model import build_final_model
from tutortrace.training.pipeline import run_enas
from tutortrace.training.runtime.run import Run
from tutortrace.training.runtime.stage import Stage

SEEDS = (1, 2)
ONE_RUN_EACH = {"runs": 2, "members": 1, "distil_epochs": 0}
TIMINGS = 20


def _measure(name: str, seed: int, folder: Path) -> None:
    """The second fine-tuning run is always the fixed design's, so it serves for both sides."""
    split = development(name, folder)
    dataset, settings = prepared(split, folder, seed=seed, finetune=ONE_RUN_EACH)
    parts, catalogue = assemble(dataset, settings), split.test.log.catalogue({})
    result, design = run_enas(dataset, settings, Run()), parts.space.fixed()
    assert result
    searched = fixed = result.ensemble
    if searched.architecture.model_copy(update={"also_reads": ()}) != design:
        fixed = build_final_model(
            Finalists(design),
            result.runs[1:],
            result.perceptron,
            parts,
            settings,
            partial(nullcontext, Stage()),
        ).ensemble

    def auc(model: Ensemble) -> float:
        window = settings.network.window
        network = trained_network(model.export(), model.architecture, window, dataset)
        scored = evaluate(network, dataset.live.prior(), split.test, catalogue, frozen=True)
        return scored.metrics().auc or 0

    own, rival = auc(searched), auc(fixed)
    label, detail = f"{name}, seed {seed}:", f"{own:.4f} and {rival:.4f}"
    report(f"{label} AUC less the fixed design's", own - rival, detail, least=-0.001)
    rounds = [[*map(parts.costs.latency_ms, (searched, fixed))] for _ in range(TIMINGS)]
    own, rival = map(min, zip(*rounds, strict=True))
    detail = f"{own:.2f} and {rival:.2f} ms" + (
        "; it kept that design" if searched is fixed else ""
    )
    report(f"{label} time / the fixed design's", own / rival, detail, most=0.5)


def run(folder: Path) -> None:
    for seed in SEEDS:
        for name in SETS:
            _measure(name, seed, folder / f"{name}-{seed}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        _measure(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else SEEDS[0], Path(scratch))
