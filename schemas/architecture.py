"""One point of the search space: the inputs, their fusion, the paths and the width."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, model_validator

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


class Fusion(StrEnum):
    """How a side's embeddings become one vector. Only an ablation concatenates."""

    SUM = "sum"
    HIERARCHICAL = "hierarchical"
    CONCATENATE = "concatenate"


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
    encoder: tuple[Block, ...]
    decoder: tuple[Block, ...]
    """The paper's blocks. A network with a recurrent path may have none."""
    recurrent: bool = Field(False, exclude_if=lambda value: not value)
    """Whether an LSTM reads the history. Beside blocks, the output is the mean of both paths."""
    fusion: Fusion = Field(
        Fusion.HIERARCHICAL, exclude_if=lambda value: value is Fusion.HIERARCHICAL
    )
    width: PositiveInt | None = Field(None, exclude_if=lambda value: value is None)
    """None: the `network.width` setting."""
    corrects_live: bool = Field(False, exclude_if=lambda value: not value)
    """Whether the network's output is added to the live model's logit."""
    also_reads: tuple[Input, ...] = Field((), exclude_if=lambda value: not value)
    """Inputs of the graph that neither side selects, such as those of the calibration."""

    @model_validator(mode="after")
    def _has_a_path(self) -> Self:
        if len(self.encoder) != len(self.decoder):
            raise ValueError("the architecture needs as many encoder as decoder blocks")
        if not (self.encoder or self.recurrent):
            raise ValueError("the architecture needs blocks or a recurrent path")
        return self

    @property
    def inputs(self) -> tuple[Input, ...]:
        """All that the network reads."""
        read = self.embedded + self.also_reads
        read += (Input.LIVE,) * self.corrects_live + (Input.CREDIT,) * self.recurrent
        return tuple(name for name in Input if name in read)

    @property
    def embedded(self) -> tuple[Input, ...]:
        """What either side selects."""
        return tuple(name for name in Input if name in self.encoder_inputs + self.decoder_inputs)

    @property
    def summary(self) -> str:
        """For example "an LSTM of width 64, on the sum of 7 inputs"."""
        paths = ["an LSTM"] * self.recurrent
        if self.encoder:
            paths.append(f"a {len(self.encoder)}-block Transformer")
        width = f" of width {self.width}" if self.width else ""
        fusion = {Fusion.SUM: "sum", Fusion.CONCATENATE: "concatenation"}.get(self.fusion, "pairs")
        count = len(self.embedded)
        return f"{' and '.join(paths)}{width}, on the {fusion} of {count} input{'s' * (count > 1)}"

    def reading(self, inputs: Iterable[Input]) -> Self:
        """Returns the same network in a graph that has these inputs too."""
        more = tuple(name for name in inputs if name not in self.inputs)
        return self.model_copy(update={"also_reads": self.also_reads + more})
