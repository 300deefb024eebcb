"""The search space: what each gene of eq. 14 may be."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tutortrace.schemas.architecture import Architecture, Block, GlobalOp, LocalOp
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.inputs import PAPER_LAGS, SUCCESSORS, Input
from tutortrace.training.enas import model
from tutortrace.training.enas.model import (
    DECODER,
    ENCODER,
    GLOBAL_OPS,
    LOCAL_OPS,
    Genome,
    with_blocks,
)

EVERY_PATH = Block(local=LocalOp.CONV3, first=GlobalOp.ATTENTION, second=GlobalOp.FFN)


@dataclass(frozen=True)
class Space:
    """Genes: a bit for each input of the encoder, then of the decoder, then three a block."""

    inputs: tuple[Input, ...]
    choices: tuple[tuple[int, ...], ...]  # what each gene may still be
    corrects_live: bool = False  # of all its architectures

    @classmethod
    def full(cls, inputs: tuple[Input, ...], blocks: int, corrects_live: bool = False) -> "Space":
        triplet = [tuple(range(len(ops))) for ops in (LOCAL_OPS, GLOBAL_OPS, GLOBAL_OPS)]
        return cls(inputs, tuple([(0, 1)] * 2 * len(inputs) + triplet * 2 * blocks), corrects_live)

    @classmethod
    def of(cls, architecture: Architecture) -> "Space":
        """The space that holds this architecture alone."""
        genome = model.encode(architecture, architecture.embedded)
        return cls(
            architecture.embedded, tuple((gene,) for gene in genome), architecture.corrects_live
        )

    @property
    def blocks(self) -> int:
        """On each side."""
        return (len(self.choices) - 2 * len(self.inputs)) // 6

    def input_genes(self, side: int) -> range:
        return range(side * len(self.inputs), (side + 1) * len(self.inputs))

    def possible_operations(self, side: int) -> list[Sequence[tuple[int, ...]]]:
        first = 2 * len(self.inputs) + 3 * self.blocks * side
        return [self.choices[gene : gene + 3] for gene in range(first, first + 3 * self.blocks, 3)]

    def possible_inputs(self, side: int) -> list[Input]:
        genes = zip(self.inputs, self.input_genes(side), strict=True)
        return [name for name, gene in genes if 1 in self.choices[gene]]

    def encode(self, architecture: Architecture) -> Genome:
        return model.encode(architecture, self.inputs)

    def decode(self, genome: Genome) -> Architecture:
        architecture = model.decode(genome, self.inputs)
        return architecture.model_copy(update={"corrects_live": self.corrects_live})

    def repair(self, genome: Genome, random: np.random.Generator) -> Genome:
        """Redraws genes that the space does not hold, and gives each side an input (eq. 8)."""
        genes = [
            gene if gene in choices else choices[random.integers(len(choices))]
            for gene, choices in zip(genome, self.choices, strict=True)
        ]
        for side in (ENCODER, DECODER):
            if not any(genes[gene] for gene in self.input_genes(side)):
                possible = [gene for gene in self.input_genes(side) if 1 in self.choices[gene]]
                genes[random.choice(possible)] = 1
        return tuple(genes)

    def sample(self, random: np.random.Generator) -> Genome:
        return self.repair((-1,) * len(self.choices), random)

    def without(self, gene: int, choice: int) -> "Space | None":
        """One choice fewer. None if that would empty the gene or leave a side without inputs."""
        choices = list(self.choices)
        choices[gene] = tuple(other for other in choices[gene] if other != choice)
        smaller = replace(self, choices=tuple(choices))
        sound = choices[gene] and all(map(smaller.possible_inputs, (ENCODER, DECODER)))
        return smaller if sound else None

    def sandwich(self, random: np.random.Generator) -> list[Architecture]:
        return model.sandwich(*(self.decode(self.sample(random)) for _ in range(3)))

    def uniform(self, block: Block) -> Architecture:
        """Every input on both sides, and the same block throughout."""
        return with_blocks(self.decode((1,) * len(self.choices)), block)

    def fixed(self) -> Architecture:
        """A design that needs no search: each kind of input once, and every path in every block."""
        usual = tuple(name for name in self.inputs if name.spec.in_fixed_design)
        return Space.full(usual, self.blocks, self.corrects_live).uniform(EVERY_PATH)


def papers_inputs(available: Sequence[Input]) -> tuple[Input, ...]:
    """The paper's twelfth input is the bundle where the data has one, and else the explanation."""
    inputs = tuple(name for name in available if name.spec.in_paper)
    if Input.BUNDLE in inputs:
        return tuple(name for name in inputs if name is not Input.EXPLANATION)
    return inputs


def adapted(architecture: Architecture, available: Sequence[Input]) -> Architecture:
    """Returns an architecture that was found elsewhere, less the inputs that this data lacks.

    Inputs of earlier formats give way to those that succeeded them.
    """
    sides: dict[str, Any] = {}
    for side in ("encoder_inputs", "decoder_inputs"):
        wanted = {SUCCESSORS.get(name, name) for name in getattr(architecture, side)}
        if wanted.intersection(PAPER_LAGS):
            wanted.add(Input.SMOOTH_LAG)
        sides[side] = tuple(name for name in available if name in wanted)
    if not all(sides.values()):
        raise TutorTraceError(
            f"The architecture reads {', '.join(architecture.inputs)}, and this data leaves "
            "one of its sides with no input. Train without --architecture."
        )
    return architecture.model_copy(update=sides | {"also_reads": ()})
