"""Which fine-tuning runs make the model, and how its logits are calibrated."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from tutortrace.schemas.architecture import Architecture
from tutortrace.training.enas import Enas
from tutortrace.training.fit import Fitted
from tutortrace.training.network.export import export
from tutortrace.training.network.supernet import Network, count_parameters

CALIBRATION_PRIOR = 20.0  # students' worth of pull toward leaving the logits as they are


@dataclass(frozen=True)
class Ensemble:
    architecture: Architecture
    members: list[Network]
    scale: float = 1.0
    shift: float = 0.0

    @classmethod
    def choose(cls, enas: Enas, architecture: Architecture, runs: Sequence[Fitted]) -> "Ensemble":
        """Takes the runs best first, each if it lowers the validation loss of their mean."""
        validation, most = enas.validation, enas.settings.finetune.members
        members: list[Network] = []
        mean, best = np.zeros(len(validation.rows)), np.inf
        for run in sorted((run for run in runs if run.weights), key=lambda run: run.loss):
            if len(members) == most or (
                members and not enas.within_limits(architecture, len(members) + 1)
            ):
                break
            network = enas.alone(architecture, run.weights)
            logits = validation.logits(network, architecture).numpy()
            joined = mean + (logits - mean) / (len(members) + 1)
            if (loss := _log_loss(validation.correct, joined)) < best:
                members.append(network)
                mean, best = joined, loss
        if not enas.settings.calibrate:
            return cls(architecture, members)
        students = enas.dataset.validation.student_start[validation.rows]
        return cls(architecture, members, *calibration(validation.correct, mean, students))

    @property
    def parameters(self) -> int:
        return sum(map(count_parameters, self.members))

    def export(self) -> bytes:
        return export(self.members, self.architecture, self.scale, self.shift)


def calibration(
    correct: np.ndarray, logits: np.ndarray, students: np.ndarray
) -> tuple[float, float]:
    """Platt's scale and shift, trusted as far as the number of students behind them warrants.

    A few long histories are many answers but little evidence, since a student's errors agree.
    """
    fit = minimize(
        lambda line: _log_loss(correct, line[0] * logits + line[1]),
        [1.0, 0.0],
        bounds=[(0.05, 3.0), (-3.0, 3.0)],
    )
    counts = np.unique(students, return_counts=True)[1].astype(np.float64)
    effective = counts.sum() ** 2 / (counts**2).sum()
    trust = effective / (effective + CALIBRATION_PRIOR)
    return float(1 + trust * (fit.x[0] - 1)), float(trust * fit.x[1])


def _log_loss(correct: np.ndarray, logits: np.ndarray) -> float:
    return float((np.logaddexp(0, logits) - correct * logits).mean())
