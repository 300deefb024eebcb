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
from typing import Any, Literal

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from tutortrace.schemas.architecture import Architecture
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.inputs import Input
from tutortrace.schemas.records import Strict
from tutortrace.serving.model.features.windows import Windows
from tutortrace.serving.model.inference import metrics
from tutortrace.training.data.batches import BatchLoader, ValidationSet, training_windows
from tutortrace.training.runtime.gradient import Gradient
from tutortrace.training.runtime.muon import Muon
from tutortrace.training.runtime.ranks import ALONE, Ranks
from tutortrace.training.runtime.stage import Stage

Sampler = Callable[[np.random.Generator], list[Architecture]]
ID_TABLES = {f"embeddings.{name}.table" for name in Input if name.spec.id_decay}
MATRIX_NAMES = "weight", "halves", "out"  # as torch's layers and the fused pairs call them


class TrainerConfig(Strict):
    """The defaults are those of the paper's supernet."""

    epochs: PositiveInt = 60
    steps: PositiveInt | None = None
    """Stop after this many updates."""
    batch: PositiveInt = 128
    """Windows in one update."""
    pack: bool = False
    """Batch windows of like length, and more of the short ones, so that little is padding."""
    shift_windows: bool = False
    """Cut each student's answers into windows at other places in each epoch."""
    optimiser: Literal["adamw", "muon"] = "adamw"
    """Muon updates the layers' matrices, and leaves embedding tables and biases to AdamW."""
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
class FitResult:
    weights: dict[str, Tensor] = field(default_factory=dict)  # of the best check
    loss: float = math.inf  # on validation students, at that check
    steps: int = 0
    curve: list[dict[str, float]] = field(default_factory=list)  # one entry a check


@dataclass(frozen=True, kw_only=True)
class TrainerSetup:
    """What all the trainers of one run have in common."""

    loader: BatchLoader
    window: int
    width: int  # of the network, which sets how many rows go through it at once
    seed: int
    ranks: Ranks = ALONE
    mixed_precision: bool = False


@dataclass(kw_only=True)
class Trainer:
    network: nn.Module
    sample: Sampler  # draws the sub-models that one update trains
    validated_architectures: Sequence[Architecture]  # the sub-models that a check scores
    validation: ValidationSet
    config: TrainerConfig
    setup: TrainerSetup
    run: int  # gives each trainer of a run its own random numbers

    def __post_init__(self) -> None:
        config = self.config
        setup, mixed = self.setup, self.setup.mixed_precision
        self.gradient = Gradient(
            self.network, setup.loader, setup.width, setup.ranks, mixed_precision=mixed
        )
        # Unlike `torch.manual_seed`, seeding this one generator formats no stack trace.
        device = self.setup.loader.device
        on_gpu = device.type == "cuda"
        self.generator = (
            torch.cuda.default_generators[device.index] if on_gpu else torch.default_generator
        )
        self.optimisers = self._optimisers()
        self.averaged = copy.deepcopy(self.network) if config.average_epochs else self.network
        self.weights: list[Tensor] = list(self.network.parameters())
        self.averages: list[Tensor] = list(self.averaged.parameters())
        self.epoch_steps = len(self._epoch(0))
        self.check_steps = min(self.epoch_steps, config.check_steps or self.epoch_steps)
        self.last_step = min(config.epochs * self.epoch_steps, config.steps or 2**62)
        self.result = FitResult()
        self.losses: list[Tensor] = []  # since the last check; reading one would stall a GPU

    def fit(
        self,
        stage: Stage,
        saved: dict[str, Any],
        context: dict[str, Any] | None = None,
        overall: Callable[[float], float] = float,
    ) -> FitResult:
        """Trains on from a `saved` checkpoint, if any. `context` goes into each new one.

        `overall` turns the share of this run that is done into the stage's.
        """
        if "trainer" in saved:
            self._load(saved["trainer"])
        result = self.result
        for windows in islice(self._batches(), result.steps, None):
            result.steps += 1
            self._update(windows)
            last = result.steps >= self.last_step or stage.out_of_time
            if last or result.steps % self.check_steps == 0:
                stage.record(run=self.run, **self.check())
                if last or self._stalled():
                    break
            note = f"validation AUC {result.curve[-1]['auc']:.4f}" if result.curve else ""
            stage.report(overall(result.steps / self.last_step), note)
            if stage.save_due:
                stage.save((context or {}) | {"trainer": self._state()})
        return result

    def step_seconds(self) -> float:
        """Times two updates, which change the network, and returns the quicker one's time."""
        seconds = []
        for windows in islice(self._batches(), 2):
            clock = Stage()
            self.result.steps += 1
            self._update(windows)
            float(self.losses[-1])  # waits for a GPU
            seconds.append(clock.elapsed)
        return min(seconds)

    def _optimisers(self) -> list[torch.optim.Optimizer]:
        config, by_decay, matrices = self.config, defaultdict(list), []
        for name, parameter in self.network.named_parameters():
            if config.optimiser == "muon" and _is_layer_matrix(self.network, name):
                matrices.append(parameter)
                continue
            decay = config.weight_decay if parameter.dim() > 1 else 0.0
            if name in ID_TABLES:
                decay += config.id_decay * len(parameter) / len(self.setup.loader.log)
            by_decay[min(decay, 0.3 / config.learning_rate)].append(parameter)
        groups = [{"params": group, "weight_decay": decay} for decay, group in by_decay.items()]
        adam = torch.optim.AdamW(groups, fused=True)
        return [adam, Muon(matrices, config.weight_decay)] if matrices else [adam]

    def _epoch(self, number: int) -> list[Windows]:
        random = np.random.default_rng([self.setup.seed, self.run, 0, number])
        shifts = random if self.config.shift_windows else None
        windows = training_windows(self.setup.loader.log, self.setup.window, shifts)
        windows = windows.shuffled(random)
        size = self.config.batch
        if not self.config.pack:
            return [windows[i : i + size] for i in range(0, len(windows), size)]
        batches = list(windows.packs(size * self.setup.window))
        if len(batches) > 1:  # what is left over may be a handful of answers, too few for a step
            batches[-2:] = [batches[-2] + batches[-1]]
        return [batches[i] for i in random.permutation(len(batches))]

    def _batches(self) -> Iterator[Windows]:
        for number in range(2**62):
            yield from self._epoch(number)

    def _update(self, windows: Windows) -> None:
        step, config = self.result.steps, self.config
        random = np.random.default_rng([self.setup.seed, self.run, 1, step])
        # Dropout must draw the same after a resume, and differently on each rank.
        self.generator.manual_seed(int(random.integers(2**62)) + self.setup.ranks.rank)
        self.losses.append(self.gradient(windows, self.sample(random)))
        warmup = config.warmup or self.check_steps
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = config.learning_rate * min(step / warmup, (warmup / step) ** 0.5)
            optimiser.step()
            optimiser.zero_grad()
        if config.average_epochs:
            span = max(1.0, min(config.average_epochs * self.epoch_steps, step / 4))
            with torch.no_grad():
                torch._foreach_lerp_(self.averages, self.weights, 1 / span)

    def check(self) -> dict[str, float]:
        """Validates, and keeps the weights if they are the best yet. Returns the curve's point."""
        result, answers = self.result, self.validation
        own_loss = np.mean([*map(float, self.losses)] or [0.0])
        training_loss = float(np.mean(self.setup.ranks.gather(own_loss)))
        if not math.isfinite(training_loss):
            raise TutorTraceError("Training diverged. Lower the learning_rate setting.")
        predictions = [
            self.validation.probabilities(self.averaged, a) for a in self.validated_architectures
        ]
        measured = [metrics.measure(answers.correct, p, answers.credit) for p in predictions]
        loss = self.setup.ranks.broadcast(float(np.mean([m.log_loss for m in measured])))
        result.curve.append(
            {
                "step": result.steps,
                "training_loss": training_loss if self.losses else loss,  # none before a step
                "validation_loss": loss,
                "auc": float(np.mean([0.5 if m.auc is None else m.auc for m in measured])),
            }
        )
        self.losses = []
        if loss < result.loss:
            result.loss = loss
            result.weights = {k: v.cpu().clone() for k, v in self.averaged.state_dict().items()}
        return result.curve[-1]

    def _stalled(self) -> bool:
        losses = [check["validation_loss"] for check in self.result.curve]
        return len(losses) - 1 - int(np.argmin(losses)) >= (self.config.patience or math.inf)

    def _state(self) -> dict[str, Any]:
        return {
            "network": self.network.state_dict(),
            "averaged": self.averaged.state_dict(),
            "optimisers": [optimiser.state_dict() for optimiser in self.optimisers],
            "result": vars(self.result),
            "losses": self.losses,
        }

    def _load(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self.averaged.load_state_dict(state["averaged"])
        for optimiser, saved in zip(self.optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)
        self.result, self.losses = FitResult(**state["result"]), state["losses"]


def _is_layer_matrix(network: nn.Module, name: str) -> bool:
    """Tables are not, since a batch reads few of their rows. Nor are single rows of weights."""
    owner, _, attribute = name.rpartition(".")
    if isinstance(network.get_submodule(owner), nn.Embedding):
        return False
    shape = network.get_parameter(name).shape
    return attribute.partition("_")[0] in MATRIX_NAMES and len(shape) > 1 and shape[0] > 1
