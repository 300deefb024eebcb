"""Which fine-tuning runs make the model, and how its logits are calibrated."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import logit

from tutortrace.schemas.architecture import Architecture
from tutortrace.training.data.batches import ValidationSet
from tutortrace.training.enas.export import export
from tutortrace.training.enas.export_step import export_step, is_worth_a_step_graph
from tutortrace.training.enas.model import Network, count_parameters

CALIBRATION_PRIOR = 20.0  # students' worth of pull toward leaving the logits as they are
# Part of a correction to the live model is particular to the period that it was learned in, and
# validation students of that same period cannot show which.
LASTING_SHARE = 0.8


class Member(NamedTuple):
    architecture: Architecture
    network: Network


@dataclass(frozen=True)
class Ensemble:
    architecture: Architecture
    members: list[Network]
    scale: float = 1.0
    shift: float = 0.0
    live_weight: float = 1.0

    @property
    def parameters(self) -> int:
        return sum(map(count_parameters, self.members))

    def export(self) -> bytes:
        return export(self.members, self.architecture, self.scale, self.shift, self.live_weight)

    def export_step(self) -> bytes | None:
        """Returns the graph that keeps keys and values, if the network is large enough to gain."""
        if not is_worth_a_step_graph(self.members):
            return None
        return export_step(
            self.members, self.architecture, self.scale, self.shift, self.live_weight
        )


def pick_members(
    members: Sequence[Member], validation: ValidationSet, affordable: Callable[[int], bool]
) -> list[Member]:
    logits = (validation.logits(m.network, m.architecture).numpy() for m in members)
    return [members[number] for number in choose_members(logits, validation.correct, affordable)[0]]


def mean_logits(members: Sequence[Member], answers: ValidationSet) -> np.ndarray:
    total = np.zeros(len(answers.rows), np.float32)
    for architecture, network in members:
        total += answers.logits(network, architecture).numpy()
    return total / len(members)


def calibrated(ensemble: Ensemble, validation: ValidationSet, *, timed: bool) -> Ensemble:
    architecture = ensemble.architecture
    mean = mean_logits([Member(architecture, n) for n in ensemble.members], validation)
    live = validation.live_logits() if architecture.corrects_live else 0.0
    scale, shift = calibration(validation.correct, mean - live, validation.students, live)
    kept = LASTING_SHARE if timed and architecture.corrects_live else 1.0
    return replace(ensemble, scale=kept * scale, shift=kept * shift)


def anchored(ensemble: Ensemble, own: np.ndarray, live: np.ndarray) -> Ensemble:
    """Takes out of the correction what is a straight line in the live logit.

    The live model keeps itself calibrated as it learns, so such a line only mends how training's
    estimates differed from service's. `own` and `live` are probabilities of the same replayed
    answers. No outcome is used.
    """
    own_logit, live_logit = (logit(p.astype(np.float64).clip(1e-6, 1 - 1e-6)) for p in (own, live))
    fit = minimize(lambda line: _log_loss(live, own_logit + line[0] * live_logit + line[1]), [0, 0])
    slope, shift = fit.x.tolist()
    return replace(ensemble, live_weight=ensemble.live_weight + slope, shift=ensemble.shift + shift)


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
