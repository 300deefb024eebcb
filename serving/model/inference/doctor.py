"""Checks a model on the device that would serve it."""

import timeit
from dataclasses import dataclass

import numpy as np
import onnxruntime

from tutortrace.schemas.device import Device
from tutortrace.schemas.inputs import Input
from tutortrace.schemas.records import Answer
from tutortrace.schemas.stored import StoredAnswer
from tutortrace.serving.model.inference.bundle import NETWORK, Bundle
from tutortrace.serving.model.inference.loading import LoadedBundle
from tutortrace.serving.model.inference.network import OnnxNetwork
from tutortrace.serving.model.inference.parity import MOMENT, largest_difference, some_items
from tutortrace.serving.model.inference.session import TOLERANCE, nodes_on_cpu

CANDIDATES, CALLS = (1, 50, 500), 15


@dataclass(frozen=True)
class Checkup:
    onnxruntime: str
    provider: str
    nodes_on_cpu: dict[str, int] | None  # by operator; None where the CPU is the device
    difference_from_cpu: float | None  # the largest; None if either side gave NaN or infinity
    latency_ms: dict[int, float]  # the median, by the number of candidates

    @property
    def healthy(self) -> bool:
        return self.difference_from_cpu is not None and self.difference_from_cpu <= TOLERANCE


def examine(bundle: Bundle, device: Device, threads: int, batching: bool | None) -> Checkup:
    # A guard would hide the faults that this is to show.
    loaded = LoadedBundle.load("", bundle, device, threads, batching, guarded=False)
    onnx_network, plain = loaded.onnx_network, OnnxNetwork.of(bundle)
    random, items = np.random.default_rng(0), bundle.items()
    item_ids = random.choice(bundle.vocabulary.values[Input.ITEM], max(CANDIDATES)).tolist()
    answers = [
        Answer(item_ids[i % len(item_ids)], i % 3 > 0, None, MOMENT + 60_000 * i, 20_000)
        for i in range(1 - onnx_network.window, 0)
    ]
    history = [*map(StoredAnswer.of, answers)]

    def predict(count: int, by: OnnxNetwork = onnx_network) -> np.ndarray:
        return by.predict(history, item_ids[:count], items, at=MOMENT)

    def milliseconds(count: int) -> float:
        return 1000 * timeit.timeit(lambda: predict(count), number=1)

    # The sizes take turns, as in traffic, so that the cost of a change of shape is counted.
    latencies = np.median([[*map(milliseconds, CANDIDATES)] for _ in range(CALLS)], axis=0)
    differences = [abs(predict(n) - predict(n, plain)).max() for n in CANDIDATES]
    differences.append(largest_difference(onnx_network, plain, some_items(bundle)))
    difference = float(np.max(differences))  # NumPy's max keeps a NaN, which Python's would drop
    on_gpu = onnx_network.session.device is Device.CUDA
    return Checkup(
        onnxruntime=onnxruntime.__version__,
        provider=onnx_network.session.provider,
        nodes_on_cpu=nodes_on_cpu(bundle.contents[NETWORK], Device.CUDA) if on_gpu else None,
        difference_from_cpu=difference if np.isfinite(difference) else None,
        latency_ms=dict(zip(CANDIDATES, latencies.tolist(), strict=True)),
    )
