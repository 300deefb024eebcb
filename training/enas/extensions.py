"""The parts of the network that are not in the paper. `model.py` marks where each one enters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import torch
from torch import Tensor, nn

from tutortrace.schemas.architecture import Architecture
from tutortrace.schemas.inputs import Input
from tutortrace.serving.model.features.items import MISSING
from tutortrace.serving.model.features.tokens import LIVE_LOGIT
from tutortrace.training.enas.config import ModelConfig

SHORT_LAG_NOISE = 0.4  # a standard deviation, where a second is at most 0.03


@dataclass(frozen=True)
class Layout:
    """Where the candidates stand among a batch's tokens, so that they share one pass.

    A token sees itself and the history before its cut. A history token's cut is its own position.
    """

    history: int  # tokens before the first candidate
    position: Tensor  # (batch, tokens): every token's cut
    # (batch, 1, candidates, history): added to attention scores, -inf for a token that is not seen
    candidate_bias: Tensor | None

    @classmethod
    def of(cls, tokens: int, cut: Tensor) -> "Layout":
        batch, candidates = cut.shape
        steps = torch.arange(tokens - candidates, device=cut.device)
        bias = torch.where(steps < cut[:, None, :, None], 0.0, -torch.inf) if candidates else None
        return cls(tokens - candidates, torch.cat([steps.expand(batch, -1), cut], 1), bias)

    def at_cut(self, by_cut: Tensor) -> Tensor:
        """Returns each token's row of a (batch, history + 1, width) value."""
        if self.candidate_bias is None:
            return by_cut[:, :-1]
        cut = self.position[:, self.history :, None].expand(-1, -1, by_cut.shape[2])
        return torch.cat([by_cut[:, :-1], by_cut.gather(1, cut)], 1)


def attend_from_candidates(q: Tensor, k: Tensor, v: Tensor, history: int, bias: Tensor) -> Tensor:
    """Each candidate attends to itself and to the history before its cut, never to another."""
    queries = q[:, :, history:] * q.shape[-1] ** -0.5
    to_self = (queries * k[:, :, history:]).sum(-1, keepdim=True)
    scores = torch.cat([to_self, queries @ k[:, :, :history].transpose(2, 3) + bias], -1)
    weights = scores.softmax(-1)  # (batch, heads, candidates, 1 + history)
    return weights[..., :1] * v[:, :, history:] + weights[..., 1:] @ v[:, :, :history]


def live_logit(tokens: dict[Input, Tensor], chosen: Architecture) -> Tensor:
    """Returns the logit that the network corrects: the live model's, or else 0."""
    if chosen.corrects_live:
        return tokens[Input.LIVE][..., LIVE_LOGIT]
    first = tokens[chosen.inputs[0]]
    return torch.zeros(first.shape[:2], device=first.device)


def output_layer(width: int) -> nn.Linear:
    """It starts near zero, so that an untrained network predicts what the live model does."""
    layer = nn.Linear(width, 1)
    nn.init.normal_(layer.weight, std=0.01)
    nn.init.zeros_(layer.bias)
    return layer


class IdDropout(nn.Module):
    """Replaces a share of codes with the unknown one, so that training covers unseen items."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share

    def forward(self, codes: Tensor) -> Tensor:
        if not (self.training and self.share):
            return codes
        return codes.masked_fill(torch.rand_like(codes.float()) < self.share, MISSING)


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


class PlainFusion(nn.Module):
    """The sum of the embeddings, or a linear map of their concatenation."""

    def __init__(self, inputs: Sequence[Input], width: int, *, concatenates: bool) -> None:
        super().__init__()
        self.maps = nn.ModuleDict({n: nn.Linear(width, width) for n in inputs if concatenates})

    def forward(self, embedded: dict[Input, Tensor]) -> Tensor:
        terms = (self.maps[name](x) if self.maps else x for name, x in embedded.items())
        return reduce(torch.add, terms)
