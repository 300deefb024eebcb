"""The search on assist09 with `standard`, judged on students held out of the training file."""

from pathlib import Path
from time import process_time

import numpy as np
from scipy.stats import spearmanr

from benchmarks.data import development, prepared
from benchmarks.harness import report
from tutortrace.schemas.architecture import Architecture
from tutortrace.training.components import assemble
from tutortrace.training.enas.ensemble import build_ensemble
from tutortrace.training.enas.finetune import fine_tune
from tutortrace.training.enas.model import fitness
from tutortrace.training.enas.sandwich import train_supernet
from tutortrace.training.enas.search import search_supernet
from tutortrace.training.evaluation.scoring import evaluate, trained_network
from tutortrace.training.runtime.stage import Stage

SEEDS, RANKED = (0, 1, 2), 10


def run(folder: Path) -> None:
    split = development("assist09", folder)
    dataset, settings = prepared(split, folder, finetune={"runs": 1})
    space, networks, costs, setup, validation, sample = assemble(dataset, settings)
    catalogue, window = split.test.log.catalogue({}), settings.network.window
    supernet = train_supernet(space, networks, setup, sample, settings.supernet, Stage())
    network = networks.supernet(space, supernet.weights)

    def tuned(design: Architecture) -> float:
        runs = fine_tune(design, supernet, networks, setup, validation, settings.finetune, Stage())
        ensemble = build_ensemble(design, runs, networks, validation, costs, most=1, calibrate=True)
        exported = trained_network(ensemble.export(), design, window, dataset.stats, 1)
        return evaluate(exported, split.test, catalogue).metrics().auc or 0

    seconds, aucs = np.zeros((2, 2, len(SEEDS)))
    for side, on in enumerate((sample, validation)):
        for seed in SEEDS:
            began = process_time()
            found = search_supernet(
                space, network, on, dataset.validation, costs, settings.search, seed, Stage()
            )
            seconds[side, seed], aucs[side, seed] = process_time() - began, tuned(found.winner)
    sampled, whole = seconds.mean(axis=1)
    detail = f"{whole:.0f} and {sampled:.0f} processor seconds"
    report("search: on all validation answers / on a sample", whole / sampled, detail, least=3)
    for name, own in zip(("a sample", "all"), aucs, strict=True):
        report(f"  held-out AUC of the winner on {name}", own.mean(), f"by seed: {own.round(4)}")

    random = np.random.default_rng(0)
    drawn = [space.decode(space.sample(random)) for _ in range(RANKED)]
    inherited, final = [fitness(network, a, validation) for a in drawn], list(map(tuned, drawn))
    detail = f"{RANKED} random architectures, tuned to {min(final):.4f} to {max(final):.4f}"
    report("rank correlation: supernet and tuned", spearmanr(inherited, final).statistic, detail)
