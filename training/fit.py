"""The training loop, for a supernet and for a single model alike.

No step depends on how many will follow. So a run that a deadline ends is reproduced exactly by
its seed and the number of steps that it took.
"""

import copy
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from tutortrace.schemas.architecture import Architecture, Input
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.records import Strict
from tutortrace.serving import metrics
from tutortrace.serving.features.windows import packs
from tutortrace.training.batches import Feed, Validation, training_windows
from tutortrace.training.network.shape import Shape
from tutortrace.training.ranks import ALONE, Ranks
from tutortrace.training.stage import Stage
from tutortrace.training.update import Gradient

Sampler = Callable[[np.random.Generator], list[Architecture]]
ID_TABLES = {f"embeddings.{name}.table" for name in (Input.ITEM, Input.BUNDLE, Input.SKILL_SET)}


class Schedule(Strict):
    """The defaults are those of the paper's supernet."""

    epochs: PositiveInt = 60
    steps: PositiveInt | None = None
    """Stop after this many updates."""
    batch: PositiveInt = 128
    """Windows in one update."""
    pack: bool = False
    """Batch windows of like length, and more of the short ones, so that little is padding."""
    learning_rate: PositiveFloat = 1e-3
    """The peak of the Noam schedule."""
    warmup: PositiveInt | None = 8000
    """Steps to that peak. None: one epoch."""
    weight_decay: NonNegativeFloat = 0.0
    id_decay: NonNegativeFloat = 0.0
    """More decay for item, bundle and skill-set ids: this, over the training answers per id."""
    average_epochs: NonNegativeFloat = 0.0
    """Keep a moving average of the weights over about this many epochs."""
    check_steps: PositiveInt | None = None
    """Validate at least this often, besides about once an epoch."""
    patience: PositiveInt | None = None
    """Stop after this many checks without a better validation loss."""


@dataclass
class Fitted:
    weights: dict[str, Tensor] = field(default_factory=dict)  # of the best check
    loss: float = math.inf  # on validation students, at that check
    steps: int = 0
    curve: list[dict[str, float]] = field(default_factory=list)  # one entry a check


@dataclass(kw_only=True)
class Trainer:
    network: nn.Module
    sample: Sampler  # the sub-models that one update trains
    probes: Sequence[Architecture]  # those that a check scores
    feed: Feed
    validation: Validation
    schedule: Schedule
    shape: Shape
    seed: tuple[int, ...]
    ranks: Ranks = ALONE
    mixed_precision: bool = False

    def __post_init__(self) -> None:
        schedule = self.schedule
        self.gradient = Gradient(
            self.network,
            self.feed,
            self.shape.width,
            self.ranks,
            mixed_precision=self.mixed_precision,
        )
        self.optimiser = torch.optim.AdamW(self._parameter_groups(), fused=True)
        self.averaged = copy.deepcopy(self.network) if schedule.average_epochs else self.network
        self.weights: list[Tensor] = list(self.network.parameters())
        self.averages: list[Tensor] = list(self.averaged.parameters())
        self.epoch_steps = len(self._epoch(0))
        self.check_steps = min(self.epoch_steps, schedule.check_steps or self.epoch_steps)
        self.last_step = min(schedule.epochs * self.epoch_steps, schedule.steps or 2**62)
        self.fitted = Fitted()
        self.losses: list[Tensor] = []  # since the last check; reading one would stall a GPU

    def fit(
        self,
        stage: Stage,
        saved: dict[str, Any],
        context: dict[str, Any] | None = None,
        overall: Callable[[float], float] = float,
    ) -> Fitted:
        """Trains on from a `saved` checkpoint, if any. `context` goes into each new one.

        `overall` turns the share of this run that is done into the stage's.
        """
        if "trainer" in saved:
            self._load(saved["trainer"])
        fitted = self.fitted
        for windows in islice(self._batches(), fitted.steps, None):
            fitted.steps += 1
            self._update(windows)
            last = fitted.steps >= self.last_step or stage.out_of_time
            if last or fitted.steps % self.check_steps == 0:
                self._check()
                if last or self._stalled():
                    break
            note = f"validation AUC {fitted.curve[-1]['auc']:.4f}" if fitted.curve else ""
            stage.report(overall(fitted.steps / self.last_step), note)
            if stage.save_due:
                stage.save((context or {}) | {"trainer": self._state()})
        return fitted

    def _parameter_groups(self) -> list[dict[str, Any]]:
        schedule, by_decay = self.schedule, defaultdict(list)
        for name, parameter in self.network.named_parameters():
            decay = schedule.weight_decay * (parameter.dim() > 1)
            if name in ID_TABLES:
                decay += schedule.id_decay * len(parameter) / len(self.feed.log)
            by_decay[min(decay, 0.3 / schedule.learning_rate)].append(parameter)
        return [{"params": group, "weight_decay": decay} for decay, group in by_decay.items()]

    def _epoch(self, number: int) -> list[np.ndarray]:
        random = np.random.default_rng([*self.seed, 0, number])
        windows = random.permutation(training_windows(self.feed.log, self.shape.window, random))
        size = self.schedule.batch
        if not self.schedule.pack:
            return [windows[i : i + size] for i in range(0, len(windows), size)]
        batches = list(packs(windows, size * self.shape.window))
        if len(batches) > 1:  # what is left over may be a handful of answers, too few for a step
            batches[-2:] = [np.concatenate(batches[-2:])]
        return [batches[i] for i in random.permutation(len(batches))]

    def _batches(self) -> Iterator[np.ndarray]:
        for number in range(2**62):
            yield from self._epoch(number)

    def _update(self, windows: np.ndarray) -> None:
        step, schedule = self.fitted.steps, self.schedule
        random = np.random.default_rng([*self.seed, 1, step])
        # Of dropout: the same after a resume, and different on each rank.
        torch.manual_seed(int(random.integers(2**62)) + self.ranks.own)
        self.losses.append(self.gradient(windows, self.sample(random)))
        warmup = schedule.warmup or self.check_steps
        for group in self.optimiser.param_groups:
            group["lr"] = schedule.learning_rate * min(step / warmup, (warmup / step) ** 0.5)
        self.optimiser.step()
        self.optimiser.zero_grad()
        if schedule.average_epochs:
            span = max(1.0, min(schedule.average_epochs * self.epoch_steps, step / 4))
            with torch.no_grad():
                torch._foreach_lerp_(self.averages, self.weights, 1 / span)

    def _check(self) -> None:
        fitted, correct = self.fitted, self.validation.correct
        training_loss = float(np.mean(self.ranks.gather(np.mean([*map(float, self.losses)]))))
        if not math.isfinite(training_loss):
            raise TutorTraceError("Training diverged. Lower the learning_rate setting.")
        predictions = [self.validation.probabilities(self.averaged, a) for a in self.probes]
        measured = [metrics.measure(correct, probability) for probability in predictions]
        loss = self.ranks.agree(float(np.mean([m.log_loss for m in measured])))
        fitted.curve.append(
            {
                "step": fitted.steps,
                "training_loss": training_loss,
                "validation_loss": loss,
                "auc": float(np.mean([0.5 if m.auc is None else m.auc for m in measured])),
            }
        )
        self.losses = []
        if loss < fitted.loss:
            fitted.loss = loss
            fitted.weights = {k: v.cpu().clone() for k, v in self.averaged.state_dict().items()}

    def _stalled(self) -> bool:
        losses = [check["validation_loss"] for check in self.fitted.curve]
        return len(losses) - 1 - int(np.argmin(losses)) >= (self.schedule.patience or math.inf)

    def _state(self) -> dict[str, Any]:
        return {
            "network": self.network.state_dict(),
            "averaged": self.averaged.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "fitted": vars(self.fitted),
            "losses": self.losses,
        }

    def _load(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self.averaged.load_state_dict(state["averaged"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.fitted, self.losses = Fitted(**state["fitted"]), state["losses"]
