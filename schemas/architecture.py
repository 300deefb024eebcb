"""One point of the ENAS-KT search space: which inputs, and which operations in each block."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Self

from pydantic import BaseModel, ConfigDict, Field

from tutortrace.schemas.inputs import Input


class LocalOp(StrEnum):
    """In the order of the paper's codes, 0 to 4."""

    NONE = "none"
    CONV3 = "conv3"
    CONV5 = "conv5"
    CONV7 = "conv7"
    CONV11 = "conv11"

    @property
    def kernel(self) -> int:
        return int(self.removeprefix("conv"))


class GlobalOp(StrEnum):
    """In the order of the paper's codes, 0 to 2."""

    NONE = "none"
    FFN = "ffn"
    ATTENTION = "attention"


class Block(BaseModel):
    """The paper's triplet (lo, go1, go2)."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    local: LocalOp
    first: GlobalOp
    second: GlobalOp


class Architecture(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    encoder_inputs: tuple[Input, ...] = Field(min_length=1)
    decoder_inputs: tuple[Input, ...] = Field(min_length=1)
    encoder: tuple[Block, ...] = Field(min_length=1)
    decoder: tuple[Block, ...] = Field(min_length=1)
    corrects_live: bool = Field(False, exclude_if=lambda value: not value)
    """Whether the network's output is added to the live model's logit."""
    also_reads: tuple[Input, ...] = Field((), exclude_if=lambda value: not value)
    """What the perceptron beside the network and the calibration of its output read."""

    @property
    def inputs(self) -> tuple[Input, ...]:
        """All that the network reads."""
        read = self.embedded + self.also_reads + ((Input.LIVE,) if self.corrects_live else ())
        return tuple(name for name in Input if name in read)

    @property
    def embedded(self) -> tuple[Input, ...]:
        """What either side selects."""
        return tuple(name for name in Input if name in self.encoder_inputs + self.decoder_inputs)

    def reading(self, inputs: Iterable[Input]) -> Self:
        """Returns the same network in a graph that has these inputs too."""
        more = tuple(name for name in inputs if name not in self.inputs)
        return self.model_copy(update={"also_reads": self.also_reads + more})
