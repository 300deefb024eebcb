"""The parts of the network that are not in the paper. `model.py` marks where each one enters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from tutortrace.schemas.inputs import Input
from tutortrace.serving.model.features.items import MISSING
from tutortrace.serving.model.features.tokens import LIVE_LOGIT
from tutortrace.training.enas.config import ModelConfig

DIRECT_DROPOUT = 0.2
STEEPEST_SLOPE, FLATTEST_SLOPE = 0.2, 0.02  # of the recency bias, for each token of distance
SHORT_LAG_NOISE = 0.4  # a standard deviation, where a second is at most 0.03


@dataclass(frozen=True)
class Layout:
    """Where the candidates stand among a batch's tokens, so that they share one pass.

    A token sees itself and the history before its cut. A history token's cut is its own position.
    """

    history: int  # tokens before the first candidate
    position: Tensor  # (batch, tokens): every token's cut
    # What is added to attention scores: -inf for a token that is not seen, or else a recency bias.
    history_bias: Tensor | None  # (1, heads, history, history). None: causal, with no bias
    candidate_bias: Tensor | None  # (batch, heads or 1, candidates, history)

    @classmethod
    def of(cls, tokens: int, cut: Tensor, slopes: Tensor | None = None) -> "Layout":
        batch, candidates = cut.shape
        steps = torch.arange(tokens - candidates, device=cut.device)

        def bias(distance: Tensor, nearest: int) -> Tensor:
            penalty = 0.0 if slopes is None else -slopes * distance
            return torch.where(distance >= nearest, penalty, -torch.inf)

        return cls(
            history=tokens - candidates,
            position=torch.cat([steps.expand(batch, -1), cut], 1),
            history_bias=None if slopes is None else bias(steps[:, None] - steps, 0),
            candidate_bias=bias(cut[:, None, :, None] - steps, 1) if candidates else None,
        )


def recency_slopes(config: ModelConfig) -> Tensor | None:
    """Returns a slope for each head, as in ALiBi (Press, Smith and Lewis 2022): (1, heads, 1, 1).

    Learned positions alone take far more steps to make attention prefer the latest answers.
    """
    slopes = np.geomspace(STEEPEST_SLOPE, FLATTEST_SLOPE, config.heads, dtype=np.float32)
    return torch.from_numpy(slopes)[None, :, None, None] if config.recency_bias else None


def attend_from_candidates(q: Tensor, k: Tensor, v: Tensor, history: int, bias: Tensor) -> Tensor:
    """Each candidate attends to itself and to the history before its cut, never to another."""
    asking = q[:, :, history:] * q.shape[-1] ** -0.5
    own = (asking * k[:, :, history:]).sum(-1, keepdim=True)
    scores = torch.cat([own, asking @ k[:, :, :history].transpose(2, 3) + bias], -1)
    weights = scores.softmax(-1)  # (batch, heads, candidates, 1 + history)
    return weights[..., :1] * v[:, :, history:] + weights[..., 1:] @ v[:, :, :history]


def live_logit(tokens: dict[Input, Tensor]) -> Tensor:
    """A skip connection: the network learns only how the live model's prediction should change."""
    return tokens[Input.LIVE][..., LIVE_LOGIT]


class IdDropout(nn.Module):
    """Replaces a share of codes with the unknown one, so that training covers unseen items."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share

    def forward(self, codes: Tensor) -> Tensor:
        if not (self.training and self.share):
            return codes
        return codes.masked_fill(torch.rand_like(codes.float()) < self.share, MISSING)


def id_projection(config: ModelConfig) -> nn.Module:
    """Projects narrow id embeddings up to the full width. Small data overfits wide ones."""
    return nn.Linear(config.id_width, config.width) if config.id_width else nn.Identity()


class Standardise(nn.Module):
    """Centres and scales each column by fixed amounts, which `fit` takes from training tokens."""

    centre: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def fit(self, values: Tensor) -> None:
        self.centre.copy_(values.mean(0))
        self.scale.copy_(1 / (values.std(0, correction=0) + 0.05))  # a constant column stays small

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.centre) * self.scale


class ShortLagNoise(nn.Module):
    """Blurs the first minute of lag in training, so that no steep response to it is learned."""

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        first = x[..., :1]
        return torch.cat([first + SHORT_LAG_NOISE * torch.randn_like(first), x[..., 1:]], -1)


def vector_embedding(name: Input, config: ModelConfig) -> nn.Module:
    """Embeds one of our own inputs. Most have many columns that differ in scale."""
    if name is Input.SMOOTH_LAG:
        # From zero, the embedding stays flat over lags that training never met.
        layer = nn.Linear(name.spec.width, config.width)
        nn.init.zeros_(layer.weight)
        return nn.Sequential(ShortLagNoise(), layer)
    return nn.Sequential(Standardise(name.spec.width), nn.Linear(name.spec.width, config.width))


class DirectPath(nn.Module):
    """A small perceptron from a token's own embeddings to the logit, beside the Transformer.

    It learns in a few steps what a token alone can tell, and leaves the history to the Transformer.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.dropout = nn.Dropout(DIRECT_DROPOUT)
        self.hidden, self.out = nn.Linear(config.width, config.width), nn.Linear(config.width, 1)
        nn.init.normal_(self.out.weight, std=0.02)
        nn.init.zeros_(self.out.bias)

    def forward(self, embedded: dict[Input, Tensor]) -> Tensor:
        x = self.dropout(torch.stack([*embedded.values()]).sum(0).relu())
        return self.out(self.hidden(x).relu()).squeeze(-1)


class PlainFusion(nn.Module):
    """The fusion of the models that ENAS-KT is compared with: a sum, or a concatenation."""

    def __init__(self, inputs: Sequence[Input], config: ModelConfig) -> None:
        super().__init__()
        summed = config.fusion == "sum"
        self.maps = nn.ModuleDict(
            {n: nn.Identity() if summed else nn.Linear(config.width, config.width) for n in inputs}
        )

    def forward(self, embedded: dict[Input, Tensor]) -> Tensor:
        return torch.stack([self.maps[name](x) for name, x in embedded.items()]).sum(0)
