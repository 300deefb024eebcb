"""Feeds a tokenised log to a torch network."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from tutortrace.schemas.architecture import Architecture, Input
from tutortrace.serving.features.windows import NO_ANSWER, TokenisedLog, packs

SCORING_ROWS = 4096  # in one batch


@dataclass(frozen=True)
class Tensors:
    """A batch on the training device."""

    tokens: dict[Input, Tensor]
    cut: Tensor
    scored: Tensor  # which of the flattened tokens predict an answer
    correct: Tensor  # of those answers
    rows: np.ndarray  # and where they are in the log

    @classmethod
    def of(
        cls, log: TokenisedLog, windows: np.ndarray, inputs: Sequence[Input], device: torch.device
    ) -> "Tensors":
        batch = log.batch(windows, inputs, candidates_only=False)
        scored = np.flatnonzero(batch.answer != NO_ANSWER)
        rows = batch.answer.ravel()[scored]
        cut, where, correct = (
            torch.from_numpy(array).to(device) for array in (batch.cut, scored, log.correct[rows])
        )
        tokens = {name: torch.from_numpy(array).to(device) for name, array in batch.tokens.items()}
        return cls(tokens, cut, where, correct, rows)

    def logits(self, network: nn.Module, architecture: Architecture) -> Tensor:
        return network(self.tokens, self.cut, architecture).flatten()[self.scored].float()


def training_windows(log: TokenisedLog, window: int, random: np.random.Generator) -> np.ndarray:
    """Every answer once, in windows that fall elsewhere each time. A group stays in one."""
    starts = np.flatnonzero(np.diff(log.student_start, prepend=-1))
    sizes = np.diff(starts, append=len(log))
    shifts = random.integers(window, size=len(starts)) * (sizes > window)
    counts = -(-(sizes + shifts) // window)
    student = np.repeat(np.arange(len(starts)), counts)
    number = np.arange(len(student)) - np.repeat(np.cumsum(counts) - counts, counts)
    edges = starts[student] + np.maximum(number * window - shifts[student], 0)
    firsts = np.unique(np.searchsorted(log.cut, edges))
    firsts = firsts[firsts < len(log)]
    return np.column_stack([firsts, firsts, np.append(firsts[1:], len(log))])


class Validation:
    """Windows as they are served, held on the device. A large log is sampled."""

    def __init__(
        self, log: TokenisedLog, window: int, device: torch.device, limit: int | None = None
    ) -> None:
        windows = log.served_windows(window)
        if limit is not None and limit < len(log):
            windows = np.random.default_rng(0).permutation(windows)
            windows = windows[: 1 + (np.cumsum(windows[:, 2] - windows[:, 1]) < limit).sum()]
        inputs = list(log.tokens)
        self.batches = [Tensors.of(log, w, inputs, device) for w in packs(windows, SCORING_ROWS)]
        self.rows = np.concatenate([batch.rows for batch in self.batches])
        self.correct = log.correct[self.rows].astype(np.float64)

    @torch.no_grad()
    def logits(self, network: nn.Module, architecture: Architecture) -> Tensor:
        network.eval()
        return torch.cat([batch.logits(network, architecture) for batch in self.batches]).cpu()

    def probabilities(self, network: nn.Module, architecture: Architecture) -> np.ndarray:
        return self.logits(network, architecture).double().sigmoid().numpy()
