"""Picks the winner among scored architectures: the cheapest that is as good as the best."""

from collections.abc import Callable, Collection, Sequence

import numpy as np
from torch import Tensor, nn

from tutortrace.schemas.architecture import Architecture
from tutortrace.schemas.inputs import Input
from tutortrace.training.enas.model import DECODER, ENCODER
from tutortrace.training.enas.space import Space

MARGIN = 0.5  # of the search's tolerance, by which a cheaper design may trail the fixed one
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


def standard_error(values: np.ndarray, students: np.ndarray) -> float:
    """Returns the standard error of the mean of a value for each answer, clustered by student.

    A few students can agree by chance, so it is never less than that of independent answers.
    """
    centred = values - values.mean()
    by_student = np.bincount(np.unique(students, return_inverse=True)[1], centred)
    return float(max(np.linalg.norm(by_student), np.linalg.norm(centred)) / len(values))


def is_sure_gain(
    extra_losses: np.ndarray, students: np.ndarray, tolerance: float, *, cheaper: bool
) -> bool:
    """A found design must have a lower loss than the fixed one, or be cheaper and nearly as good.

    It must be so by two standard errors, since it was picked from many on the same answers.
    Near these accuracies, a difference in log loss goes with about as much in AUC.
    """
    bound = extra_losses.mean() + STANDARD_ERRORS * standard_error(extra_losses, students)
    return bool(bound < (MARGIN * tolerance if cheaper else 0.0))


class Shuffled(nn.Module):
    """A network in which each window gets one input from another window.

    If that costs nothing, the input is noise. Leaving the input out would not show it, since
    shared weights suit some numbers of inputs better than others.
    """

    def __init__(self, network: nn.Module, name: Input) -> None:
        super().__init__()
        self.network, self.name = network, name

    def forward(self, tokens: dict[Input, Tensor], cut: Tensor, chosen: Architecture) -> Tensor:
        return self.network(tokens | {self.name: tokens[self.name].roll(1, 0)}, cut, chosen)


def restricted(architecture: Architecture, inputs: Collection[Input]) -> Architecture:
    """Drops all other inputs. A side that is left with none gets one from the other side."""
    encoder, decoder = (
        tuple(name for name in side if name in inputs)
        for side in (architecture.encoder_inputs, architecture.decoder_inputs)
    )
    if not (encoder or decoder):
        return architecture
    sides = {"encoder_inputs": encoder or decoder[:1], "decoder_inputs": decoder or encoder[:1]}
    return architecture.model_copy(update=sides)


def pruned(
    architecture: Architecture, space: Space, loss: Callable[[Architecture], float]
) -> Architecture:
    """Drops one input or operation after another, wherever that does not raise `loss`.

    Evolution has no reason to drop what is merely useless.
    """
    genome, least = space.encode(architecture), loss(architecture)
    for gene in np.flatnonzero(genome).tolist():
        smaller = (*genome[:gene], 0, *genome[gene + 1 :])
        if all(any(smaller[g] for g in space.input_genes(side)) for side in (ENCODER, DECODER)):
            own = loss(space.decode(smaller))
            if own <= least:
                genome, least = smaller, own
    return space.decode(genome)
