"""Which trained networks make the model."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from tutortrace.schemas.architecture import Architecture
from tutortrace.training.data.batches import ValidationSet
from tutortrace.training.enas.calibration import UNCALIBRATED, Calibration, log_loss
from tutortrace.training.enas.export import export
from tutortrace.training.enas.model import Network, count_parameters
from tutortrace.training.enas.perceptron import PERCEPTRON_SHARE, Perceptron


@dataclass(frozen=True)
class Ensemble:
    architecture: Architecture
    members: list[Network]
    perceptron: Perceptron | None = None
    calibration: Calibration = UNCALIBRATED

    @property
    def parameters(self) -> int:
        return sum(map(count_parameters, filter(None, [*self.members, self.perceptron])))

    def with_perceptron(self, perceptron: Perceptron | None) -> "Ensemble":
        architecture = self.architecture.reading(perceptron.inputs if perceptron else ())
        return replace(self, architecture=architecture, perceptron=perceptron)

    def export(self) -> bytes:
        return export(self.members, self.architecture, self.perceptron, self.calibration)

    def logits(self, answers: ValidationSet) -> np.ndarray:
        """Before calibration."""
        mean = np.mean([answers.logits(n, self.architecture).numpy() for n in self.members], axis=0)
        if self.perceptron is None:
            return mean
        own = answers.logits(self.perceptron, self.architecture).numpy()
        return mean + PERCEPTRON_SHARE * (own - mean)


def choose_members(logits: Iterable[np.ndarray], correct: np.ndarray, most: int) -> list[int]:
    """Takes each candidate in turn if it lowers the loss of the mean logit. Returns their indices.

    The first is always taken.
    """
    chosen: list[int] = []
    mean, best = np.zeros(len(correct)), np.inf
    for number, own in enumerate(logits):
        together = mean + (own - mean) / (len(chosen) + 1)
        if (loss := log_loss(correct, together)) < best:
            chosen.append(number)
            mean, best = together, loss
            if len(chosen) >= most:
                break
    return chosen
