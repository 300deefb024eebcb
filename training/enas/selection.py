"""Picks the winner among scored architectures: the cheapest that is as good as the best."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import expit

from tutortrace.schemas.architecture import Architecture
from tutortrace.serving.inference.metrics import measure
from tutortrace.training.enas.model import DECODER, ENCODER
from tutortrace.training.enas.space import Space

STANDARD_ERRORS = 2.0


def front(scores: Sequence[float], costs: Sequence[float]) -> list[int]:
    """Returns the numbers of those that nothing cheaper matches, the cheapest first."""
    kept: list[int] = []
    for number in sorted(range(len(scores)), key=lambda n: (costs[n], -scores[n])):
        if not kept or scores[number] > scores[kept[-1]]:
            kept.append(number)
    return kept


def cheapest_within(tolerance: float, scores: Sequence[float], costs: Sequence[float]) -> int:
    return next(n for n in front(scores, costs) if scores[n] >= max(scores) - tolerance)


def assured_aucs(correct: np.ndarray, logits: Sequence[np.ndarray], founders: int) -> list[float]:
    """Returns each finalist's AUC, less the luck that it may have had against the best founder.

    The founders come first, and were not picked from many. So on few answers one of them wins.
    """
    aucs = [measure(correct, own).auc or 0.5 for own in map(expit, logits)]
    if not founders:
        return aucs
    losses = np.logaddexp(0, logits) - correct * np.array(logits)
    # Near these accuracies, a difference in log loss goes with about as much in AUC.
    errors = (losses - losses[np.argmax(aucs[:founders])]).std(axis=1) / np.sqrt(len(correct))
    errors[:founders] = 0
    return (aucs - STANDARD_ERRORS * errors).tolist()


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
