"""Picks the winner among scored architectures: the cheapest that is as good as the best."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import expit

from tutortrace.schemas.architecture import Architecture
from tutortrace.serving.inference.metrics import measure
from tutortrace.training.enas.model import DECODER, ENCODER
from tutortrace.training.enas.space import Space

STANDARD_ERRORS = 2.0


def pareto_front(scores: Sequence[float], costs: Sequence[float]) -> list[int]:
    """Returns the indices of those that score higher than all cheaper ones, the cheapest first."""
    kept: list[int] = []
    for number in sorted(range(len(scores)), key=lambda n: (costs[n], -scores[n])):
        if not kept or scores[number] > scores[kept[-1]]:
            kept.append(number)
    return kept


def cheapest_within(tolerance: float, scores: Sequence[float], costs: Sequence[float]) -> int:
    return next(n for n in pareto_front(scores, costs) if scores[n] >= max(scores) - tolerance)


def auc_lower_bounds(
    correct: np.ndarray, students: np.ndarray, logits: Sequence[np.ndarray], seed_designs: int
) -> list[float]:
    """Returns each finalist's AUC, less two standard errors of its lead over the best seed design.

    The seed designs come first in `logits`. They have no selection bias, so they lose nothing.
    """
    aucs = [measure(correct, own).auc or 0.5 for own in map(expit, logits)]
    if not seed_designs:
        return aucs
    losses = np.logaddexp(0, logits) - correct * np.array(logits)
    differences = losses[seed_designs:] - losses[np.argmax(aucs[:seed_designs])]
    # Near these accuracies, a difference in log loss goes with about as much in AUC.
    errors = [0.0] * seed_designs + [standard_error(own, students) for own in differences]
    return [auc - STANDARD_ERRORS * error for auc, error in zip(aucs, errors, strict=True)]


def standard_error(values: np.ndarray, students: np.ndarray) -> float:
    """Returns the standard error of the mean of a value for each answer, clustered by student.

    A few students can agree by chance, so it is never less than that of independent answers.
    """
    centred = values - values.mean()
    by_student = np.bincount(np.unique(students, return_inverse=True)[1], centred)
    return float(max(np.linalg.norm(by_student), np.linalg.norm(centred)) / len(values))


def pruned(
    architecture: Architecture, space: Space, loss: Callable[[Architecture], float], slack: float
) -> Architecture:
    """Drops one input or operation after another, while the loss stays within `slack` of its best.

    Evolution has no reason to drop what is merely useless.
    """
    genome, least = space.encode(architecture), loss(architecture)
    for gene in np.flatnonzero(genome).tolist():
        smaller = (*genome[:gene], 0, *genome[gene + 1 :])
        if all(any(smaller[g] for g in space.input_genes(side)) for side in (ENCODER, DECODER)):
            own = loss(space.decode(smaller))
            if own <= least + slack:
                genome, least = smaller, min(own, least)
    return space.decode(genome)
