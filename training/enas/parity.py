"""Compares training on a device with training on the CPU, on random weights and invented answers.

Each comparison returns what it measured, or raises if that is past its limit.
"""

import copy
from contextlib import AbstractContextManager
from functools import cache

import numpy as np
import torch
from torch import Tensor

from tutortrace.schemas.architecture import Architecture
from tutortrace.schemas.device import Device
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.inputs import SUCCESSORS, Input
from tutortrace.schemas.records import Item
from tutortrace.serving.model.features.items import Statistics, Vocabulary
from tutortrace.serving.model.features.windows import TokenisedLog
from tutortrace.serving.model.inference.network import OnnxNetwork
from tutortrace.serving.model.inference.parity import invented_answers
from tutortrace.serving.model.inference.session import TOLERANCE, OnnxSession
from tutortrace.training.data.batches import BatchLoader, ValidationSet, training_windows
from tutortrace.training.enas.config import ModelConfig
from tutortrace.training.enas.export import export
from tutortrace.training.enas.model import Network
from tutortrace.training.enas.space import EVERY_PATH, Space
from tutortrace.training.enas.supernet import Supernet
from tutortrace.training.runtime.gradient import Gradient
from tutortrace.training.runtime.muon import Muon

CPU = torch.device("cpu")
# Of a gradient's or an update's norm. On a CPU, bfloat16 moves the gradients by up to 0.1.
FLOAT32_LIMIT, BFLOAT16_LIMIT = 0.01, 0.25

# Each device draws its own random numbers, so there is no dropout, nor the input that gets noise.
INPUTS = tuple(name for name in Input if name not in (*SUCCESSORS, Input.SMOOTH_LAG))
CONFIG = ModelConfig(
    blocks=1,
    width=32,
    narrower_widths=(16,),
    heads=2,
    window=24,
    id_width=8,
    pair_width=8,
    fusion=None,
    pair_bias=True,
    recurrent=True,
    recurrent_dropout=0,
    dropout=0,
)
ITEMS = [
    Item(item_id=f"q{n}", skills=[f"s{(n + k) % 5}" for k in range(n % 4)], bundle=f"b{n // 2}")
    for n in range(20)
]
VOCABULARY = Vocabulary.of(ITEMS)
STATISTICS = Statistics(*(np.ones((VOCABULARY.size(n), 5)) for n in (Input.ITEM, Input.SKILLS)))
SPACE = Space.full(INPUTS, CONFIG, corrects_live=True)

ATTENTION, RECURRENT = SPACE.uniform(EVERY_PATH), SPACE.plain_recurrent()
BOTH_PATHS = ATTENTION.model_copy(update={"recurrent": True})
NARROWED = BOTH_PATHS.model_copy(update={"width": CONFIG.widths[0]})

# The sizes of a student's groups. A lone pair makes matrix products of inner size 1, for which
# torch has a kernel of its own.
SINGLE, GROUPED, LONE_PAIR = (1,) * 100, (1, 3, 1, 2, 5) * 9, (1, 1, 2, 1, 1, 1)


def compare_training(
    device: torch.device, chosen: Architecture, *groups: tuple[int, ...], mixed: bool = False
) -> str:
    """The CPU stays in float32, also where the device has `mixed` precision."""
    gaps, errors = [], []
    for log in map(_log, groups):
        expected, gradients = _pass(CPU, chosen, log, mixed=False)
        predicted, on_device = _pass(device, chosen, log, mixed=mixed)
        gaps.append(abs(predicted - expected).max())
        errors.append(_relative_error(on_device, gradients))
    limit = BFLOAT16_LIMIT if mixed else FLOAT32_LIMIT
    return f"{_within('gradients', errors, limit)}, {_within('probabilities', gaps, TOLERANCE)}"


def compare_optimisers(device: torch.device) -> str:
    def updates(place: torch.device) -> list[Tensor]:
        random = torch.Generator().manual_seed(0)
        weights = [torch.zeros(48, 32, device=place, requires_grad=True) for _ in range(2)]
        for optimiser in torch.optim.AdamW(weights[:1], fused=True), Muon(weights[1:], 0.1):
            optimiser.param_groups[0]["lr"] = 0.01
            for _ in range(3):
                for weight in weights:
                    weight.grad = torch.randn(weight.shape, generator=random).to(place)
                optimiser.step()
        return [weight.detach().cpu() for weight in weights]

    return _within("updates", [_relative_error(updates(device), updates(CPU))], FLOAT32_LIMIT)


def compare_export(device: torch.device) -> str:
    """A graph that is exported from the device must predict on the CPU as its network does."""
    network, history = _network(device), invented_answers(ITEMS, GROUPED)[1]
    graph = exported(Device.CPU, network)
    answers = ValidationSet(_log(GROUPED), CONFIG.window, device)
    with _without_tf32():
        expected = answers.probabilities(network, BOTH_PATHS)
    predicted = graph.score(history, graph.encode(ITEMS))[answers.rows]
    return _within("probabilities", [abs(predicted - expected).max()], TOLERANCE)


def exported(device: Device, network: Network | None = None) -> OnnxNetwork:
    """Returns a graph with every kind of operation, as serving would run it."""
    return OnnxNetwork(
        session=OnnxSession(export([network or _network(CPU)], BOTH_PATHS), device),
        inputs=BOTH_PATHS.inputs,
        window=CONFIG.window,
        coarse_lag=False,
        vocabulary=VOCABULARY,
        statistics=STATISTICS,
    )


@cache
def _log(groups: tuple[int, ...]) -> TokenisedLog:
    table = STATISTICS.describe(VOCABULARY.encode(ITEMS))
    return TokenisedLog.of(invented_answers(ITEMS, groups)[1], table, INPUTS, coarse_lag=False)


@cache
def _supernet() -> Supernet:
    torch.manual_seed(0)
    network = Supernet(SPACE, CONFIG, VOCABULARY)
    with torch.no_grad():  # a new network's output is near zero, which would hide its errors
        for parameter in network.parameters():
            parameter.add_(0.05 * torch.randn_like(parameter))
    return network


def _network(device: torch.device) -> Network:
    return copy.deepcopy(_supernet()).to(device)


def _pass(
    device: torch.device, chosen: Architecture, log: TokenisedLog, *, mixed: bool
) -> tuple[np.ndarray, list[Tensor]]:
    """Returns the probabilities as a validation check gets them, and one batch's gradients."""
    network, loader = _network(device), BatchLoader.for_training(log, device)
    with _without_tf32():
        gradient = Gradient(network, loader, CONFIG.width, mixed_precision=mixed)
        gradient(training_windows(log, CONFIG.window, None), [chosen])
        probabilities = ValidationSet(log, CONFIG.window, device).probabilities(network, chosen)
    return probabilities, [p.grad.cpu() for p in network.parameters() if p.grad is not None]


def _without_tf32() -> AbstractContextManager[None]:
    """cuDNN's default rounds to 10 bits, which suits training but would blur a comparison."""
    return torch.backends.cudnn.flags(enabled=True, allow_tf32=False)


def _relative_error(values: list[Tensor], expected: list[Tensor]) -> float:
    """Of the worst tensor. One that is nearly zero is measured against the size of them all."""
    norms = torch.stack([tensor.norm() for tensor in expected])
    errors = torch.stack([(a - b).norm() for a, b in zip(values, expected, strict=True)])
    return float((errors / (norms + 0.01 * norms.norm())).max())


def _within(what: str, differences: list[float], limit: float) -> str:
    largest = np.max(differences)  # NumPy's keeps a NaN, which Python's would drop
    if not largest <= limit:
        raise TutorTraceError(f"{what} differ by {largest:.1e}, and the limit is {limit:g}")
    return f"{what} within {largest:.1e}"
