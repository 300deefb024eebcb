"""What each part of `standard` adds, on answers held out of a training file (real data).

`python -m benchmarks.ablations [--epochs N] SET...` runs some sets. Each variant differs in one way
from one run of the fixed design with every part on: the direct path, the recency bias, the
perceptron and the temporal calibration.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.data import BY_TIME, SETS, development, trained_alone
from benchmarks.harness import report
from tutortrace.schemas.manifest import Metrics
from tutortrace.training.components import assemble, trained_network
from tutortrace.training.data.dataset import Dataset
from tutortrace.training.data.split import later_period
from tutortrace.training.enas.ensemble import Ensemble
from tutortrace.training.evaluation.scoring import replay, score
from tutortrace.training.final_model import train_perceptron
from tutortrace.training.runtime.stage import Stage
from tutortrace.training.settings import TrainSettings
from tutortrace.training.temporal_calibration import calibrate_temporally, calibration_period

EPOCHS = 14


def _measure(name: str, epochs: int, folder: Path) -> None:
    split = development(name, folder)
    schedule = {"finetune": {"epochs": epochs}, "perceptron": {"epochs": epochs}}
    settings = TrainSettings.resolve({"seed": 1} | schedule, split.training.answers)
    catalogue, window = split.training.log.catalogue({}), settings.network.window
    cutoff = later_period(split, settings.later_share)
    period = calibration_period(split, settings, cutoff)
    until = period[0] if period else cutoff
    dataset = Dataset.prepare(split.training, split.validation, catalogue, folder / "tokens", until)
    parts = assemble(dataset, settings)
    frozen = replay(dataset.live.prior(), split.test, catalogue, frozen=True)

    def trained(**changes: bool) -> Ensemble:
        every_part = {"direct_path": True, "recency_bias": True}
        config = settings.network.model_copy(update=every_part | changes)
        own = parts._replace(networks=replace(parts.networks, config=config))
        design = parts.space.fixed()
        return Ensemble(design, [trained_alone(own, design, settings.finetune)])

    assert settings.perceptron
    perceptron, _ = train_perceptron(parts, settings.perceptron, Stage())
    reference: dict[str, Metrics] = {}

    def show(label: str, model: Ensemble, *, alone: bool = False, timed: bool = True) -> None:
        model = model if alone else model.with_perceptron(perceptron)
        if period and timed:
            model = calibrate_temporally(model, dataset, split, catalogue, window, period)
        network = trained_network(model.export(), model.architecture, window, dataset)
        scored = {"students": score(network, frozen, split.test, catalogue)}
        if cutoff:
            scored["later"] = score(network, dataset.live.replay, split.learners, catalogue, cutoff)
        for basis, answers in scored.items():
            found = answers.metrics()
            base = reference.setdefault(basis, found)
            detail = (
                f"{(found.auc or 0) - (base.auc or 0):+.4f}; log loss {found.log_loss:.4f}, "
                f"ECE {found.ece:.4f}, {parts.costs.latency_ms(model):.2f} ms"
            )
            report(f"{name}, {basis}: {label}", found.auc or 0, detail)

    fixed = trained()
    show("the fixed design", fixed)
    show("no perceptron", fixed, alone=True)
    if period:
        show("no temporal calibration", fixed, timed=False)
    show("no recency bias", trained(recency_bias=False))
    indirect = trained(direct_path=False)
    show("no direct path", indirect)
    show("no direct path and no perceptron", indirect, alone=True)


def run(folder: Path, names: tuple[str, ...] = SETS + BY_TIME, epochs: int = EPOCHS) -> None:
    for name in names:
        _measure(name, epochs, folder / name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="+", metavar="SET")
    parser.add_argument("--epochs", type=int, default=EPOCHS)
    with tempfile.TemporaryDirectory() as scratch:
        run(Path(scratch), **vars(parser.parse_args()))
