"""The exported graph alone, on one thread."""

from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from benchmarks import models
from benchmarks.harness import medians, report
from tutortrace.schemas import clock
from tutortrace.serving.features.summaries import Summary
from tutortrace.serving.inference.batching import ModelInput
from tutortrace.serving.inference.bundle import NETWORK, Bundle
from tutortrace.serving.inference.network import OnnxNetwork, StudentState
from tutortrace.serving.inference.session import OnnxSession
from tutortrace.serving.inference.stepping import KeyValues
from tutortrace.training.runtime.onnx_graph import Graph

CANDIDATES = 100
SQUARE = 768  # the side of the product that shows the processor's rate
SHAPE_OPERATORS = ("Shape", "Range", "Reshape", "Squeeze", "Unsqueeze", "Transpose")

Inputs = dict[str, np.ndarray]


def full_window(bundle: Bundle, item_ids: list[str]) -> Inputs:
    onnx_network, items = OnnxNetwork.of(bundle), bundle.items()
    state = onnx_network.extend(StudentState(), models.history(models.FULL_WINDOW), items)
    return onnx_network.row(state.answers, state.past, item_ids, items, clock.now()).alone()


def run(folder: Path) -> None:
    for preset in models.PRESETS:
        _measure(preset, models.sized(preset))
    _measure_step(models.sized("paper"))


def _measure_step(bundle: Bundle) -> None:
    """Times the next prediction after an answer, with all that keeping keys and values costs."""
    network, items = OnnxNetwork.of(bundle), bundle.items()
    graph = onnx.load_from_string(bundle.contents[NETWORK])
    assert network.stepper
    for length, most in ((models.FULL_WINDOW, 1 / 3), (models.FULL_WINDOW - 25, None)):
        state = network.extend(StudentState(), models.history(length), items)
        row = network.row(state.answers, state.past, models.ITEM_IDS[:50], items, clock.now())
        kept = network.stepper.blank()

        def step(row: ModelInput = row, kept: KeyValues = kept) -> np.ndarray:
            assert network.stepper
            kept.tokens = {name: values[: row.cut - 1] for name, values in kept.tokens.items()}
            return network.stepper(row, kept)

        whole = partial(network.session.run, row.alone())
        assert all(np.allclose(step(), whole()[0], atol=1e-5) for _ in range(2))
        ours, theirs = medians(step, whole, seconds=3)
        detail = f"{ours:.1f} and {theirs:.1f} ms; {kept.nbytes / 1e6:.1f} MB a student"
        name = f"paper: 50 items after an answer / the whole window of {row.cut}"
        report(name, ours / theirs, detail, most=most)
        if most:
            bare = network.row(
                state.answers[:1], Summary(), models.ITEM_IDS[:50], items, clock.now()
            )
            alone, theirs = medians(partial(network.session.run, bare.alone()), whole, seconds=3)
            report("  the 50 items with one token of history / that window", alone / theirs)
            floor = _operations(graph, bare.alone()) / _operations(graph, row.alone())
            report("  their share of its arithmetic, which no cache can save", floor)
            one = partial(network.session.run, _only(bare.alone(), 0))
            fixed, theirs = medians(one, whole, seconds=3)
            report("  what any call costs: one item and one token / that window", fixed / theirs)


def _measure(preset: str, bundle: Bundle) -> None:
    session, graph = (
        OnnxSession(bundle.contents[NETWORK]),
        onnx.load_from_string(bundle.contents[NETWORK]),
    )
    shared = full_window(bundle, models.ITEM_IDS[:CANDIDATES])
    singles = [_only(shared, candidate) for candidate in range(CANDIDATES)]
    stacked = {name: np.concatenate([one[name] for one in singles]) for name in shared}
    assert np.allclose(session.run(shared)[0], session.run(stacked)[:, 0], atol=1e-5)
    square, matrix = Graph(), np.random.default_rng(0).random((SQUARE, SQUARE), np.float32)
    product = square.op("MatMul", square.input("x", np.float32, SQUARE, SQUARE), matrix)
    multiplier = OnnxSession(square.finish("product", product, SQUARE, SQUARE))

    together, one, peak, *separate = medians(
        partial(session.run, shared),
        partial(session.run, singles[0]),
        partial(multiplier.run, {"x": matrix}),
        lambda: [*map(session.run, singles)],
        partial(session.run, stacked),
        seconds=12,
        warm=True,
    )
    apart = min(separate)
    detail = f"{apart:.1f} ms and {together:.2f} ms"
    report(f"{preset}: 100 windows / 100 candidates", apart / together, detail, least=40)
    report(f"{preset}: 100 candidates / one", together / one, f"one takes {one:.2f} ms", most=2.5)
    rate, best = _operations(graph, shared) / together / 1e6, 2 * SQUARE**3 / peak / 1e6
    detail = f"{rate:.0f} of {best:.0f} GFLOP/s"
    report(f"{preset}: share of the matrix-multiply rate", rate / best, detail, least=0.5)
    kinds = Counter(node.op_type for node in graph.graph.node)
    detail = f"{sum(kinds[kind] for kind in SHAPE_OPERATORS)} only change a shape"
    report(f"{preset}: nodes", kinds.total(), f"{detail}; {bundle.manifest.parameters:,} weights")


def _only(shared: Inputs, candidate: int) -> Inputs:
    """The same window, with one of its candidates."""
    history = int(shared["cut"][0, 0])
    tokens = [*range(history), history + candidate]
    return {name: x[:, [candidate] if name == "cut" else tokens] for name, x in shared.items()}


def _operations(graph: onnx.ModelProto, inputs: Inputs) -> int:
    """Floating-point operations in the graph's matrix products, for these inputs."""
    values = ReferenceEvaluator(graph).run(None, inputs, intermediate=True)
    depth = {
        **dict.fromkeys(["MatMul", "Gemm"], lambda node: values[node.input[0]].shape[-1]),
        "Conv": lambda node: values[node.input[1]][0].size,
    }
    products = [node for node in graph.graph.node if node.op_type in depth]
    return sum(2 * values[node.output[0]].size * depth[node.op_type](node) for node in products)
