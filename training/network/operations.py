"""The searchable operations, on history tokens and candidates at once.

A token sees itself and the history before its cut. A history token's cut is its own position.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from tutortrace.training.network.shape import Shape


@dataclass(frozen=True)
class Layout:
    """Where the candidates stand among a batch's tokens."""

    history: int  # tokens before the first candidate
    position: Tensor  # (batch, tokens): every token's cut
    hidden: Tensor | None  # (batch, 1, candidates, history): -inf from a candidate's cut on

    @classmethod
    def of(cls, tokens: int, cut: Tensor) -> "Layout":
        batch, candidates = cut.shape
        steps = torch.arange(tokens - candidates, device=cut.device)
        hidden = torch.where(steps < cut[:, None, :, None], 0.0, -torch.inf)
        position = torch.cat([steps.expand(batch, -1), cut], 1)
        return cls(tokens - candidates, position, hidden if candidates else None)


class FeedForward(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.up = nn.Linear(shape.width, shape.width)
        self.down = nn.Linear(shape.width, shape.width)

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        return self.down(self.up(x).relu())


class Convolution(nn.Module):
    """A causal convolution, ReLU, then a 1x1 projection."""

    def __init__(self, shape: Shape, kernel: int) -> None:
        super().__init__()
        self.taps = kernel - 1
        self.earlier = nn.Conv1d(shape.width, shape.width, self.taps, bias=False)
        self.own = nn.Linear(shape.width, shape.width)
        self.project = nn.Linear(shape.width, shape.width)

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        history = x[:, : layout.history].transpose(1, 2)  # (batch, width, history)
        # (batch, history + 1, width): what the taps before each possible cut add up to
        earlier = self.earlier(functional.pad(history, (self.taps, 0))).transpose(1, 2)
        taps = earlier.gather(1, layout.position[..., None].expand_as(x))
        return self.project((taps + self.own(x)).relu())


class Attention(nn.Module):
    """Causal multi-head attention, over `x` itself or over the encoder's output."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.heads = shape.heads
        self.query, self.key, self.value, self.out = (
            nn.Linear(shape.width, shape.width) for _ in range(4)
        )

    def forward(self, x: Tensor, layout: Layout, source: Tensor | None = None) -> Tensor:
        source = x if source is None else source
        q, k, v = (  # each (batch, heads, tokens, width / heads)
            projected.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for projected in (self.query(x), self.key(source), self.value(source))
        )
        n = layout.history
        keys, values = k[:, :, :n], v[:, :, :n]
        mixed = functional.scaled_dot_product_attention(q[:, :, :n], keys, values, is_causal=True)
        if layout.hidden is not None:
            asking = q[:, :, n:] * q.shape[-1] ** -0.5
            own = (asking * k[:, :, n:]).sum(-1, keepdim=True)
            scores = torch.cat([own, asking @ keys.transpose(2, 3) + layout.hidden], -1)
            weights = scores.softmax(-1)  # (batch, heads, candidates, 1 + history)
            candidates = weights[..., :1] * v[:, :, n:] + weights[..., 1:] @ values
            mixed = torch.cat([mixed, candidates], 2)
        return self.out(mixed.transpose(1, 2).flatten(2))
