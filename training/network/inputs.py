"""From tokens to one vector each: embeddings (eq. 6, 7) and their fusion (eq. 10)."""

from collections.abc import Collection, Sequence
from itertools import combinations

import torch
from torch import Tensor, nn
from torch.nn import functional

from tutortrace.schemas.architecture import BEYOND_THE_PAPER, Input
from tutortrace.serving.features.items import FIRST, MISSING, PAD, Vocabulary
from tutortrace.serving.features.tokens import STEPS, WIDTHS
from tutortrace.training.network.shape import Shape


def embedding(name: Input, vocabulary: Vocabulary, shape: Shape) -> nn.Module:
    if name in BEYOND_THE_PAPER:
        hidden = nn.Linear(WIDTHS[name], shape.width)
        return nn.Sequential(hidden, nn.ReLU(), nn.Linear(shape.width, shape.width))
    if name in WIDTHS:
        return nn.Linear(WIDTHS[name], shape.width)
    size = FIRST + STEPS[name][1] + 1 if name in STEPS else vocabulary.size(name)
    return Categorical(size, shape, shape.id_dropout * (name in (Input.ITEM, Input.BUNDLE)))


class Categorical(nn.Module):
    """Embeds a code, or averages a padded list of them."""

    def __init__(self, size: int, shape: Shape, id_dropout: float) -> None:
        super().__init__()
        self.id_dropout = id_dropout
        # A small start, so that a code which training never met says next to nothing.
        self.table = nn.Parameter(0.02 * torch.randn(size, shape.id_width or shape.width))
        self.widen = nn.Linear(shape.id_width, shape.width) if shape.id_width else nn.Identity()

    def forward(self, codes: Tensor) -> Tensor:
        if self.training and self.id_dropout:
            codes = codes.masked_fill(torch.rand_like(codes.float()) < self.id_dropout, MISSING)
        vectors = functional.embedding(codes, self.table)
        if codes.dim() == 3:  # (batch, tokens, skills)
            held = (codes != PAD).to(vectors.dtype)[..., None]
            vectors = (vectors * held).sum(2) / held.sum(2)
        return self.widen(vectors)


class Pair(nn.Module):
    """W_ij of eq. 10 in its two halves, and the pair's slice of W_out."""

    def __init__(self, width: int, pair_width: int) -> None:
        super().__init__()
        self.halves = nn.Parameter(torch.randn(2, pair_width, width) * (2 * width) ** -0.5)
        self.bias = nn.Parameter(torch.zeros(pair_width))
        self.out = nn.Parameter(torch.randn(width, pair_width) * pair_width**-0.5 / 2)


PairKey = tuple[Input, Input]
Pairs = dict[PairKey, Pair]


class HierarchicalFusion(nn.Module):
    """Eq. 10. Pairs that are not selected would be zeros, so they are never computed."""

    def __init__(self, inputs: Sequence[Input], shape: Shape) -> None:
        super().__init__()
        self.pairs = {
            (a, b): Pair(shape.width, shape.pair_width or shape.width)
            for a, b in combinations(inputs, 2)
        }
        for (a, b), pair in self.pairs.items():
            self.add_module(f"{a}+{b}", pair)

    def among(self, selected: Collection[Input]) -> Pairs:
        return {
            (a, b): pair for (a, b), pair in self.pairs.items() if a in selected and b in selected
        }

    @staticmethod
    def halves(name: Input, pairs: Pairs) -> tuple[list[PairKey], Tensor]:
        """The pairs that an input is in, and one weight that gives its half of them all."""
        own = [key for key in pairs if name in key]
        return own, torch.cat([pairs[key].halves[key.index(name)] for key in own])

    def forward(self, embedded: dict[Input, Tensor]) -> Tensor:
        if len(embedded) == 1:
            return next(iter(embedded.values()))
        pairs = self.among(embedded)
        halves: dict[tuple[PairKey, Input], Tensor] = {}
        for name, vectors in embedded.items():
            own, weight = self.halves(name, pairs)
            parts = functional.linear(vectors, weight).chunk(len(own), dim=-1)
            halves |= {(key, name): part for key, part in zip(own, parts, strict=True)}
        left, right = (torch.cat([halves[key, key[i]] for key in pairs], -1) for i in (0, 1))
        fused = torch.tanh(left + right + torch.cat([pair.bias for pair in pairs.values()]))
        return functional.linear(fused, torch.cat([pair.out for pair in pairs.values()], 1))


class PlainFusion(nn.Module):
    """The paper's baselines: a sum, or a linear map of the concatenation."""

    def __init__(self, inputs: Sequence[Input], shape: Shape) -> None:
        super().__init__()
        summed = shape.fusion == "sum"
        self.maps = nn.ModuleDict(
            {n: nn.Identity() if summed else nn.Linear(shape.width, shape.width) for n in inputs}
        )

    def forward(self, embedded: dict[Input, Tensor]) -> Tensor:
        return torch.stack([self.maps[name](x) for name, x in embedded.items()]).sum(0)
