"""The search space: what each gene of eq. 14 may be, and the genes that `standard` adds to it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import compress
from typing import Any

import numpy as np

from tutortrace.schemas.architecture import Architecture, Block, Fusion, GlobalOp, LocalOp
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.inputs import PAPER_LAGS, SUCCESSORS, Input
from tutortrace.training.enas import model
from tutortrace.training.enas.config import ModelConfig
from tutortrace.training.enas.model import DECODER, ENCODER, GLOBAL_OPS, LOCAL_OPS, Genome

EVERY_PATH = Block(local=LocalOp.CONV3, first=GlobalOp.ATTENTION, second=GlobalOp.FFN)
SEED_WIDTH = 64  # the seeds have the width nearest to this
INPUT_DROPOUT = 0.1  # the chance that the sandwich's recurrent sub-models lack an input


class Paths(Enum):
    RECURRENT = auto()
    BLOCKS = auto()
    BOTH = auto()

    @classmethod
    def of(cls, architecture: Architecture) -> "Paths":
        if not architecture.recurrent:
            return cls.BLOCKS
        return cls.BOTH if architecture.encoder else cls.RECURRENT


@dataclass(frozen=True, kw_only=True)
class Space:
    """Genes: a bit for each input of the encoder, then of the decoder, then three for each block.

    The paths, the fusion and the width follow, each only if it has several values.
    """

    inputs: tuple[Input, ...]
    blocks: int  # on each side
    paths: tuple[Paths, ...]
    fusions: tuple[Fusion, ...]
    widths: tuple[int | None, ...]
    corrects_live: bool  # of all its architectures
    choices: tuple[tuple[int, ...], ...]  # what each gene may still be

    @classmethod
    def full(
        cls, inputs: tuple[Input, ...], config: ModelConfig, corrects_live: bool = False
    ) -> "Space":
        paths = tuple(Paths) if config.recurrent else (Paths.BLOCKS,)
        fusions = (config.fusion,) if config.fusion else (Fusion.SUM, Fusion.HIERARCHICAL)
        widths = config.widths if len(config.widths) > 1 else (None,)
        sizes = [2] * 2 * len(inputs)
        sizes += [len(LOCAL_OPS), len(GLOBAL_OPS), len(GLOBAL_OPS)] * 2 * config.blocks
        sizes += [len(values) for values in (paths, fusions, widths) if len(values) > 1]
        return cls(
            inputs=inputs,
            blocks=config.blocks,
            paths=paths,
            fusions=fusions,
            widths=widths,
            corrects_live=corrects_live,
            choices=tuple(tuple(range(size)) for size in sizes),
        )

    @classmethod
    def of(cls, architecture: Architecture) -> "Space":
        """Returns the space that holds this architecture alone."""
        return cls(
            inputs=architecture.embedded,
            blocks=len(architecture.encoder),
            paths=(Paths.of(architecture),),
            fusions=(architecture.fusion,),
            widths=(architecture.width,),
            corrects_live=architecture.corrects_live,
            choices=tuple((gene,) for gene in model.encode(architecture, architecture.embedded)),
        )

    @property
    def has_recurrent_path(self) -> bool:
        return self.paths != (Paths.BLOCKS,)

    @property
    def papers_genes(self) -> int:
        """How many genes come before those of the paths, the fusion and the width."""
        return 2 * len(self.inputs) + 6 * self.blocks

    @property
    def seed_width(self) -> int | None:
        return min(self.widths, key=lambda width: abs((width or 0) - SEED_WIDTH))

    @property
    def _options(self) -> tuple[tuple[Any, ...], ...]:
        return self.paths, self.fusions, self.widths

    def input_genes(self, side: int) -> range:
        return range(side * len(self.inputs), (side + 1) * len(self.inputs))

    def possible_operations(self, side: int) -> list[Sequence[tuple[int, ...]]]:
        """Returns, for each block, the codes that its lo, go1 and go2 may have."""
        first = 2 * len(self.inputs) + 3 * self.blocks * side
        return [self.choices[gene : gene + 3] for gene in range(first, first + 3 * self.blocks, 3)]

    def possible_inputs(self, side: int) -> list[Input]:
        genes = zip(self.inputs, self.input_genes(side), strict=True)
        return [name for name, gene in genes if 1 in self.choices[gene]]

    def encode(self, architecture: Architecture) -> Genome:
        """Without blocks, the blocks' genes are those of the fixed design."""
        values = Paths.of(architecture), architecture.fusion, architecture.width
        if not architecture.encoder:
            architecture = self.with_blocks(architecture, EVERY_PATH)
        genes = zip(self._options, values, strict=True)
        added = tuple(options.index(value) for options, value in genes if len(options) > 1)
        return model.encode(architecture, self.inputs) + added

    def decode(self, genome: Genome) -> Architecture:
        added = iter(genome[self.papers_genes :])
        paths, fusion, width = (
            options[next(added) if len(options) > 1 else 0] for options in self._options
        )
        changes = {"recurrent": paths is not Paths.BLOCKS, "fusion": fusion, "width": width}
        if paths is Paths.RECURRENT:
            changes |= {"encoder": (), "decoder": ()}
        architecture = model.decode(genome[: self.papers_genes], self.inputs)
        return architecture.model_copy(update=changes | {"corrects_live": self.corrects_live})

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
        return self.encode(self.decode(tuple(genes)))  # one genome for each architecture

    def sample(self, random: np.random.Generator) -> Genome:
        return self.repair((-1,) * len(self.choices), random)

    def has_inputs(self, genome: Genome) -> bool:
        return all(any(genome[g] for g in self.input_genes(side)) for side in (ENCODER, DECODER))

    def without(self, gene: int, choice: int) -> "Space | None":
        """One choice fewer. None if that would empty the gene or leave a side without inputs."""
        choices = list(self.choices)
        choices[gene] = tuple(other for other in choices[gene] if other != choice)
        smaller = replace(self, choices=tuple(choices))
        is_valid = choices[gene] and all(map(smaller.possible_inputs, (ENCODER, DECODER)))
        return smaller if is_valid else None

    def sandwich(self, random: np.random.Generator) -> list[Architecture]:
        """Returns the sub-models of one update: those of eq. 15, or else the extended sandwich.

        That has the recurrent path at its least and its greatest width (Yu and Huang 2019),
        and one of eq. 15's three.
        """
        drawn = [self.decode(self.sample(random)) for _ in range(3)]
        if not self.has_recurrent_path:
            return model.sandwich(*drawn)
        plain = {"recurrent": False, "width": self.seed_width}
        ends = [self.with_blocks(a, EVERY_PATH).model_copy(update=plain) for a in drawn[:2]]
        sub_models = [model.sandwich(ends[0], ends[1], drawn[2])[random.integers(3)]]
        for width in dict.fromkeys([self.widths[0], self.widths[-1]]):
            is_kept = random.random(len(self.inputs)) >= INPUT_DROPOUT
            inputs = tuple(compress(self.inputs, is_kept)) or self.inputs
            changes = {"encoder_inputs": inputs, "decoder_inputs": inputs, "width": width}
            sub_models.append(self.plain_recurrent().model_copy(update=changes))
        return sub_models

    def with_blocks(self, architecture: Architecture, block: Block) -> Architecture:
        blocks = (block,) * self.blocks
        return architecture.model_copy(update={"encoder": blocks, "decoder": blocks})

    def uniform(self, block: Block) -> Architecture:
        """Returns a Transformer with every input, and one kind of block."""
        return Architecture(
            encoder_inputs=self.inputs,
            decoder_inputs=self.inputs,
            encoder=(block,) * self.blocks,
            decoder=(block,) * self.blocks,
            fusion=self.fusions[-1],
            width=self.seed_width,
            corrects_live=self.corrects_live,
        )

    def fixed(self) -> Architecture:
        """Returns the fixed design: each kind of input once, and every path in every block."""
        usual = tuple(name for name in self.inputs if name.spec.in_fixed_design)
        return replace(self, inputs=usual).uniform(EVERY_PATH)

    def plain_recurrent(self) -> Architecture:
        """Returns the recurrent path alone, on every input."""
        changes = {"encoder": (), "decoder": (), "recurrent": True, "fusion": self.fusions[0]}
        return self.uniform(EVERY_PATH).model_copy(update=changes)

    def seeds(self) -> list[Architecture]:
        """Returns one standard design of each family, the cheapest first."""
        return [self.plain_recurrent()] * self.has_recurrent_path + [self.fixed()]


def papers_inputs(available: Sequence[Input]) -> tuple[Input, ...]:
    """The paper's twelfth input is the bundle where the data has one, and else the explanation."""
    inputs = tuple(name for name in available if name.spec.in_paper)
    if Input.BUNDLE in inputs:
        return tuple(name for name in inputs if name is not Input.EXPLANATION)
    return inputs


def adapted(
    architecture: Architecture, available: Sequence[Input], corrects_live: bool
) -> Architecture:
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
    return architecture.model_copy(
        update=sides | {"also_reads": (), "corrects_live": corrects_live}
    )
