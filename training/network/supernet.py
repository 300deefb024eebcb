"""The encoder and the decoder (eq. 11, 12), with weights for every choice of a space.

For the whole space this is the supernet. For a space of one architecture it is that model alone,
under the same parameter names, which is how a winner inherits.
"""

import torch
from torch import Tensor, nn

from tutortrace.schemas.architecture import Architecture, Block, GlobalOp, Input, LocalOp
from tutortrace.serving.features.items import Vocabulary
from tutortrace.training.network.inputs import HierarchicalFusion, PlainFusion, embedding
from tutortrace.training.network.operations import Attention, Convolution, FeedForward, Layout
from tutortrace.training.network.shape import Shape
from tutortrace.training.space import DECODER, ENCODER, GLOBAL_OPS, LOCAL_OPS, Space


class Layer(nn.Module):
    """One block (eq. 11). An operation "none" is zero, so its path still adds LN(x)."""

    def __init__(self, space: Space, gene: int, shape: Shape, side: int) -> None:
        super().__init__()
        local, first, second = space.choices[gene : gene + 3]
        convolutions = [LOCAL_OPS[code] for code in local if LOCAL_OPS[code] is not LocalOp.NONE]
        self.local = nn.ModuleDict({op: Convolution(shape, op.kernel) for op in convolutions})
        self.first, self.second = _global_ops(first, shape), _global_ops(second, shape)
        self.cross = Attention(shape) if side == DECODER else None
        self.norm, self.global_norm, self.local_norm = (nn.LayerNorm(shape.width) for _ in range(3))
        self.dropout = nn.Dropout(shape.dropout)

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


def _global_ops(codes: tuple[int, ...], shape: Shape) -> nn.ModuleDict:
    kinds = {GlobalOp.FFN: FeedForward, GlobalOp.ATTENTION: Attention}
    ops = [GLOBAL_OPS[code] for code in codes]
    return nn.ModuleDict({op: kinds[op](shape) for op in ops if op in kinds})


class Stack(nn.Module):
    """The encoder or the decoder: fusion, learned positions, blocks."""

    def __init__(self, space: Space, shape: Shape, side: int) -> None:
        super().__init__()
        fusion = HierarchicalFusion if shape.fusion == "hierarchical" else PlainFusion
        self.fusion = fusion(space.possible_inputs(side), shape)
        self.positions = nn.Parameter(0.02 * torch.randn(shape.window, shape.width))
        self.layers = nn.ModuleList(Layer(space, g, shape, side) for g in space.block_genes(side))

    def forward(
        self,
        embedded: dict[Input, Tensor],
        layout: Layout,
        blocks: tuple[Block, ...],
        encoded: Tensor | None = None,
    ) -> Tensor:
        x = self.fusion(embedded) + nn.functional.embedding(layout.position, self.positions)
        for layer, block in zip(self.layers, blocks, strict=True):
            x = layer(x, layout, block, encoded)
        return x


class Network(nn.Module):
    def __init__(self, space: Space, shape: Shape, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.embeddings = nn.ModuleDict({n: embedding(n, vocabulary, shape) for n in space.inputs})
        self.encoder = Stack(space, shape, ENCODER)
        self.decoder = Stack(space, shape, DECODER)
        self.head = nn.Linear(shape.width, 1)
        nn.init.normal_(self.head.weight, std=0.01)

    def forward(self, tokens: dict[Input, Tensor], cut: Tensor, chosen: Architecture) -> Tensor:
        """Logits, (batch, history + candidates). `cut` is (batch, candidates)."""
        embedded = {name: self.embeddings[name](tokens[name]) for name in chosen.inputs}
        layout = Layout.of(tokens[chosen.inputs[0]].shape[1], cut)
        encoded = self.encoder(
            {n: embedded[n] for n in chosen.encoder_inputs}, layout, chosen.encoder
        )
        selected = {name: embedded[name] for name in chosen.decoder_inputs}
        return self.head(self.decoder(selected, layout, chosen.decoder, encoded)).squeeze(-1)

    def inherit(self, weights: dict[str, Tensor]) -> None:
        """Takes its own weights from those of a larger network."""
        self.load_state_dict({name: weights[name] for name in self.state_dict()})


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())
