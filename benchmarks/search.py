"""The search on assist09 with `standard`, judged on students held out of the training file."""

from dataclasses import replace
from pathlib import Path
from time import process_time

import numpy as np
from scipy.stats import spearmanr

from benchmarks.data import development, prepared
from benchmarks.harness import report
from tutortrace.schemas.architecture import Architecture
from tutortrace.serving.metrics import measure
from tutortrace.training.enas import Enas
from tutortrace.training.ensemble import Ensemble
from tutortrace.training.evaluation import evaluate
from tutortrace.training.network.supernet import Network
from tutortrace.training.stage import Stage

SEEDS, RANKED = (0, 1, 2), 10


def run(folder: Path) -> None:
    split = development("assist09", folder)
    enas, catalogue = prepared(split, folder, finetune={"runs": 1}), split.test.log.catalogue({})
    supernet = enas.train_supernet(Stage())
    network = enas.network(enas.space, enas.supernet_shape, 0)
    network.inherit(supernet.weights)

    def tuned(architecture: Architecture) -> float:
        runs = enas.fine_tune(architecture, supernet, Stage())
        tracer = enas.tracer(Ensemble.choose(enas, architecture, runs).export(), architecture)
        return evaluate(tracer, split.test, catalogue).metrics().auc or 0

    seconds, aucs = np.zeros((2, 2, len(SEEDS)))
    for side, sample in enumerate((enas.settings.search.sample, None)):
        for seed in SEEDS:
            search = enas.settings.search.model_copy(update={"sample": sample})
            settings = enas.settings.model_copy(update={"search": search, "seed": seed})
            began = process_time()
            winner = replace(enas, settings=settings).search(supernet, Stage()).winner
            seconds[side, seed], aucs[side, seed] = process_time() - began, tuned(winner)
    sampled, whole = seconds.mean(axis=1)
    detail = f"{whole:.0f} and {sampled:.0f} processor seconds"
    report("search: on all validation answers / on a sample", whole / sampled, detail, least=3)
    for name, own in zip(("a sample", "all"), aucs, strict=True):
        report(f"  held-out AUC of the winner on {name}", own.mean(), f"by seed: {own.round(4)}")

    random = np.random.default_rng(0)
    drawn = [enas.space.decode(enas.space.sample(random)) for _ in range(RANKED)]
    inherited, final = [_inherited(enas, network, a) for a in drawn], list(map(tuned, drawn))
    detail = f"{RANKED} random architectures, tuned to {min(final):.4f} to {max(final):.4f}"
    report("rank correlation: supernet and tuned", spearmanr(inherited, final).statistic, detail)


def _inherited(enas: Enas, supernet: Network, architecture: Architecture) -> float:
    validation = enas.validation
    return measure(validation.correct, validation.probabilities(supernet, architecture)).auc or 0
