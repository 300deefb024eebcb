"""Which fine-tuning runs make the model, and how its logits are calibrated."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from tutortrace.schemas.architecture import Architecture
from tutortrace.training.data.batches import ValidationSet
from tutortrace.training.enas.export import export
from tutortrace.training.enas.model import Network, count_parameters
from tutortrace.training.enas.networks import CostModel, NetworkFactory
from tutortrace.training.runtime.trainer import FitResult

CALIBRATION_PRIOR = 20.0  # students' worth of pull toward leaving the logits as they are


@dataclass(frozen=True)
class Ensemble:
    architecture: Architecture
    members: list[Network]
    scale: float = 1.0
    shift: float = 0.0

    @property
    def parameters(self) -> int:
        return sum(map(count_parameters, self.members))

    def export(self) -> bytes:
        return export(self.members, self.architecture, self.scale, self.shift)


def build_ensemble(
    architecture: Architecture,
    runs: Sequence[FitResult],
    networks: NetworkFactory,
    validation: ValidationSet,
    costs: CostModel,
    *,
    most: int,
    calibrate: bool,
) -> Ensemble:
    best_first = sorted((run for run in runs if run.weights), key=lambda run: run.loss)
    candidates = [networks.standalone(architecture, run.weights) for run in best_first]
    chosen, mean = choose_members(
        (validation.logits(network, architecture).numpy() for network in candidates),
        validation.correct,
        lambda members: members <= most and costs.within_limits(architecture, members),
    )
    members = [candidates[number] for number in chosen]
    if not calibrate:
        return Ensemble(architecture, members)
    live = validation.live_logits() if architecture.corrects_live else 0.0
    line = calibration(validation.correct, mean - live, validation.students, live)
    return Ensemble(architecture, members, *line)


def choose_members(
    logits: Iterable[np.ndarray], correct: np.ndarray, affordable: Callable[[int], bool]
) -> tuple[list[int], np.ndarray]:
    """Takes each candidate in turn if it lowers the loss of the mean logit.

    Returns the numbers of those taken, and their mean. The first is always taken.
    """
    chosen: list[int] = []
    mean, best = np.zeros(len(correct)), np.inf
    for number, own in enumerate(logits):
        joined = mean + (own - mean) / (len(chosen) + 1)
        if (loss := _log_loss(correct, joined)) < best:
            chosen.append(number)
            mean, best = joined, loss
            if not affordable(len(chosen) + 1):
                break
    return chosen, mean


def calibration(
    correct: np.ndarray, logits: np.ndarray, students: np.ndarray, offset: np.ndarray | float = 0.0
) -> tuple[float, float]:
    """Platt's scale and shift, trusted as far as the number of students behind them warrants.

    A few long histories are many answers but little evidence, since a student's errors agree.
    """
    fit = minimize(
        lambda line: _log_loss(correct, offset + line[0] * logits + line[1]),
        [1.0, 0.0],
        bounds=[(0.05, 3.0), (-3.0, 3.0)],
    )
    counts = np.unique(students, return_counts=True)[1].astype(np.float64)
    effective = counts.sum() ** 2 / (counts**2).sum()
    trust = effective / (effective + CALIBRATION_PRIOR)
    return float(1 + trust * (fit.x[0] - 1)), float(trust * fit.x[1])


def _log_loss(correct: np.ndarray, logits: np.ndarray) -> float:
    return float((np.logaddexp(0, logits) - correct * logits).mean())
