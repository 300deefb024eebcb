"""The chosen architecture as one ONNX graph, in which candidates share a pass over the history.

Inputs: one for each selected feature, (batch, history + candidates, ...), and `cut`,
(batch, candidates). Output: `probability`, (batch, candidates). History and candidates are separate
streams here, so whatever history work no candidate reads is left out of the graph. Between
operations a stream is a matrix of (batch * tokens, width), on which a layer is a single node.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from tutortrace.schemas.architecture import Architecture, Block, GlobalOp, LocalOp
from tutortrace.schemas.inputs import Input, Kind
from tutortrace.serving.model.features.items import MISSING, PAD
from tutortrace.serving.model.features.tokens import LIVE_EASINESS_VARIANCE, LIVE_LOGIT
from tutortrace.training.enas.calibration import UNCALIBRATED, Calibration
from tutortrace.training.enas.cost import reads_history
from tutortrace.training.enas.extensions import DirectPath, PlainFusion, ShortLagNoise, Standardise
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
from tutortrace.training.enas.perceptron import PERCEPTRON_SHARE, Perceptron
from tutortrace.training.runtime.onnx_graph import Graph

HIDDEN = -1e9  # added to the attention score of a token that may not be seen


class Streams(NamedTuple):
    history: str
    candidates: str


class Embedded(NamedTuple):
    """An input before its last linear map, which is folded into the fusion's first."""

    x: str
    last: nn.Linear | None


def each(function: Callable[..., str], *streams: Streams) -> Streams:
    return Streams(*map(function, *streams))


@torch.no_grad()
def export(
    members: Sequence[Network],
    chosen: Architecture,
    perceptron: Perceptron | None = None,
    calibration: Calibration = UNCALIBRATED,
) -> bytes:
    """The output that is calibrated is the mean of the members', mixed with the perceptron's."""
    graph = TokenGraph(chosen.inputs, members[0].slopes)
    return graph.ensemble(members, chosen, perceptron, calibration)


class TokenGraph(Graph):
    """Each method mirrors the `forward` of the module that it is given."""

    def __init__(self, inputs: Sequence[Input], slopes: Tensor | None = None) -> None:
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
        self._shapes: dict[tuple[object, ...], str] = {}
        self.tokens = {
            name: Streams(*self.ops(2, "Split", name, self.sizes, axis=1)) for name in inputs
        }
        steps = op("Range", 0, op("Squeeze", history), 1)
        self.position = Streams(steps, self.cut)
        # (history, history), and (batch, 1, candidates, history)
        cuts = Streams(op("Unsqueeze", steps, [1]), op("Unsqueeze", self.cut, [1, 3]))
        seen = Streams(op("LessOrEqual", steps, cuts.history), op("Less", steps, cuts.candidates))

        def bias(visible: str, cut: str) -> str:
            if slopes is None:
                return op("Where", visible, 0.0, HIDDEN)
            offset = op("Cast", op("Sub", steps, cut), to=1)
            return op("Mul", op("Where", visible, offset, HIDDEN), slopes)

        self.bias = each(bias, seen, cuts)
        self.own_and_history = op("Concat", [1], history, axis=0)

    def ensemble(
        self,
        members: Sequence[Network],
        chosen: Architecture,
        perceptron: Perceptron | None,
        calibration: Calibration,
    ) -> bytes:
        share = PERCEPTRON_SHARE if perceptron else 0.0
        outputs = [self.network(member, chosen, (1 - share) / len(members)) for member in members]
        if perceptron:
            path, embeddings = perceptron.direct, perceptron.embeddings
            outputs.append(self.direct(path, embeddings, perceptron.inputs, share))
        output = self.op("Add", self.op("Sum", *outputs), calibration.shift)
        return self.probability(
            self.corrected(output, calibration) if chosen.corrects_live else output
        )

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

    def probability(self, logit: str) -> bytes:
        shaped = self.unflat(self.op("Sigmoid", logit), self.lengths.candidates)
        return self.finish("probability", shaped, "batch", "candidates")

    def flat(self, x: str, width: int) -> str:
        return self.op("Reshape", x, [-1, width])

    def unflat(self, x: str, length: str, *rest: int) -> str:
        """As (batch, length, *rest)."""
        if (key := (length, *rest)) not in self._shapes:
            sizes = [self.batch, length, rest] if rest else [self.batch, length]
            self._shapes[key] = self.op("Concat", *sizes, axis=0)
        return self.op("Reshape", x, self._shapes[key])

    def at_cut(self, by_cut: str) -> str:
        """Each candidate's row of a (batch, history + 1, width) value."""
        return self.op("GatherND", by_cut, self.op("Unsqueeze", self.cut, [2]), batch_dims=1)

    def network(self, network: Network, chosen: Architecture, scale: float) -> str:
        whole = {name: self.embed(name, name, network.embeddings[name]) for name in chosen.embedded}
        fused = self.fuse(network.encoder.fusion, {n: whole[n] for n in chosen.encoder_inputs})
        encoded = self.stack(network.encoder, self.split(fused), chosen.encoder, None)
        if any(map(reads_history, chosen.decoder)):
            sources = {name: whole[name] for name in chosen.decoder_inputs}
            x = self.split(self.fuse(network.decoder.fusion, sources))
        else:
            sources = {
                name: self.embed(self.tokens[name].candidates, name, network.embeddings[name])
                for name in chosen.decoder_inputs
            }
            fused = self.unflat(self.fuse(network.decoder.fusion, sources), self.lengths[1], -1)
            x = Streams(fused, fused)  # nothing will read the first
        decoded = self.stack(network.decoder, x, chosen.decoder, encoded)
        logit = self.affine(
            decoded.candidates, scale * network.head.weight, scale * network.head.bias
        )
        if network.direct is None:
            return logit
        direct = self.direct(network.direct, network.embeddings, chosen.decoder_inputs, scale)
        return self.op("Add", logit, direct)

    def direct(
        self, path: DirectPath, embeddings: nn.ModuleDict, inputs: Sequence[Input], scale: float
    ) -> str:
        """The inputs' last linear maps and their sum are one product."""
        own = [self.embed(self.tokens[name].candidates, name, embeddings[name]) for name in inputs]
        terms = [x for x, last in own if last is None]
        if maps := [last for _, last in own if last]:
            narrow = self.op("Concat", *(x for x, last in own if last), axis=1)
            bias = torch.stack([last.bias for last in maps]).sum(0)
            terms.append(self.affine(narrow, torch.cat([last.weight for last in maps], 1), bias))
        hidden = self.pointwise(self.op("Sum", *terms), nn.ReLU(), path.hidden, nn.ReLU())
        return self.affine(hidden, scale * path.out.weight, scale * path.out.bias)

    def split(self, whole: str) -> Streams:
        return Streams(
            *self.ops(2, "Split", self.unflat(whole, self.length, -1), self.sizes, axis=1)
        )

    def embed(self, x: str, name: Input, module: nn.Module) -> Embedded:
        if not isinstance(module, Categorical):
            *earlier, last = module if isinstance(module, nn.Sequential) else [module]
            if not isinstance(last, nn.Linear):
                raise _not_exportable(last)
            return Embedded(self.pointwise(self.flat(x, name.spec.width), *earlier), last)
        vectors = self.op("Gather", module.table, x)
        if name.spec.kind is Kind.ID_LIST:
            held = self.op("Cast", self.op("Greater", self.op("Cast", x, to=7), PAD), to=1)
            share = self.op("Div", held, self.op("ReduceSum", held, [2]))
            weighted = self.op("Mul", vectors, self.op("Unsqueeze", share, [3]))
            vectors = self.op("ReduceSum", weighted, [2], keepdims=0)
        if not isinstance(module.widen, nn.Linear | nn.Identity):
            raise _not_exportable(module.widen)
        widen = module.widen if isinstance(module.widen, nn.Linear) else None
        return Embedded(self.flat(vectors, module.table.shape[1]), widen)

    def pointwise(self, x: str, *modules: nn.Module) -> str:
        for module in modules:
            match module:
                case nn.Linear():
                    x = self.affine(x, module.weight, module.bias)
                case nn.ReLU():
                    x = self.op("Relu", x)
                case nn.LayerNorm():
                    x = self.op("LayerNormalization", x, module.weight, module.bias)
                case Standardise():
                    x = self.op("Mul", self.op("Sub", x, module.centre), module.scale)
                case nn.Identity() | ShortLagNoise():
                    pass
                case _:
                    raise _not_exportable(module)
        return x

    def through(self, x: Streams, *modules: nn.Module) -> Streams:
        return each(lambda stream: self.pointwise(stream, *modules), x)

    def add(self, a: Streams, b: Streams) -> Streams:
        return each(lambda *pair: self.op("Add", *pair), a, b)

    def fuse(
        self, fusion: HierarchicalFusion | PlainFusion, embedded: dict[Input, Embedded]
    ) -> str:
        full = {
            name: self.pointwise(x, last or nn.Identity()) for name, (x, last) in embedded.items()
        }
        if isinstance(fusion, PlainFusion):
            return self.op("Sum", *(self.pointwise(x, fusion.maps[n]) for n, x in full.items()))
        if len(embedded) == 1:
            return next(iter(full.values()))
        pairs = fusion.among(embedded)
        biases = {key: pair.bias.clone() for key, pair in pairs.items()}
        halves: dict[tuple[PairKey, Input], str] = {}
        for name, (x, last) in embedded.items():
            own, weight = fusion.halves(name, pairs)
            if last:
                for key, bias in zip(own, (weight @ last.bias).chunk(len(own)), strict=True):
                    biases[key] += bias
                weight = weight @ last.weight
            parts = self.ops(
                len(own), "Split", self.affine(x, weight), axis=1, num_outputs=len(own)
            )
            halves |= {(key, name): part for key, part in zip(own, parts, strict=True)}
        sides = [self.op("Concat", *(halves[k, k[i]] for k in pairs), axis=1) for i in (0, 1)]
        fused = self.op(
            "Tanh", self.op("Add", self.op("Add", *sides), torch.cat([*biases.values()]))
        )
        return self.affine(fused, torch.cat([pair.out for pair in pairs.values()], 1))

    def stack(
        self, stack: Stack, fused: Streams, blocks: tuple[Block, ...], encoded: Streams | None
    ) -> Streams:
        x = self.add(fused, each(lambda at: self.op("Gather", stack.positions, at), self.position))
        x = each(lambda stream: self.flat(stream, stack.positions.shape[1]), x)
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
        op, width, count = self.op, module.own.out_features, module.taps
        padded = op("Pad", self.unflat(x.history, self.lengths[0], -1), [0, count, 0, 0, 0, 0])
        ends = [*range(1 - count, 0), np.iinfo(np.int64).max]
        shifted = [op("Slice", padded, [tap], [end], [1]) for tap, end in enumerate(ends)]
        weight = module.earlier.weight.transpose(1, 2).flatten(1)  # (width, taps * width)
        earlier = self.affine(op("Concat", *shifted, axis=2), weight)  # (batch, history + 1, width)
        taps = Streams(self.op("Slice", earlier, [0], [-1], [1]), self.at_cut(earlier))
        taps = each(lambda stream: self.flat(stream, width), taps)
        return self.through(self.add(taps, self.through(x, module.own)), nn.ReLU(), module.project)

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
        scores = self.add(each(lambda asking: op("MatMul", asking, keys), q), self.bias)
        own = op("Mul", q.candidates, heads(source, by_head, module.key.weight).candidates)
        together = op("Concat", op("ReduceSum", own, [3]), scores.candidates, axis=3)
        to_self, to_history = self.ops(
            2, "Split", op("Softmax", together), self.own_and_history, axis=3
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
