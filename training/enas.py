"""The three stages of ENAS-KT: train the supernet, search it, fine-tune the winner."""

import timeit
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from tutortrace.schemas.architecture import BEYOND_THE_PAPER, Architecture, Input
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.engine import Engine
from tutortrace.serving.metrics import measure
from tutortrace.serving.tracer import Tracer
from tutortrace.training.batches import Feed, Validation
from tutortrace.training.data.dataset import Dataset
from tutortrace.training.fit import Fitted, Sampler, Schedule, Trainer
from tutortrace.training.network.export import export
from tutortrace.training.network.shape import Shape
from tutortrace.training.network.supernet import Network, count_parameters
from tutortrace.training.ranks import ALONE, Ranks, torch_device
from tutortrace.training.search import Search
from tutortrace.training.settings import TrainSettings
from tutortrace.training.space import Space
from tutortrace.training.stage import Stage

CHECKED_ANSWERS = 200_000  # the most that a validation check scores
TIMED_CANDIDATES, TIMED_CALLS = 50, 7


@dataclass(frozen=True)
class Found:
    winner: Architecture
    scores: list[float]  # validation AUC under the supernet's weights, in the order of scoring


@dataclass(frozen=True)
class Enas:
    dataset: Dataset
    settings: TrainSettings
    ranks: Ranks = ALONE

    @cached_property
    def device(self) -> torch.device:
        return torch_device(self.settings.device)

    @cached_property
    def feed(self) -> Feed:
        return Feed.for_training(self.dataset.training, self.device)

    @property
    def mixed_precision(self) -> bool:
        if self.settings.mixed_precision is not None:
            return self.settings.mixed_precision
        return self.device.type == "cuda" and torch.cuda.is_bf16_supported(False)

    @cached_property
    def space(self) -> Space:
        inputs = self.dataset.survey.inputs
        if self.settings.inputs == "paper":  # its twelfth is the bundle, or else the explanation
            extra = (*BEYOND_THE_PAPER, *[Input.EXPLANATION] * (Input.BUNDLE in inputs))
            inputs = tuple(name for name in inputs if name not in extra)
        return Space.full(inputs, self.settings.network.blocks)

    @cached_property
    def validation(self) -> Validation:
        return self._validation(CHECKED_ANSWERS)

    @cached_property
    def sample(self) -> Validation:
        return self._validation(self.settings.search.sample)

    def _validation(self, limit: int | None) -> Validation:
        return Validation(self.dataset.validation, self.settings.network.window, self.device, limit)

    @property
    def supernet_shape(self) -> Shape:
        shape = self.settings.network
        return shape.model_copy(update={"width": self.settings.supernet_width or shape.width})

    def network(self, space: Space, shape: Shape, *seed: int) -> Network:
        torch.manual_seed(int(np.random.default_rng([self.settings.seed, *seed]).integers(2**62)))
        return Network(space, shape, self.dataset.survey.vocabulary).to(self.device)

    def alone(
        self, architecture: Architecture, weights: dict[str, Tensor] | None, run: int = 0
    ) -> Network:
        """A network of one architecture, with its part of some weights or else new ones."""
        network = self.network(Space.of(architecture), self.settings.network, 1, run)
        if weights:
            network.inherit(weights)
        return network

    def trainer(
        self,
        network: torch.nn.Module,
        sample: Sampler,
        probes: Sequence[Architecture],
        schedule: Schedule,
        run: int,
    ) -> Trainer:
        return Trainer(
            network=network,
            sample=sample,
            probes=probes,
            feed=self.feed,
            validation=self.validation if len(probes) == 1 else self.sample,
            schedule=schedule,
            shape=self.settings.network,
            seed=(self.settings.seed, run),
            ranks=self.ranks,
            mixed_precision=self.mixed_precision,
        )

    def train_supernet(self, stage: Stage) -> Fitted:
        saved = stage.restore()
        if "fitted" in saved:
            return Fitted(**saved["fitted"])
        network, space = self.network(self.space, self.supernet_shape, 0), self.space
        probes = space.sandwich(np.random.default_rng(self.settings.seed))
        trainer = self.trainer(network, space.sandwich, probes, self.settings.supernet, 0)
        fitted = trainer.fit(stage, saved)
        stage.save({"fitted": vars(fitted)})
        return fitted

    def search(self, supernet: Fitted, stage: Stage) -> Found:
        settings = self.settings.search
        network = self.network(self.space, self.supernet_shape, 0)
        network.inherit(supernet.weights)

        def auc(architecture: Architecture, on: Validation = self.sample) -> float:
            measured = measure(on.correct, on.probabilities(network, architecture)).auc
            return 0.5 if measured is None else measured

        search = Search(
            space=self.space,
            score=auc,
            settings=settings,
            seed=self.settings.seed,
            founders=[self.space.fixed()] * settings.founder,
            allowed=lambda architecture: self.ranks.agree(self.within_limits(architecture)),
        )
        scored = search.run(stage)
        finalists = [a for a, _ in sorted(scored, key=lambda pair: -pair[1])[: settings.finalists]]
        if len(self.sample.rows) < len(self.dataset.validation):
            whole = self._validation(None)
            aucs = self.ranks.map(lambda architecture: auc(architecture, whole), finalists)
            finalists = [finalists[int(np.argmax(aucs))]]
        return Found(finalists[0], [score for _, score in scored])

    def within_limits(self, architecture: Architecture, members: int = 1) -> bool:
        limits = self.settings.search
        if not (limits.max_parameters or limits.max_latency_ms):
            return True
        networks = [self.alone(architecture, None, run) for run in range(members)]
        if sum(map(count_parameters, networks)) > (limits.max_parameters or np.inf):
            return False
        limit = limits.max_latency_ms
        return not limit or self.latency_ms(export(networks, architecture), architecture) <= limit

    def latency_ms(self, graph: bytes, architecture: Architecture) -> float:
        """The best of a few calls on one CPU thread, since a busy machine only ever adds time."""
        history, tokens = self.settings.network.window - 1, self.dataset.validation.tokens
        rows = np.zeros((1, history + TIMED_CANDIDATES), np.int64)
        inputs = {str(name): tokens[name][rows] for name in architecture.inputs}
        inputs["cut"] = np.full((1, TIMED_CANDIDATES), history)
        engine = Engine(graph)
        return 1000 * min(timeit.repeat(lambda: engine.run(inputs), number=1, repeat=TIMED_CALLS))

    def seconds_an_answer(self, architecture: Architecture) -> float:
        """About what scoring a log costs, for planning."""
        graph = export([self.alone(architecture, None)], architecture)
        return self.latency_ms(graph, architecture) / 1000 / (self.settings.network.window / 2)

    def fine_tune(
        self, winner: Architecture, supernet: Fitted | None, stage: Stage
    ) -> list[Fitted]:
        """Every run; only the best keep their weights. The first inherits, where the shapes fit."""
        schedule, saved = self.settings.finetune, stage.restore()
        runs = [Fitted(**run) for run in saved.get("runs", [])]
        inherited = (
            supernet.weights if supernet and self.supernet_shape == self.settings.network else None
        )
        finished = saved.get("finished", False)

        def overall(done: float) -> float:
            """Without a number of runs, only the clock or the steps say how far it is."""
            if schedule.runs:
                return (len(runs) + done) / schedule.runs
            steps = sum(run.steps for run in runs) + trainer.fitted.steps
            return steps / schedule.steps if schedule.steps else 0.0

        while not finished:
            left = schedule.steps and schedule.steps - sum(run.steps for run in runs)
            network = self.alone(winner, None if runs else inherited, len(runs))
            own = schedule.model_copy(update={"steps": left})
            trainer = self.trainer(network, lambda _: [winner], [winner], own, 1 + len(runs))
            runs.append(trainer.fit(stage, saved, {"runs": [vars(run) for run in runs]}, overall))
            for run in sorted(runs, key=lambda run: run.loss)[2 * schedule.members :]:
                run.weights = {}
            finished = len(runs) == schedule.runs or runs[-1].steps == left or stage.out_of_time
            saved = {"runs": [vars(run) for run in runs], "finished": finished}
            stage.save(saved)
        return runs

    def tracer(self, graph: bytes, architecture: Architecture) -> Tracer:
        survey = self.dataset.survey
        return Tracer(
            engine=Engine(graph, threads=torch.get_num_threads()),
            inputs=architecture.inputs,
            window=self.settings.network.window,
            coarse_lag=survey.coarse_lag,
            vocabulary=survey.vocabulary,
            statistics=survey.statistics(),
        )

    def adapted(self, architecture: Architecture) -> Architecture:
        """An architecture found elsewhere, less the inputs that this data lacks."""
        have = self.dataset.survey.inputs
        sides = {
            side: tuple(name for name in have if name in getattr(architecture, side))
            for side in ("encoder_inputs", "decoder_inputs")
        }
        if not all(sides.values()):
            raise TutorTraceError(
                f"The architecture reads {', '.join(architecture.inputs)}, and this data leaves "
                "one of its sides with no input. Train without --architecture."
            )
        return architecture.model_copy(update=sides)
