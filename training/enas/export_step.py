"""The network as a graph that takes the keys, values and convolution taps of earlier tokens.

Every operation is causal, so what one call worked out for a window's tokens holds in the next, and
only newer tokens and the candidates have to be run. They go as one stream, so that the weights are
read once.

Inputs: one for each selected feature, (1, new history + candidates, ...); `cut`, (1, candidates);
and `past_0` on, each (earlier history, width). Outputs: `probability`, (1, new history +
candidates), and `present_0` on, each (new history + candidates, width).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import torch

from tutortrace.schemas.architecture import Architecture
from tutortrace.schemas.inputs import Input
from tutortrace.training.enas.calibration import UNCALIBRATED, Calibration
from tutortrace.training.enas.export import HIDDEN, Streams, TokenGraph
from tutortrace.training.enas.model import Attention, Convolution, Network
from tutortrace.training.enas.perceptron import Perceptron

LEAST_WIDTH = 128  # a narrower network spends most of its time between operations, not in them


@torch.no_grad()
def export_step(
    members: Sequence[Network],
    chosen: Architecture,
    perceptron: Perceptron | None = None,
    calibration: Calibration = UNCALIBRATED,
) -> bytes:
    """Gives the candidates the probabilities that the graph of `export` does."""
    return StepGraph(chosen.inputs).ensemble(members, chosen, perceptron, calibration)


def is_worth_a_step_graph(members: Sequence[Network]) -> bool:
    return members[0].head.in_features >= LEAST_WIDTH


class StepGraph(TokenGraph):
    """Both of a `Streams` are the one stream here, and a node that is asked for twice is shared."""

    def __init__(self, inputs: Sequence[Input]) -> None:
        self._shared: dict[object, list[str]] = {}
        self._presents: list[tuple[str, int]] = []
        super().__init__(inputs)
        op, self.new_history = self.op, self.lengths.history
        self.tokens = {name: Streams(name, name) for name in inputs}
        self.lengths = Streams(self.length, self.length)
        cut = op("Slice", op("Reshape", self.cut, [-1]), [0], [1])
        earlier = op("Sub", cut, self.new_history)
        rows = op("Range", 0, op("Squeeze", self.length), 1)
        self.new_before = op("Min", rows, self.new_history)  # how many new tokens precede each
        position = op("Add", self.new_before, earlier)
        self.position = Streams(position, position)
        # A token sees the history before its position, and itself.
        columns = op("Range", 0, op("Squeeze", op("Add", earlier, self.length)), 1)
        before = op("Less", columns, op("Unsqueeze", position, [1]))
        own = op("Equal", columns, op("Unsqueeze", op("Add", rows, earlier), [1]))
        self.mask = op("Where", before, 0.0, op("Where", own, 0.0, HIDDEN))

    def ops(self, count: int, kind: str, *inputs: Any, **attributes: Any) -> list[str]:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        key = kind, *names, repr(attributes)
        if key not in self._shared:
            self._shared[key] = super().ops(count, kind, *names, **attributes)
        return self._shared[key]

    def split(self, whole: str) -> Streams:
        stream = self.unflat(whole, self.length, -1)
        return Streams(stream, stream)

    def with_past(self, new: str, width: int) -> str:
        """Returns a value's rows for the earlier tokens too, and makes the new ones an output."""
        past = self.input(f"past_{len(self._presents)}", np.float32, "earlier", width)
        self._presents.append((new, width))
        return self.op("Concat", past, new, axis=0)

    def convolution(self, module: Convolution, x: Streams) -> Streams:
        op, width = self.op, module.own.out_features
        padded = op(
            "Concat", np.zeros((module.taps, width)), self.with_past(x.history, width), axis=0
        )
        end = op("Add", op("Slice", op("Reshape", self.cut, [-1]), [0], [1]), [module.taps])
        start = op("Sub", op("Sub", end, self.new_history), [module.taps])
        channels = op("Unsqueeze", op("Transpose", op("Slice", padded, start, end, [0])), [0])
        earlier = op("Transpose", op("Squeeze", op("Conv", channels, module.earlier.weight), [0]))
        taps = op("Gather", earlier, self.new_before)  # of (new history + 1, width)
        summed = op("Add", taps, self.pointwise(x.history, module.own))
        return self.through(Streams(summed, summed), torch.nn.ReLU(), module.project)

    def attention(self, module: Attention, x: Streams, source: Streams) -> Streams:
        op, width = self.op, module.query.out_features

        def heads(stream: str, *order: int) -> str:
            split = op("Reshape", stream, [-1, module.heads, width // module.heads])
            return op("Transpose", split, perm=order)

        scale = (width / module.heads) ** -0.5
        q = self.affine(x.history, scale * module.query.weight, scale * module.query.bias)
        k = self.with_past(self.affine(source.history, module.key.weight), width)
        v = self.with_past(self.affine(source.history, module.value.weight), width)
        scores = op("Add", op("MatMul", heads(q, 1, 0, 2), heads(k, 1, 2, 0)), self.mask)
        mixed = op("MatMul", op("Softmax", scores), heads(v, 1, 0, 2))  # (heads, tokens, ...)
        merged = self.flat(op("Transpose", mixed, perm=[1, 0, 2]), width)
        out = self.affine(merged, module.out.weight, module.out(module.value.bias))
        return Streams(out, out)

    def probability(self, logit: str) -> bytes:
        # `finish` keeps what one output needs, and the probabilities need every present value.
        shaped = self.unflat(self.op("Sigmoid", logit), self.length)
        model = onnx.load_from_string(self.finish("probability", shaped, 1, "tokens"))
        made = {name for node in model.graph.node for name in node.output}
        for number, (value, width) in enumerate(self._presents):
            name = f"present_{number}"
            assert value in made
            model.graph.node.append(onnx.helper.make_node("Identity", [value], [name]))
            model.graph.output.append(
                onnx.helper.make_tensor_value_info(name, 1, ["tokens", width])
            )
        return bytes(model.SerializeToString())
