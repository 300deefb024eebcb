"""A supernet epoch at the paper's size, against its plain formulation and the released commit."""

import copy
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks import released
from benchmarks.data import development, prepared
from benchmarks.harness import report
from tutortrace.schemas.architecture import Architecture
from tutortrace.schemas.inputs import Input
from tutortrace.serving.model.features.windows import Windows
from tutortrace.training.components import assemble
from tutortrace.training.data.batches import DeviceBatch, training_windows
from tutortrace.training.enas.model import HierarchicalFusion
from tutortrace.training.runtime.gradient import Gradient, SubModelLoss

STEPS = 8  # of the epoch's random batches; a whole plain epoch takes minutes
# Runs in the released source. It prints the CPU time of each step, drawn as `run` draws its own.
RELEASED_STEPS = """
import sys, time
from pathlib import Path
import numpy as np, torch
from benchmarks.sandwich import Gradient, development, prepared, training_windows

folder, steps = Path(sys.argv[1]), int(sys.argv[2])
enas = prepared(development("assist09", folder), folder, preset="paper", network={"dropout": 0.0})
network, settings = enas.network(enas.space, enas.supernet_shape), enas.settings
gradient = Gradient(network, enas.feed, settings.network.width)
optimiser = torch.optim.Adam(network.parameters(), 1e-4, fused=True)
random, size = np.random.default_rng(0), settings.supernet.batch
windows = random.permutation(training_windows(enas.feed.log, settings.network.window, random))
for step in range(steps):
    chosen, began = enas.space.sandwich(random), time.process_time()
    gradient(windows[step * size : (step + 1) * size], chosen)
    optimiser.step()
    optimiser.zero_grad()
    print(time.process_time() - began)
"""


class EveryPair(nn.Module):
    """Eq. 10 as written: every pair is computed, and masked unless both its inputs are selected."""

    def __init__(self, fusion: HierarchicalFusion) -> None:
        super().__init__()
        self.fusion = fusion

    def forward(self, embedded: dict[Input, Tensor]) -> Tensor:
        if len(embedded) == 1:
            return next(iter(embedded.values()))
        zeros, fused = torch.zeros_like(next(iter(embedded.values()))), []
        for key, pair in self.fusion.pairs.items():
            both = torch.cat([embedded.get(name, zeros) for name in key], -1)
            mixed = functional.linear(both, torch.cat([*pair.halves], 1), pair.bias).tanh()
            fused.append(mixed * all(name in embedded for name in key))
        out = torch.cat([pair.out for pair in self.fusion.pairs.values()], 1)
        return functional.linear(torch.cat(fused, -1), out)


def run(folder: Path) -> None:
    split = development("assist09", folder)
    dataset, settings = prepared(split, folder, preset="paper", network={"dropout": 0.0})
    space, networks, _, setup, _, _ = assemble(dataset, settings)
    network, loader = networks.supernet(space), setup.loader
    plain = copy.deepcopy(network)
    for stack in (plain.encoder, plain.decoder):
        stack.fusion = EveryPair(stack.fusion)
    window, size = settings.network.window, settings.supernet.batch

    def plain_gradient(windows: Windows, chosen: Sequence[Architecture]) -> Tensor:
        batch = loader.batch(windows, space.inputs)
        assert batch.tokens[Input.ITEM].shape[1] == window, "the batch is not padded to the window"
        return _one_by_one(SubModelLoss(plain), batch, chosen)

    sides = [
        (network, Gradient(network, loader, settings.network.width)),
        (plain, plain_gradient),
    ]
    optimisers = [torch.optim.Adam(net.parameters(), 1e-4, fused=True) for net, _ in sides]
    random = np.random.default_rng(0)
    windows = training_windows(loader.log, window, random).shuffled(random)
    seconds, cpu_seconds, losses = np.zeros((3, 2, STEPS))
    for step in range(STEPS):
        chosen = space.sandwich(random)
        for twin, own in zip(plain.parameters(), network.parameters(), strict=True):
            twin.data.copy_(own)  # Adam moves a weight whose gradient is zero, but not absent
        for side, (_, gradient) in enumerate(sides):
            began, used = time.perf_counter(), time.process_time()
            losses[side, step] = gradient(windows[step * size : (step + 1) * size], chosen)
            optimisers[side].step()
            optimisers[side].zero_grad()
            seconds[side, step] = time.perf_counter() - began
            cpu_seconds[side, step] = time.process_time() - used
    ours, theirs = seconds.mean(axis=1) * len(windows) / size
    detail = f"{theirs:.0f} s and {ours:.0f} s an epoch, from {STEPS} steps"
    report("sandwich epoch on assist09: plain / ours", theirs / ours, detail, least=3)
    report("  largest difference of their losses", np.abs(losses[0] - losses[1]).max(), most=1e-5)
    now, before = cpu_seconds[0].mean(), _released_step(folder / "released")
    detail = f"{now:.2f} and {before:.2f} s"
    report("a supernet step: CPU time / released", now / before, detail, most=1)


def _released_step(folder: Path) -> float:
    folder.mkdir()
    command = [sys.executable, "-c", RELEASED_STEPS, str(folder), str(STEPS)]
    environment = os.environ | released.versions()[1].environment
    return float(np.mean([*map(float, subprocess.check_output(command, env=environment).split())]))


def _one_by_one(model: SubModelLoss, batch: DeviceBatch, chosen: Sequence[Architecture]) -> Tensor:
    total = torch.zeros(())
    for architecture in chosen:
        loss = model(batch, [architecture]) / len(batch.rows)
        loss.backward()
        total += loss.detach()
    return total / len(chosen)
