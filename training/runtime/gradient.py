"""The gradient of one batch: over its sub-models, and over the ranks that share it."""

from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel

from tutortrace.schemas.architecture import Architecture
from tutortrace.serving.model.features.windows import Windows
from tutortrace.training.data.batches import BatchLoader, DeviceBatch
from tutortrace.training.runtime.ranks import ALONE, Ranks

# Rows times width in one pass. On a CPU, a small pass of like lengths pads little and stays cached.
PASS_SIZE = {"cpu": 200_000, "cuda": 2**21}


class SubModelLoss(nn.Module):
    """Eq. 16: the losses of all sub-models in one forward, since DDP reduces once for each."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: DeviceBatch, chosen: Sequence[Architecture]) -> Tensor:
        logits = torch.stack([batch.logits(self.network, architecture) for architecture in chosen])
        credit = batch.credit.expand_as(logits)
        return functional.binary_cross_entropy_with_logits(logits, credit, reduction="sum")


class Gradient:
    def __init__(
        self,
        network: nn.Module,
        loader: BatchLoader,
        width: int,
        ranks: Ranks = ALONE,
        *,
        mixed_precision: bool = False,
    ) -> None:
        self.loader, self.ranks, self.mixed_precision = loader, ranks, mixed_precision
        self.network = network
        self.pass_rows = PASS_SIZE[loader.device.type] // width
        self.model: nn.Module = SubModelLoss(network)
        if ranks.count > 1:
            self.model = DistributedDataParallel(self.model, find_unused_parameters=True)

    def __call__(self, windows: Windows, chosen: Sequence[Architecture]) -> Tensor:
        """Adds the gradient of the loss per answer of the whole batch, whichever ranks hold them.

        Gives the mean loss of this rank's answers.
        """
        ranks, device = self.ranks, self.loader.device
        answers = windows.answers
        share = np.argsort(answers, kind="stable")[ranks.rank :: ranks.count]
        # DDP averages over ranks. One without a window must still take part, with no weight.
        weight = ranks.count / answers.sum() if len(share) else 0.0
        share = share if len(share) else np.zeros(1, np.int64)
        inputs = sorted({name for architecture in chosen for name in architecture.inputs})
        passes = list(windows[share].packs(self.pass_rows))
        total = torch.zeros((), device=device)
        if not self.network.training:  # setting it walks every module
            self.model.train()
        for number, part in enumerate(passes, 1):
            shared = self.model if isinstance(self.model, DistributedDataParallel) else None
            with shared.no_sync() if shared and number < len(passes) else nullcontext():
                with torch.autocast(device.type, torch.bfloat16, self.mixed_precision):
                    loss = self.model(self.loader.batch(part, inputs), chosen)
                (weight * loss).backward()
            total += loss.detach()
        return total / (len(chosen) * answers[share].sum())
