"""ENAS-KT (Yang et al. 2023), equations 6 to 15, in the paper's order.

Whatever goes beyond the paper is reached through `extensions` and `recurrent`.
"""

from collections.abc import Collection, Sequence
from itertools import combinations, compress
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional

from tutortrace.schemas.architecture import Architecture, Block, Fusion, GlobalOp, LocalOp
from tutortrace.schemas.inputs import Input, Kind
from tutortrace.serving.model.features.items import PAD, Vocabulary
from tutortrace.training.enas import extensions
from tutortrace.training.enas.config import ModelConfig
from tutortrace.training.enas.extensions import Layout
from tutortrace.training.enas.recurrent import RecurrentPath

if TYPE_CHECKING:
    from tutortrace.training.enas.space import Space

ENCODER, DECODER = 0, 1

# Eq. 6 and 7: an embedding for each input.


class Categorical(nn.Module):
    """Eq. 6. A padded list of codes gets the mean of their embeddings."""

    def __init__(self, size: int, width: int, id_width: int | None, id_dropout: float) -> None:
        super().__init__()
        self.dropout = extensions.IdDropout(id_dropout)
        # The table starts small, so that a code which training never met adds almost nothing.
        self.table = nn.Parameter(0.02 * torch.randn(size, id_width or width))
        self.widen = nn.Linear(id_width, width) if id_width else nn.Identity()

    def forward(self, codes: Tensor) -> Tensor:
        codes = self.dropout(codes)
        if codes.dim() == 2:
            return self.widen(functional.embedding(codes, self.table))
        lists = codes.flatten(0, 1)  # (batch * tokens, skills)
        means = functional.embedding_bag(lists, self.table, mode="mean", padding_idx=PAD)
        return self.widen(means.unflatten(0, codes.shape[:2]))


def embedding(name: Input, vocabulary: Vocabulary, config: ModelConfig) -> nn.Module:
    if name.spec.kind is not Kind.VECTOR:
        has_many_codes = name.spec.id_decay or name.spec.highest > 1
        id_width = config.id_width if has_many_codes else None
        id_dropout = config.id_dropout if name.spec.id_dropout else 0.0
        return Categorical(vocabulary.size(name), config.width, id_width, id_dropout)
    if name.spec.in_paper:
        return nn.Linear(name.spec.width, config.width)  # eq. 7
    return extensions.vector_embedding(name, config)


# Eq. 8 and 9: each side selects at least one input.


def select(embedded: dict[Input, Tensor], selected: Sequence[Input]) -> dict[Input, Tensor]:
    """Eq. 9. `Architecture` holds the bits of eq. 8 as the names of the selected inputs."""
    return {name: embedded[name] for name in selected}


# Eq. 10: hierarchical fusion of the selected inputs.


class Pair(nn.Module):
    """W_ij of eq. 10 in its two halves, and the pair's slice of W_out."""

    def __init__(self, width: int, pair_width: int, bias: bool) -> None:
        super().__init__()
        self.halves = nn.Parameter(torch.randn(2, pair_width, width) * (2 * width) ** -0.5)
        self.bias = nn.Parameter(torch.zeros(pair_width), requires_grad=bias)  # eq. 10 has none
        self.out = nn.Parameter(torch.randn(width, pair_width) * pair_width**-0.5 / 2)


PairKey = tuple[Input, Input]
Pairs = dict[PairKey, Pair]


class HierarchicalFusion(nn.Module):
    """Eq. 10. Pairs that are not selected would be zeros, so they are never computed."""

    def __init__(self, inputs: Sequence[Input], config: ModelConfig) -> None:
        super().__init__()
        self.pairs = {
            (a, b): Pair(config.width, config.pair_width or config.width, config.pair_bias)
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
        keys = [key for key in pairs if name in key]
        return keys, torch.cat([pairs[key].halves[key.index(name)] for key in keys])

    def forward(self, embedded: dict[Input, Tensor]) -> Tensor:
        if len(embedded) == 1:
            return next(iter(embedded.values()))
        pairs = self.among(embedded)
        halves: dict[tuple[PairKey, Input], Tensor] = {}
        for name, vectors in embedded.items():
            keys, weight = self.halves(name, pairs)
            products = functional.linear(vectors, weight).chunk(len(keys), dim=-1)
            halves |= {(key, name): half for key, half in zip(keys, products, strict=True)}
        left, right = (torch.cat([halves[key, key[i]] for key in pairs], -1) for i in (0, 1))
        fused = torch.tanh(left + right + torch.cat([pair.bias for pair in pairs.values()]))
        return functional.linear(fused, torch.cat([pair.out for pair in pairs.values()], 1))


def fusion(kind: Fusion, inputs: Sequence[Input], config: ModelConfig) -> nn.Module:
    if kind is Fusion.HIERARCHICAL:
        return HierarchicalFusion(inputs, config)
    return extensions.PlainFusion(inputs, config.width, concatenates=kind is Fusion.CONCATENATE)


# Eq. 11: the operations, and the block that joins a global and a local path.


class FeedForward(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.up = nn.Linear(config.width, config.width)
        self.down = nn.Linear(config.width, config.width)

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        return self.down(self.up(x).relu())


class Convolution(nn.Module):
    """A causal convolution, ReLU, then a 1x1 projection."""

    def __init__(self, config: ModelConfig, kernel: int) -> None:
        super().__init__()
        self.taps = kernel - 1
        self.earlier = nn.Conv1d(config.width, config.width, self.taps, bias=False)
        self.current = nn.Linear(config.width, config.width)
        self.project = nn.Linear(config.width, config.width)

    def forward(self, x: Tensor, layout: Layout) -> Tensor:
        history = x[:, : layout.history].transpose(1, 2)  # (batch, width, history)
        # (batch, history + 1, width): what the taps before each possible cut add up to
        earlier = self.earlier(functional.pad(history, (self.taps, 0))).transpose(1, 2)
        return self.project((layout.at_cut(earlier) + self.current(x)).relu())


class Attention(nn.Module):
    """Causal multi-head attention, over `x` itself or over the encoder's output."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.query, self.key, self.value, self.out = (
            nn.Linear(config.width, config.width) for _ in range(4)
        )

    def forward(self, x: Tensor, layout: Layout, source: Tensor | None = None) -> Tensor:
        source = x if source is None else source
        q, k, v = (  # each (batch, heads, tokens, width / heads)
            projected.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for projected in (self.query(x), self.key(source), self.value(source))
        )
        n = layout.history
        mixed = functional.scaled_dot_product_attention(
            q[:, :, :n], k[:, :, :n], v[:, :, :n], is_causal=True
        )
        if layout.candidate_bias is not None:
            candidates = extensions.attend_from_candidates(q, k, v, n, layout.candidate_bias)
            mixed = torch.cat([mixed, candidates], 2)
        return self.out(mixed.transpose(1, 2).flatten(2))


class Layer(nn.Module):
    """One block (eq. 11). An operation "none" is zero, so its path still adds LN(x)."""

    def __init__(self, codes: Sequence[tuple[int, ...]], config: ModelConfig, side: int) -> None:
        super().__init__()
        local, first, second = codes
        convolutions = [LOCAL_OPS[code] for code in local if LOCAL_OPS[code] is not LocalOp.NONE]
        self.local = nn.ModuleDict({op: Convolution(config, op.kernel) for op in convolutions})
        self.first, self.second = _global_ops(first, config), _global_ops(second, config)
        self.cross = Attention(config) if side == DECODER else None
        self.norm, self.global_norm, self.local_norm = (
            nn.LayerNorm(config.width) for _ in range(3)
        )
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, x: Tensor, layout: Layout, block: Block, encoded: Tensor | None) -> Tensor:
        def plus(x: Tensor, ops: nn.ModuleDict, op: LocalOp | GlobalOp) -> Tensor:
            none = op in (LocalOp.NONE, GlobalOp.NONE)
            return x if none else x + self.dropout(ops[op](x, layout))

        x = self.norm(x)
        g = self.global_norm(plus(x, self.first, block.first))
        if self.cross is not None:
            g = g + self.dropout(self.cross(g, layout, encoded))
        h = g + self.local_norm(plus(x, self.local, block.local))
        return plus(h, self.second, block.second)


def _global_ops(codes: tuple[int, ...], config: ModelConfig) -> nn.ModuleDict:
    kinds = {GlobalOp.FFN: FeedForward, GlobalOp.ATTENTION: Attention}
    ops = [GLOBAL_OPS[code] for code in codes]
    return nn.ModuleDict({op: kinds[op](config) for op in ops if op in kinds})


# Eq. 12: the encoder and the decoder.


class Stack(nn.Module):
    """The encoder or the decoder: fusion, learned positions, blocks."""

    def __init__(self, space: "Space", config: ModelConfig, side: int) -> None:
        super().__init__()
        inputs, blocks = space.possible_inputs(side), space.possible_operations(side)
        self.fusions = nn.ModuleDict({kind: fusion(kind, inputs, config) for kind in space.fusions})
        self.layers = nn.ModuleList(Layer(codes, config, side) for codes in blocks)
        if blocks:
            self.positions = nn.Parameter(0.02 * torch.randn(config.window, config.width))

    def fuse(self, embedded: dict[Input, Tensor], inputs: Sequence[Input], kind: Fusion) -> Tensor:
        return self.fusions[kind](select(embedded, inputs))

    def forward(
        self, x: Tensor, layout: Layout, blocks: tuple[Block, ...], encoded: Tensor | None = None
    ) -> Tensor:
        x = x + functional.embedding(layout.position, self.positions)
        for layer, block in zip(self.layers, blocks, strict=True):
            x = layer(x, layout, block, encoded)
        return x


class Network(nn.Module):
    """Eq. 12. Over a whole space this is the supernet.

    Over one architecture it has the same parameter names, which is how a winner inherits.
    """

    def __init__(self, space: "Space", config: ModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.embeddings = nn.ModuleDict({n: embedding(n, vocabulary, config) for n in space.inputs})
        self.encoder = Stack(space, config, ENCODER)
        self.decoder = Stack(space, config, DECODER)
        if self.decoder.layers:
            self.head = extensions.output_layer(config.width)
        if space.has_recurrent_path:
            self.recurrent = RecurrentPath(config)

    def forward(self, tokens: dict[Input, Tensor], cut: Tensor, chosen: Architecture) -> Tensor:
        """Logits, (batch, history + candidates). `cut` is (batch, candidates)."""
        embedded = {name: self.embeddings[name](tokens[name]) for name in chosen.embedded}
        x_encoder = x_decoder = self.encoder.fuse(embedded, chosen.encoder_inputs, chosen.fusion)
        if chosen.fusion is not Fusion.SUM or chosen.decoder_inputs != chosen.encoder_inputs:
            x_decoder = self.decoder.fuse(embedded, chosen.decoder_inputs, chosen.fusion)
        layout, paths = Layout.of(x_encoder.shape[1], cut), []
        live = extensions.live_logit(tokens, chosen)
        if chosen.encoder:
            encoded = self.encoder(x_encoder, layout, chosen.encoder)
            paths.append(self.head(self.decoder(x_decoder, layout, chosen.decoder, encoded)))
        if chosen.recurrent:
            paths.append(self.recurrent(x_encoder, x_decoder, tokens[Input.CREDIT], live, layout))
        return live + torch.cat(paths, -1).mean(-1)


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


# Eq. 13, the validation AUC that the search maximises, is `SearchSettings.fitness`.

# Eq. 14: an architecture as a vector of integers.

Genome = tuple[int, ...]
LOCAL_OPS, GLOBAL_OPS = list(LocalOp), list(GlobalOp)  # by code


def encode(architecture: Architecture, inputs: Sequence[Input]) -> Genome:
    """Returns a bit for each input of the encoder, then of the decoder, then each block's codes."""
    sides = architecture.encoder_inputs, architecture.decoder_inputs
    genes = [int(name in selected) for selected in sides for name in inputs]
    for block in architecture.encoder + architecture.decoder:
        genes.append(LOCAL_OPS.index(block.local))
        genes += [GLOBAL_OPS.index(block.first), GLOBAL_OPS.index(block.second)]
    return tuple(genes)


def decode(genome: Genome, inputs: Sequence[Input]) -> Architecture:
    count = len(inputs)
    codes = genome[2 * count :]
    blocks = tuple(
        Block(local=LOCAL_OPS[lo], first=GLOBAL_OPS[go1], second=GLOBAL_OPS[go2])
        for lo, go1, go2 in zip(codes[::3], codes[1::3], codes[2::3], strict=True)
    )
    return Architecture(
        encoder_inputs=tuple(compress(inputs, genome[:count])),
        decoder_inputs=tuple(compress(inputs, genome[count : 2 * count])),
        encoder=blocks[: len(blocks) // 2],
        decoder=blocks[len(blocks) // 2 :],
    )


# Eq. 15: the three sub-models that one update of the supernet trains.

ALL_GLOBAL = Block(local=LocalOp.NONE, first=GlobalOp.ATTENTION, second=GlobalOp.FFN)
ALL_LOCAL = Block(local=LocalOp.CONV3, first=GlobalOp.NONE, second=GlobalOp.NONE)


def sandwich(first: Architecture, second: Architecture, third: Architecture) -> list[Architecture]:
    """Makes the all-global, the all-local and the random sub-model from three random ones."""
    return [with_blocks(first, ALL_GLOBAL), with_blocks(second, ALL_LOCAL), third]


def with_blocks(architecture: Architecture, block: Block) -> Architecture:
    blocks = (block,) * len(architecture.encoder)
    return architecture.model_copy(update={"encoder": blocks, "decoder": blocks})
