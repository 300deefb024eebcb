"""The chosen architecture as one ONNX graph, in which candidates share a pass over the history.

Inputs: one for each selected feature, (batch, history + candidates, ...), and `cut`,
(batch, candidates). Output: `probability`, (batch, candidates). History and candidates are separate
streams here, so whatever history work no candidate reads is left out of the graph. Between
operations a stream is a matrix of (batch * tokens, width), on which a layer is a single node.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from tutortrace.schemas.architecture import Architecture, Block, GlobalOp, LocalOp
from tutortrace.schemas.inputs import Input, Kind
from tutortrace.serving.model.features.items import MISSING, PAD
from tutortrace.serving.model.features.tokens import LIVE_EASINESS_VARIANCE, LIVE_LOGIT
from tutortrace.training.enas.calibration import UNCALIBRATED, Calibration
from tutortrace.training.enas.description import metadata
from tutortrace.training.enas.extensions import PlainFusion, ShortLagNoise, Standardise
from tutortrace.training.enas.model import (
    Attention,
    Categorical,
    Convolution,
    FeedForward,
    HierarchicalFusion,
    Layer,
    Network,
    PairKey,
    Stack,
)
from tutortrace.training.enas.recurrent import KEY_WIDTH, RecurrentPath
from tutortrace.training.runtime.onnx_graph import Graph

HIDDEN = -1e9  # added to the attention score of a token that may not be seen


class Streams(NamedTuple):
    history: str
    candidates: str


class Embedded(NamedTuple):
    """An input before its last affine map, which is folded into the fusion's first."""

    x: str
    weight: Tensor | None  # None where there is no such map
    bias: Tensor


def each(function: Callable[..., str], *streams: Streams) -> Streams:
    return Streams(*map(function, *streams))


@torch.no_grad()
def export(
    members: Sequence[Network], chosen: Architecture, calibration: Calibration = UNCALIBRATED
) -> bytes:
    """The output is the calibrated mean of the members' logits."""
    graph = TokenGraph(chosen.inputs)
    paths = [path for member in members for path in graph.paths(member, chosen)]
    weight = torch.cat([head.weight for _, head in paths], 1) / len(paths)
    bias = torch.stack([head.bias for _, head in paths]).mean(0) + calibration.shift
    output = graph.affine(graph.joined([hidden for hidden, _ in paths]), weight, bias)
    logit = graph.corrected(output, calibration) if chosen.corrects_live else output
    probability = graph.unflat(graph.op("Sigmoid", logit), graph.lengths.candidates)
    meanings = metadata(chosen.inputs)
    return graph.finish("probability", probability, "batch", "candidates", metadata=meanings)


class TokenGraph(Graph):
    """Each method mirrors the `forward` of the module that it is given."""

    def __init__(self, inputs: Sequence[Input]) -> None:
        super().__init__()
        op = self.op
        for name in inputs:
            match name.spec.kind:
                case Kind.VECTOR:
                    self.input(name, np.float32, "batch", "tokens", name.spec.width)
                case Kind.ID_LIST:
                    self.input(name, np.int32, "batch", "tokens", "skills")
                case Kind.ID | Kind.BUCKET:
                    self.input(name, np.int32, "batch", "tokens")
        self.cut = self.input("cut", np.int64, "batch", "candidates")
        self.batch, candidates = self.ops(2, "Split", op("Shape", self.cut), num_outputs=2)
        self.length = op("Shape", inputs[0], start=1, end=2)
        history = op("Sub", self.length, candidates)
        self.lengths, self.sizes = (
            Streams(history, candidates),
            op("Concat", history, candidates, axis=0),
        )
        self.tokens = {
            name: Streams(*self.ops(2, "Split", name, self.sizes, axis=1)) for name in inputs
        }
        steps = op("Range", 0, op("Squeeze", history), 1)
        self.position = Streams(steps, self.cut)
        # (history, history), and (batch, 1, candidates, history)
        cuts = Streams(op("Unsqueeze", steps, [1]), op("Unsqueeze", self.cut, [1, 3]))
        seen = Streams(op("LessOrEqual", steps, cuts.history), op("Less", steps, cuts.candidates))
        self.bias = each(lambda visible: op("Where", visible, 0.0, HIDDEN), seen)
        self.self_and_history = op("Concat", [1], history, axis=0)

    def corrected(self, output: str, calibration: Calibration) -> str:
        """Returns the live logit plus its share of the correction."""
        op, width = self.op, Input.LIVE.spec.width
        live, slopes = self.flat(self.tokens[Input.LIVE].candidates, width), np.zeros((width, 1))
        slopes[[LIVE_LOGIT, LIVE_EASINESS_VARIANCE], 0] = (
            calibration.logit_slope,
            calibration.variance_slope,
        )
        share: float | str = calibration.share_without_id
        if calibration.share_with_id != share:
            item = op("Cast", self.flat(self.tokens[Input.ITEM].candidates, 1), to=7)
            share = op("Where", op("Greater", item, MISSING), calibration.share_with_id, share)
        correction = op("Mul", op("Gemm", live, slopes, output), share)
        return op("Add", op("Slice", live, [LIVE_LOGIT], [LIVE_LOGIT + 1], [1]), correction)

    def flat(self, x: str, width: int) -> str:
        return self.op("Reshape", x, [-1, width])

    def unflat(self, x: str, length: str, *rest: int) -> str:
        """As (batch, length, *rest)."""
        sizes = [self.batch, length, rest] if rest else [self.batch, length]
        return self.op("Reshape", x, self.op("Concat", *sizes, axis=0))

    def joined(self, matrices: Sequence[str]) -> str:
        return self.op("Concat", *matrices, axis=1) if len(matrices) > 1 else matrices[0]

    def at_cut(self, by_cut: str) -> str:
        """Each candidate's row of a (batch, history + 1, width) value."""
        return self.op("GatherND", by_cut, self.op("Unsqueeze", self.cut, [2]), batch_dims=1)

    def paths(self, network: Network, chosen: Architecture) -> list[tuple[str, nn.Linear]]:
        """Returns the candidates' last hidden layer on each path, and the head that reads it."""

        def fused(stack: Stack, inputs: Sequence[Input]) -> Streams:
            def one(*tokens: str) -> str:
                embedded = {
                    name: self.embed(x, name, network.embeddings[name])
                    for name, x in zip(inputs, tokens, strict=True)
                }
                return self.fuse(stack.fusions[chosen.fusion], embedded)

            return each(one, *(self.tokens[name] for name in inputs))

        x_encoder = fused(network.encoder, chosen.encoder_inputs)
        x_decoder = fused(network.decoder, chosen.decoder_inputs)
        paths = []
        if chosen.encoder:
            encoded = self.stack(network.encoder, x_encoder, chosen.encoder, None)
            decoded = self.stack(network.decoder, x_decoder, chosen.decoder, encoded)
            paths.append((decoded.candidates, network.head))
        if chosen.recurrent:
            history, candidates = x_encoder.history, x_decoder.candidates
            hidden = self.recurrent(network.recurrent, history, candidates, chosen)
            paths.append((hidden, network.recurrent.head))
        return paths

    def recurrent(
        self, path: RecurrentPath, history: str, candidates: str, chosen: Architecture
    ) -> str:
        op, answered, x = self.op, self.op("Relu", history), self.op("Relu", candidates)
        # The last history token's outcome is the `credit` of the first candidate.
        end = op("Add", self.lengths.history, [1])
        outcome = self.flat(op("Slice", Input.CREDIT, [1], end, [1]), 1)
        chance: str | float = 0.5
        if chosen.corrects_live:
            live = self.flat(self.tokens[Input.LIVE].history, Input.LIVE.spec.width)
            chance = op("Sigmoid", op("Slice", live, [LIVE_LOGIT], [LIVE_LOGIT + 1], [1]))
        r = op("Mul", op("Sub", outcome, chance), 2.0)
        layers = path.item, path.item_by_surprise, path.outcome
        terms = [answered, op("Mul", answered, r), r, op("Sub", op("Mul", outcome, 2.0), 1.0)]
        steps = self.unflat(self.joint(layers, terms), self.lengths.history, -1)
        width, after_zero = path.lstm.hidden_size, [0, 1, 0, 0, 0, 0]
        state = self.flat(self.at_cut(op("Pad", self.lstm(path.lstm, steps), after_zero)), width)

        scale = KEY_WIDTH**-0.5
        queries = self.affine(x, scale * path.key.weight, scale * path.key.bias)
        queries = self.unflat(queries, self.lengths.candidates, -1)
        keys = self.unflat(self.pointwise(answered, path.key), self.lengths.history, -1)
        scores = op("MatMul", queries, op("Transpose", op("Pad", keys, after_zero), perm=[0, 2, 1]))
        rows = op("Range", 0, op("Squeeze", end), 1)
        is_seen = op("LessOrEqual", rows, op("Unsqueeze", self.cut, [2]))
        weights = op("Softmax", op("Where", is_seen, scores, HIDDEN))
        recalled = self.flat(op("MatMul", weights, op("Pad", steps, after_zero)), width)

        product = op("Mul", state, self.pointwise(x, path.query))
        hidden = self.joint(path.hidden, [x, state, product, recalled])
        hidden = op(
            "Mul", op("Mul", hidden, op("Sigmoid", hidden)), self.joint(path.gate, [x, state])
        )
        return op("Add", hidden, self.pointwise(hidden, path.residual, nn.ReLU()))

    def joint(self, layers: Iterable[Any], xs: Sequence[str]) -> str:
        """The sum of a layer on each matrix, as one product. Only the first layer has a bias."""
        first, *others = layers
        weight = torch.cat([layer.weight for layer in (first, *others)], 1)
        return self.affine(self.joined(xs), weight, first.bias)

    def lstm(self, module: nn.LSTM, history: str) -> str:
        """Returns the state after each step. Both are (batch, history, width)."""
        op, width = self.op, module.hidden_size
        # torch orders the gates i, f, c, o, and ONNX i, o, f, c.
        order = np.arange(4 * width).reshape(4, width)[[0, 3, 1, 2]].ravel()
        inputs, hidden, *biases = (weight[order][None] for weight in module.parameters())
        steps = op("Transpose", history, perm=[1, 0, 2])
        states = op("LSTM", steps, inputs, hidden, torch.cat(biases, 1), hidden_size=width)
        return op("Transpose", op("Squeeze", states, [1]), perm=[1, 0, 2])

    def embed(self, x: str, name: Input, module: nn.Module) -> Embedded:
        if not isinstance(module, Categorical):
            *earlier, last = module if isinstance(module, nn.Sequential) else [module]
            if not isinstance(last, nn.Linear):
                raise _not_exportable(last)
            weight: Tensor = last.weight
            bias: Tensor = last.bias
            for layer in earlier:
                if isinstance(layer, Standardise):
                    weight = weight * layer.scale
                    bias = bias - weight @ layer.centre
                elif not isinstance(layer, ShortLagNoise):
                    raise _not_exportable(layer)
            return Embedded(self.flat(x, name.spec.width), weight, bias)
        vectors = self.op("Gather", module.table, x)
        if name.spec.kind is Kind.ID_LIST:
            held = self.op("Cast", self.op("Greater", self.op("Cast", x, to=7), PAD), to=1)
            share = self.op("Div", held, self.op("ReduceSum", held, [2]))
            weighted = self.op("Mul", vectors, self.op("Unsqueeze", share, [3]))
            vectors = self.op("ReduceSum", weighted, [2], keepdims=0)
        vectors, widen = self.flat(vectors, module.table.shape[1]), module.widen
        if isinstance(widen, nn.Linear):
            return Embedded(vectors, widen.weight, widen.bias)
        return Embedded(vectors, None, torch.zeros_like(module.table[0]))

    def pointwise(self, x: str, *modules: nn.Module) -> str:
        for module in modules:
            match module:
                case nn.Linear():
                    x = self.affine(x, module.weight, module.bias)
                case nn.ReLU():
                    x = self.op("Relu", x)
                case nn.LayerNorm():
                    x = self.op("LayerNormalization", x, module.weight, module.bias)
                case _:
                    raise _not_exportable(module)
        return x

    def through(self, x: Streams, *modules: nn.Module) -> Streams:
        return each(lambda stream: self.pointwise(stream, *modules), x)

    def add(self, a: Streams, b: Streams) -> Streams:
        return each(lambda *pair: self.op("Add", *pair), a, b)

    def fuse(self, fusion: nn.Module, embedded: dict[Input, Embedded]) -> str:
        if isinstance(fusion, PlainFusion) and fusion.maps:
            full = {name: self.summed([embedding]) for name, embedding in embedded.items()}
            return self.op("Sum", *(self.pointwise(x, fusion.maps[n]) for n, x in full.items()))
        if not isinstance(fusion, HierarchicalFusion) or len(embedded) == 1:
            return self.summed(list(embedded.values()))
        pairs = fusion.among(embedded)
        biases = {key: pair.bias.clone() for key, pair in pairs.items()}
        halves: dict[tuple[PairKey, Input], str] = {}
        for name, embedding in embedded.items():
            keys, weight = fusion.halves(name, pairs)
            for key, bias in zip(keys, (weight @ embedding.bias).chunk(len(keys)), strict=True):
                biases[key] += bias
            weight = weight if embedding.weight is None else weight @ embedding.weight
            product = self.affine(embedding.x, weight)
            split = self.ops(len(keys), "Split", product, axis=1, num_outputs=len(keys))
            halves |= {(key, name): half for key, half in zip(keys, split, strict=True)}
        sides = [self.op("Concat", *(halves[k, k[i]] for k in pairs), axis=1) for i in (0, 1)]
        fused = self.op(
            "Tanh", self.op("Add", self.op("Add", *sides), torch.cat([*biases.values()]))
        )
        return self.affine(fused, torch.cat([pair.out for pair in pairs.values()], 1))

    def summed(self, embedded: Sequence[Embedded]) -> str:
        """The inputs' last affine maps and their sum are one product."""
        terms = [x for x, weight, _ in embedded if weight is None]
        if narrow := [(x, weight) for x, weight, _ in embedded if weight is not None]:
            xs, weights = zip(*narrow, strict=True)
            bias = torch.stack([embedding.bias for embedding in embedded]).sum(0)
            terms.append(self.affine(self.joined(xs), torch.cat(weights, 1), bias))
        return self.op("Sum", *terms)

    def stack(
        self, stack: Stack, fused: Streams, blocks: tuple[Block, ...], encoded: Streams | None
    ) -> Streams:
        def positioned(x: str, length: str, position: str) -> str:
            x = self.op(
                "Add", self.unflat(x, length, -1), self.op("Gather", stack.positions, position)
            )
            return self.flat(x, stack.positions.shape[1])

        x = each(positioned, fused, self.lengths, self.position)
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
        if chosen in (LocalOp.NONE, GlobalOp.NONE):
            return x
        match ops[chosen]:
            case FeedForward() as ffn:
                return self.add(x, self.through(x, ffn.up, nn.ReLU(), ffn.down))
            case Convolution() as convolution:
                return self.add(x, self.convolution(convolution, x))
            case Attention() as attention:
                return self.add(x, self.attention(attention, x, x))
        raise _not_exportable(ops[chosen])

    def convolution(self, module: Convolution, x: Streams) -> Streams:
        """Uses slices and a product, since cuDNN plans a Conv anew at each change of shape."""
        op, width, count = self.op, module.current.out_features, module.taps
        padded = op("Pad", self.unflat(x.history, self.lengths[0], -1), [0, count, 0, 0, 0, 0])
        ends = [*range(1 - count, 0), np.iinfo(np.int64).max]
        shifted = [op("Slice", padded, [tap], [end], [1]) for tap, end in enumerate(ends)]
        weight = module.earlier.weight.transpose(1, 2).flatten(1)  # (width, taps * width)
        earlier = self.affine(op("Concat", *shifted, axis=2), weight)  # (batch, history + 1, width)
        taps = Streams(self.op("Slice", earlier, [0], [-1], [1]), self.at_cut(earlier))
        taps = each(lambda stream: self.flat(stream, width), taps)
        return self.through(
            self.add(taps, self.through(x, module.current)), nn.ReLU(), module.project
        )

    def attention(self, module: Attention, x: Streams, source: Streams) -> Streams:
        """The keys' bias moves every score alike, and the values' joins that of the output."""
        op, width = self.op, module.query.out_features
        by_head = [0, 2, 1, 3]  # (batch, heads, tokens, width / heads)

        def heads(x: Streams, order: list[int], *weights: Tensor) -> Streams:
            def one(stream: str, length: str) -> str:
                split = self.unflat(self.affine(stream, *weights), length, module.heads, -1)
                return op("Transpose", split, perm=order)

            return each(one, x, self.lengths)

        scale = (width / module.heads) ** -0.5
        q = heads(x, by_head, scale * module.query.weight, scale * module.query.bias)
        v = heads(source, by_head, module.value.weight)
        keys = heads(source, [0, 2, 3, 1], module.key.weight).history
        scores = self.add(each(lambda queries: op("MatMul", queries, keys), q), self.bias)
        with_self = op("Mul", q.candidates, heads(source, by_head, module.key.weight).candidates)
        together = op("Concat", op("ReduceSum", with_self, [3]), scores.candidates, axis=3)
        to_self, to_history = self.ops(
            2, "Split", op("Softmax", together), self.self_and_history, axis=3
        )
        mixed = Streams(
            op("MatMul", op("Softmax", scores.history), v.history),
            op("Add", op("Mul", to_self, v.candidates), op("MatMul", to_history, v.history)),
        )
        merged = each(lambda stream: self.flat(op("Transpose", stream, perm=by_head), width), mixed)
        bias = module.out(module.value.bias)
        return each(lambda stream: self.affine(stream, module.out.weight, bias), merged)


def _not_exportable(module: nn.Module) -> NotImplementedError:
    return NotImplementedError(f"{type(module).__name__} cannot be exported to ONNX.")
