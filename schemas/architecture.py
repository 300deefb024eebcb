"""One point of the ENAS-KT search space: which inputs, and which operations in each block."""

from enum import StrEnum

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
    gated_by_item: bool = Field(False, exclude_if=lambda value: not value)
    """Whether the share of that output depends on the item's having an id in the network."""

    @property
    def inputs(self) -> tuple[Input, ...]:
        """All that the network reads."""
        read = self.embedded + ((Input.LIVE,) if self.corrects_live else ())
        read += (Input.ITEM,) if self.gated_by_item else ()
        return tuple(name for name in Input if name in read)

    @property
    def embedded(self) -> tuple[Input, ...]:
        """What either side selects."""
        return tuple(name for name in Input if name in self.encoder_inputs + self.decoder_inputs)
