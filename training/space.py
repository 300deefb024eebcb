"""The search space, and the integer genome that the search works on (eq. 14)."""

from dataclasses import dataclass, replace

import numpy as np

from tutortrace.schemas.architecture import Architecture, Block, GlobalOp, Input, LocalOp

Genome = tuple[int, ...]
LOCAL_OPS, GLOBAL_OPS = list(LocalOp), list(GlobalOp)
ALL_GLOBAL = Block(local=LocalOp.NONE, first=GlobalOp.ATTENTION, second=GlobalOp.FFN)
ALL_LOCAL = Block(local=LocalOp.CONV3, first=GlobalOp.NONE, second=GlobalOp.NONE)
EVERY_PATH = Block(local=LocalOp.CONV3, first=GlobalOp.ATTENTION, second=GlobalOp.FFN)
USUAL_INPUTS = (
    *(Input.ITEM, Input.SKILLS, Input.ANSWER, Input.ELAPSED, Input.LAG),
    *(Input.DIFFICULTY, Input.PRACTICE, Input.SURPRISE),
)
ENCODER, DECODER = 0, 1


@dataclass(frozen=True)
class Space:
    """Genes: a bit for each input of the encoder, then of the decoder, then three a block."""

    inputs: tuple[Input, ...]
    choices: tuple[tuple[int, ...], ...]  # what each gene may still be

    @classmethod
    def full(cls, inputs: tuple[Input, ...], blocks: int) -> "Space":
        triplet = [tuple(range(len(ops))) for ops in (LOCAL_OPS, GLOBAL_OPS, GLOBAL_OPS)]
        return cls(inputs, tuple([(0, 1)] * 2 * len(inputs) + triplet * 2 * blocks))

    @classmethod
    def of(cls, architecture: Architecture) -> "Space":
        """The space that holds this architecture alone."""
        genome = cls(architecture.inputs, ()).encode(architecture)
        return cls(architecture.inputs, tuple((gene,) for gene in genome))

    @property
    def blocks(self) -> int:
        """On each side."""
        return (len(self.choices) - 2 * len(self.inputs)) // 6

    def input_genes(self, side: int) -> range:
        return range(side * len(self.inputs), (side + 1) * len(self.inputs))

    def block_genes(self, side: int) -> range:
        """The first gene of each of a side's triplets."""
        first = 2 * len(self.inputs) + 3 * self.blocks * side
        return range(first, first + 3 * self.blocks, 3)

    def possible_inputs(self, side: int) -> list[Input]:
        genes = zip(self.inputs, self.input_genes(side), strict=True)
        return [name for name, gene in genes if 1 in self.choices[gene]]

    def encode(self, architecture: Architecture) -> Genome:
        sides = architecture.encoder_inputs, architecture.decoder_inputs
        genes = [int(name in selected) for selected in sides for name in self.inputs]
        for block in architecture.encoder + architecture.decoder:
            genes.append(LOCAL_OPS.index(block.local))
            genes += [GLOBAL_OPS.index(block.first), GLOBAL_OPS.index(block.second)]
        return tuple(genes)

    def decode(self, genome: Genome) -> Architecture:
        def inputs(side: int) -> tuple[Input, ...]:
            genes = zip(self.inputs, self.input_genes(side), strict=True)
            return tuple(name for name, gene in genes if genome[gene])

        def blocks(side: int) -> tuple[Block, ...]:
            triplets = (genome[gene : gene + 3] for gene in self.block_genes(side))
            return tuple(
                Block(local=LOCAL_OPS[local], first=GLOBAL_OPS[first], second=GLOBAL_OPS[second])
                for local, first, second in triplets
            )

        return Architecture(
            encoder_inputs=inputs(ENCODER),
            decoder_inputs=inputs(DECODER),
            encoder=blocks(ENCODER),
            decoder=blocks(DECODER),
        )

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
        """The all-global, the all-local and a random sub-model, with random inputs (eq. 15)."""
        first, second, third = (self.decode(self.sample(random)) for _ in range(3))
        return [with_blocks(first, ALL_GLOBAL), with_blocks(second, ALL_LOCAL), third]

    def uniform(self, block: Block) -> Architecture:
        """Every input on both sides, and the same block throughout."""
        return with_blocks(self.decode((1,) * len(self.choices)), block)

    def fixed(self) -> Architecture:
        """A design that needs no search: each kind of input once, and every path in every block."""
        usual = tuple(name for name in self.inputs if name in USUAL_INPUTS)
        return Space.full(usual, self.blocks).uniform(EVERY_PATH)


def with_blocks(architecture: Architecture, block: Block) -> Architecture:
    blocks = (block,) * len(architecture.encoder)
    return architecture.model_copy(update={"encoder": blocks, "decoder": blocks})
