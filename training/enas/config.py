"""The sizes of the supernet, and what its space holds beyond the paper's."""

from typing import Self

from pydantic import Field, PositiveInt, model_validator

from tutortrace.schemas.architecture import Fusion
from tutortrace.schemas.records import Strict


class ModelConfig(Strict):
    """The defaults are the paper's."""

    blocks: PositiveInt = 4
    """On each side."""
    width: PositiveInt = 128
    """Also of the feed-forward layers."""
    narrower_widths: tuple[PositiveInt, ...] = ()
    """That the search may also choose. Only multiples of `heads` under `width` count."""
    heads: PositiveInt = 8
    window: int = Field(100, ge=2, multiple_of=2)
    """The most tokens that a prediction attends to, its own included."""
    id_width: PositiveInt | None = None
    """Embed ids this narrowly and project up, as small data needs. None: the full width (eq. 6)."""
    pair_width: PositiveInt | None = None
    """Of each fused pair of inputs. None: the full width (eq. 10)."""
    fusion: Fusion | None = Fusion.HIERARCHICAL
    """None: the search chooses between the sum and hierarchical fusion."""
    pair_bias: bool = False
    recurrent: bool = False
    """Let the search choose a recurrent path, the paper's blocks, or both."""
    recurrent_dropout: float = Field(0.1, ge=0, lt=1)
    """Of the tokens that the recurrent path reads."""
    dropout: float = Field(0.1, ge=0, lt=1)
    id_dropout: float = Field(0.0, ge=0, lt=1)
    """The share of item and bundle ids that training replaces with the unknown token."""

    @property
    def widths(self) -> tuple[int, ...]:
        """Those that the search may choose, ascending."""
        narrower = {w for w in self.narrower_widths if w < self.width and w % self.heads == 0}
        return (*sorted(narrower), self.width)

    def at_width(self, width: int | None) -> Self:
        return self.model_copy(update={"width": width or self.width})

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError("width must be a multiple of heads")
        return self
