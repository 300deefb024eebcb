"""Which trained networks make the model."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tutortrace.schemas.architecture import Architecture
from tutortrace.training.enas.calibration import UNCALIBRATED, Calibration, log_loss
from tutortrace.training.enas.export import export
from tutortrace.training.enas.model import Network, count_parameters


@dataclass(frozen=True)
class Ensemble:
    architecture: Architecture
    members: list[Network]
    calibration: Calibration = UNCALIBRATED

    @property
    def parameters(self) -> int:
        return sum(map(count_parameters, self.members))

    def export(self) -> bytes:
        return export(self.members, self.architecture, self.calibration)


def choose_members(logits: Iterable[np.ndarray], credit: np.ndarray, most: int) -> list[int]:
    """Takes each candidate in turn if it lowers the loss of the mean logit. Returns their indices.

    The first is always taken.
    """
    chosen: list[int] = []
    mean, best = np.zeros(len(credit)), np.inf
    for number, member in enumerate(logits):
        together = mean + (member - mean) / (len(chosen) + 1)
        if (loss := log_loss(credit, together)) < best:
            chosen.append(number)
            mean, best = together, loss
            if len(chosen) >= most:
                break
    return chosen
