"""The chosen architecture as one ONNX graph, in which candidates share a pass over the history.

Inputs: one for each selected feature, (batch, history + candidates, ...), and `cut`,
(batch, candidates). Output: `probability`, (batch, candidates). History and candidates are separate
streams here, so whatever history work no candidate reads is left out of the graph.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from tutortrace.schemas.architecture import Architecture, Block, Input
from tutortrace.serving.features.items import PAD
from tutortrace.serving.features.tokens import WIDTHS
from tutortrace.training.network.inputs import Categorical, HierarchicalFusion, PairKey, PlainFusion
from tutortrace.training.network.operations import Attention, Convolution, FeedForward
from tutortrace.training.network.supernet import Layer, Network, Stack
from tutortrace.training.onnx_graph import Graph

HIDDEN = -1e9  # added to the attention score of a token that may not be seen


class Streams(NamedTuple):
    history: str
    candidates: str


def each(function: Callable[..., str], *streams: Streams) -> Streams:
    return Streams(*map(function, *streams))


@torch.no_grad()
def export(
    members: Sequence[Network], chosen: Architecture, scale: float = 1.0, shift: float = 0.0
) -> bytes:
    """The probability is sigmoid(scale * the members' mean logit + shift)."""
    graph = TokenGraph(chosen.inputs)
    logits = [graph.network(member, chosen, scale / len(members)) for member in members]
    return graph.probability(graph.op("Add", graph.op("Sum", *logits), shift))


class TokenGraph(Graph):
    """Each method mirrors the `forward` of the module that it is given."""

    def __init__(self, inputs: Sequence[Input]) -> None:
        super().__init__()
        op = self.op
        for name in inputs:
            if name in WIDTHS:
                self.input(name, np.float32, "batch", "tokens", WIDTHS[name])
            else:
                self.input(name, np.int32, "batch", "tokens", *["skills"] * (name is Input.SKILLS))
        self.cut = self.input("cut", np.int64, "batch", "candidates")
        candidates = op("Shape", self.cut, start=1, end=2)
        history = op("Sub", op("Shape", inputs[0], start=1, end=2), candidates)
        sizes = op("Concat", history, candidates, axis=0)
        self.tokens = {name: Streams(*self.ops(2, "Split", name, sizes, axis=1)) for name in inputs}
        steps = op("Range", 0, op("Squeeze", history), 1)
        self.position = Streams(steps, self.cut)
        seen = Streams(
            op("LessOrEqual", steps, op("Unsqueeze", steps, [1])),  # (history, history)
            op("Less", steps, op("Unsqueeze", self.cut, [1, 3])),  # (batch, 1, candidates, history)
        )
        self.hidden = each(lambda visible: op("Where", visible, 0.0, HIDDEN), seen)
        self.own_and_history = op("Concat", [1], history, axis=0)

    def probability(self, logit: str) -> bytes:
        squeezed = self.op("Squeeze", self.op("Sigmoid", logit), [2])
        return self.finish("probability", squeezed, "batch", "candidates")

    def at_cut(self, by_cut: str) -> str:
        """Each candidate's row of a (batch, history + 1, width) value."""
        return self.op("GatherND", by_cut, self.op("Unsqueeze", self.cut, [2]), batch_dims=1)

    def network(self, network: Network, chosen: Architecture, scale: float) -> str:
        embedded = {
            name: Streams(*(self.embed(x, name, network.embeddings[name]) for x in streams))
            for name, streams in self.tokens.items()
        }
        sources = {name: embedded[name] for name in chosen.encoder_inputs}
        encoded = self.stack(network.encoder, sources, chosen.encoder, None)
        sources = {name: embedded[name] for name in chosen.decoder_inputs}
        decoded = self.stack(network.decoder, sources, chosen.decoder, encoded)
        return self.linear(decoded.candidates, network.head, scale)

    def embed(self, x: str, name: Input, module: nn.Module) -> str:
        if not isinstance(module, Categorical):
            return self.pointwise(x, module)
        vectors = self.op("Gather", module.table, x)
        if name is Input.SKILLS:
            held = self.op("Cast", self.op("Greater", self.op("Cast", x, to=7), PAD), to=1)
            share = self.op("Div", held, self.op("ReduceSum", held, [2]))
            weighted = self.op("Mul", vectors, self.op("Unsqueeze", share, [3]))
            vectors = self.op("ReduceSum", weighted, [2], keepdims=0)
        return self.pointwise(vectors, module.widen)

    def pointwise(self, x: str, *modules: nn.Module) -> str:
        for module in modules:
            match module:
                case nn.Linear():
                    x = self.linear(x, module)
                case nn.ReLU():
                    x = self.op("Relu", x)
                case nn.LayerNorm():
                    x = self.op("LayerNormalization", x, module.weight, module.bias)
                case nn.Sequential():
                    x = self.pointwise(x, *module)
                case _:
                    assert isinstance(module, nn.Identity), module
        return x

    def through(self, x: Streams, *modules: nn.Module) -> Streams:
        return each(lambda stream: self.pointwise(stream, *modules), x)

    def add(self, a: Streams, b: Streams) -> Streams:
        return each(lambda *pair: self.op("Add", *pair), a, b)

    def fuse(self, fusion: HierarchicalFusion | PlainFusion, embedded: dict[Input, str]) -> str:
        if isinstance(fusion, PlainFusion):
            return self.op("Sum", *(self.pointwise(x, fusion.maps[n]) for n, x in embedded.items()))
        if len(embedded) == 1:
            return next(iter(embedded.values()))
        pairs = fusion.among(embedded)
        halves: dict[tuple[PairKey, Input], str] = {}
        for name, x in embedded.items():
            own, weight = fusion.halves(name, pairs)
            product = self.op("MatMul", x, weight.T)
            parts = self.ops(len(own), "Split", product, axis=2, num_outputs=len(own))
            halves |= {(key, name): part for key, part in zip(own, parts, strict=True)}
        sides = [self.op("Concat", *(halves[k, k[i]] for k in pairs), axis=2) for i in (0, 1)]
        bias = torch.cat([pair.bias for pair in pairs.values()])
        fused = self.op("Tanh", self.op("Add", self.op("Add", *sides), bias))
        return self.op("MatMul", fused, torch.cat([pair.out for pair in pairs.values()], 1).T)

    def stack(
        self,
        stack: Stack,
        embedded: dict[Input, Streams],
        blocks: tuple[Block, ...],
        encoded: Streams | None,
    ) -> Streams:
        x = each(
            lambda *own: self.fuse(stack.fusion, dict(zip(embedded, own, strict=True))),
            *embedded.values(),
        )
        x = self.add(x, each(lambda at: self.op("Gather", stack.positions, at), self.position))
        for layer, block in zip(stack.layers, blocks, strict=True):
            assert isinstance(layer, Layer)
            x = self.through(x, layer.norm)
            g = self.through(self.plus(x, layer.first, block.first), layer.global_norm)
            if layer.cross and encoded:
                g = self.add(g, self.attention(layer.cross, g, encoded))
            h = self.add(g, self.through(self.plus(x, layer.local, block.local), layer.local_norm))
            x = self.plus(h, layer.second, block.second)
        return x

    def plus(self, x: Streams, ops: nn.ModuleDict, chosen: Any) -> Streams:
        match dict(ops).get(chosen):
            case FeedForward() as ffn:
                return self.add(x, self.through(x, ffn.up, nn.ReLU(), ffn.down))
            case Convolution() as convolution:
                return self.add(x, self.convolution(convolution, x))
            case Attention() as attention:
                return self.add(x, self.attention(attention, x, x))
        return x

    def convolution(self, module: Convolution, x: Streams) -> Streams:
        channels = self.op("Transpose", x.history, perm=[0, 2, 1])
        earlier = self.op("Conv", channels, module.earlier.weight, pads=[module.taps, 0])
        earlier = self.op("Transpose", earlier, perm=[0, 2, 1])  # (batch, history + 1, width)
        taps = Streams(self.op("Slice", earlier, [0], [-1], [1]), self.at_cut(earlier))
        return self.through(self.add(taps, self.through(x, module.own)), nn.ReLU(), module.project)

    def attention(self, module: Attention, x: Streams, source: Streams) -> Streams:
        op, width = self.op, module.query.out_features

        def heads(stream: str, layer: nn.Linear, order: list[int], scale: float = 1.0) -> str:
            split = op("Reshape", self.linear(stream, layer, scale), [0, 0, module.heads, -1])
            return op("Transpose", split, perm=order)

        by_head = [0, 2, 1, 3]  # (batch, heads, tokens, width / heads)
        q = each(lambda s: heads(s, module.query, by_head, (width / module.heads) ** -0.5), x)
        v = each(lambda s: heads(s, module.value, by_head), source)
        keys = heads(source.history, module.key, [0, 2, 3, 1])
        scores = self.add(each(lambda asking: op("MatMul", asking, keys), q), self.hidden)
        own = op("Mul", q.candidates, heads(source.candidates, module.key, by_head))
        together = op("Concat", op("ReduceSum", own, [3]), scores.candidates, axis=3)
        to_self, to_history = self.ops(
            2, "Split", op("Softmax", together), self.own_and_history, axis=3
        )
        mixed = Streams(
            op("MatMul", op("Softmax", scores.history), v.history),
            op("Add", op("Mul", to_self, v.candidates), op("MatMul", to_history, v.history)),
        )
        merged = each(lambda s: op("Reshape", op("Transpose", s, perm=by_head), [0, 0, -1]), mixed)
        return self.through(merged, module.out)
