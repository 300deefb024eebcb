"""The sizes of a network, which the search does not change."""

from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from tutortrace.schemas.records import Strict


class ModelConfig(Strict):
    """The defaults are the paper's."""

    blocks: PositiveInt = 4
    """On each side."""
    width: PositiveInt = 128
    """Also of the feed-forward layers."""
    heads: PositiveInt = 8
    window: int = Field(100, ge=2, multiple_of=2)
    """The most tokens that a prediction attends to, its own included."""
    id_width: PositiveInt | None = None
    """Embed ids this narrowly and project up, as small data needs. None: the full width (eq. 6)."""
    pair_width: PositiveInt | None = None
    """Of each fused pair of inputs. None: the full width (eq. 10)."""
    fusion: Literal["hierarchical", "concatenate", "sum"] = "hierarchical"
    pair_bias: bool = False
    recency_bias: bool = False
    """Lower each attention score in proportion to how far back its token lies."""
    direct_path: bool = False
    """Add a small perceptron from the decoder's inputs to the logit."""
    perceptron_width: PositiveInt = 128
    """Of the perceptron that is trained beside the network, if one is."""
    dropout: float = Field(0.1, ge=0, lt=1)
    id_dropout: float = Field(0.0, ge=0, lt=1)
    """The share of item and bundle ids that training replaces with the unknown token."""

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError("width must be a multiple of heads")
        return self
