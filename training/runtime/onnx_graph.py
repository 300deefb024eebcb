"""A small builder of ONNX graphs.

Graphs are written node by node because torch's exporter takes 15 seconds or more for a model that
this writes in milliseconds, and keeps work that no candidate needs. Tests hold both equal to torch.
"""

from typing import Any

import numpy as np
from onnx import checker, helper, numpy_helper
from torch import Tensor

OPSET = 18
IR_VERSION = 9


class Graph:
    """Values are named by strings. Weights and constants are passed to `op` as they are."""

    def __init__(self) -> None:
        self._inputs: list[Any] = []
        self._nodes: list[Any] = []
        self._outputs: dict[str, list[str]] = {}  # of each node, by what it computes
        self._constants: dict[tuple[Any, ...], Any] = {}

    def input(self, name: str, dtype: type, *shape: int | str) -> str:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs.append(helper.make_tensor_value_info(str(name), element, shape))
        return str(name)

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        return self.ops(1, kind, *inputs, **attributes)[0]

    def ops(self, count: int, kind: str, *inputs: Any, **attributes: Any) -> list[str]:
        """Adds a node with `count` outputs, unless the graph already has an equal one."""
        names = [
            str(value) if isinstance(value, str) else self._constant(value) for value in inputs
        ]
        if (key := repr((count, kind, names, attributes))) not in self._outputs:
            outputs = self._outputs[key] = [f"{kind}_{len(self._nodes)}_{i}" for i in range(count)]
            self._nodes.append(helper.make_node(kind, names, outputs, outputs[0], **attributes))
        return self._outputs[key]

    def _constant(self, value: Any) -> str:
        array = value.detach().cpu().numpy() if isinstance(value, Tensor) else np.asarray(value)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        key = array.dtype, array.shape, array.tobytes()  # equal weights are stored once
        if key not in self._constants:
            self._constants[key] = numpy_helper.from_array(array, f"w{len(self._constants)}")
        return self._constants[key].name

    def affine(self, x: str, weight: Tensor, bias: Tensor | None = None) -> str:
        """As `torch.nn.functional.linear`, of a matrix."""
        return (
            self.op("MatMul", x, weight.T) if bias is None else self.op("Gemm", x, weight.T, bias)
        )

    def finish(
        self, name: str, value: str, *shape: int | str, metadata: dict[str, str] | None = None
    ) -> bytes:
        """The model whose one output is `value`, less everything that it does not depend on."""
        needed, nodes = {name}, []
        for node in [helper.make_node("Identity", [value], [name]), *reversed(self._nodes)]:
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        output = helper.make_tensor_value_info(name, 1, shape)  # float32
        constants = [constant for constant in self._constants.values() if constant.name in needed]
        model = helper.make_model(
            helper.make_graph(nodes[::-1], "tutortrace", self._inputs, [output], constants),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="tutortrace",
        )
        helper.set_model_props(model, metadata or {})
        checker.check_model(model)
        return model.SerializeToString()
