"""Feeds a tokenised log to a torch network."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from tutortrace.schemas.architecture import Architecture
from tutortrace.schemas.inputs import Input
from tutortrace.serving.model.features.windows import NO_ANSWER, TokenisedLog, Windows

SCORING_ROWS = {"cpu": 2400, "cuda": 64_000}  # in one batch
MAX_CACHED_ANSWERS = 200_000  # a set of up to this many keeps its batches on the device


@dataclass(frozen=True)
class DeviceBatch:
    """A batch on the training device."""

    tokens: dict[Input, Tensor]
    cut: Tensor
    scored: Tensor  # which of the flattened tokens predict an answer
    credit: Tensor  # of those answers
    rows: np.ndarray  # and where they are in the log

    def logits(self, network: nn.Module, architecture: Architecture) -> Tensor:
        return network(self.tokens, self.cut, architecture).flatten()[self.scored].float()


class BatchLoader:
    """Makes batches of a log. A `resident` log is copied to the device once, and gathered there."""

    def __init__(self, log: TokenisedLog, device: torch.device, *, resident: bool = False) -> None:
        self.log, self.device = log, device
        self._resident = {
            name: torch.tensor(values, device=device)
            for name, values in log.tokens.items()
            if resident
        }

    @classmethod
    def for_training(cls, log: TokenisedLog, device: torch.device) -> "BatchLoader":
        size = sum(values.nbytes for values in log.tokens.values())
        fits = device.type == "cuda" and size < torch.cuda.mem_get_info(device)[0] / 2
        return cls(log, device, resident=fits)

    def batch(self, windows: Windows, inputs: Sequence[Input]) -> DeviceBatch:
        def moved(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(self.device, non_blocking=True)

        log, batch = self.log, self.log.batch(windows, candidates_only=False)
        if self._resident:
            token = moved(batch.token)
            tokens = {name: self._resident[name][token] for name in inputs}
        else:
            tokens = {name: moved(log.tokens[name].take(batch.token, axis=0)) for name in inputs}
        scored = np.flatnonzero(batch.answer != NO_ANSWER)
        rows = batch.answer.ravel()[scored]
        return DeviceBatch(tokens, moved(batch.cut), moved(scored), moved(log.credit[rows]), rows)


def training_windows(log: TokenisedLog, window: int, random: np.random.Generator | None) -> Windows:
    """Returns windows that hold every answer once and split no group. `random` shifts them."""
    starts = np.flatnonzero(np.diff(log.student_start, prepend=-1))
    sizes = np.diff(starts, append=len(log))
    shifts = np.zeros(len(starts), np.int64)
    if random:
        shifts = np.where(sizes > window, random.integers(window, size=len(starts)), 0)
    counts = -(-(sizes + shifts) // window)
    student = np.repeat(np.arange(len(starts)), counts)
    number = np.arange(len(student)) - np.repeat(np.cumsum(counts) - counts, counts)
    edges = starts[student] + np.maximum(number * window - shifts[student], 0)
    firsts = np.unique(np.searchsorted(log.cut, edges))
    firsts = firsts[firsts < len(log)]
    return Windows(start=firsts, first=firsts, end=np.append(firsts[1:], len(log)))


class ValidationSet:
    """Windows as they are served. A large log is sampled, or else read one batch at a time."""

    def __init__(
        self,
        log: TokenisedLog,
        window: int,
        device: torch.device,
        limit: int | None = None,
        scored: np.ndarray | None = None,
    ) -> None:
        """`scored` may mark the last answers of each student. The others are only history."""
        windows = log.served_windows(window)
        if scored is not None:
            counts = np.add.reduceat(scored.astype(np.int64), windows.first)
            windows = replace(windows, first=windows.end - counts)[counts > 0]
        if limit is not None and limit < windows.answers.sum():
            windows = windows.shuffled(np.random.default_rng(0))
            windows = windows[: 1 + (np.cumsum(windows.answers) < limit).sum()]
        self._loader = BatchLoader(log, device)
        self._packs = list(windows.packs(SCORING_ROWS[device.type]))
        self._kept: list[DeviceBatch] = []
        if windows.answers.sum() <= MAX_CACHED_ANSWERS:
            self._kept = list(self._batches(list(log.tokens)))
        self.rows = np.concatenate([batch.rows for batch in self._batches([])])
        self.correct, self.credit = log.correct[self.rows], log.credit[self.rows].astype(np.float64)
        self.students = log.student_start[self.rows]  # a number for each answer's student

    def _batches(self, inputs: Sequence[Input]) -> Iterable[DeviceBatch]:
        return self._kept or (self._loader.batch(windows, inputs) for windows in self._packs)

    @torch.no_grad()
    def logits(self, network: nn.Module, architecture: Architecture) -> Tensor:
        network.eval()
        batches = self._batches(architecture.inputs)
        return torch.cat([batch.logits(network, architecture).cpu() for batch in batches])

    def probabilities(self, network: nn.Module, architecture: Architecture) -> np.ndarray:
        return self.logits(network, architecture).double().sigmoid().numpy()
