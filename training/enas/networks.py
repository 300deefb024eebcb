"""Makes seeded networks, and measures what they cost to serve."""

import timeit
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from tutortrace.schemas.architecture import Architecture
from tutortrace.schemas.inputs import Input
from tutortrace.serving.features.items import Vocabulary
from tutortrace.serving.features.tokens import Tokens
from tutortrace.serving.inference.session import OnnxSession
from tutortrace.training.enas.config import ModelConfig
from tutortrace.training.enas.export import export
from tutortrace.training.enas.extensions import Standardise
from tutortrace.training.enas.model import Network, count_parameters
from tutortrace.training.enas.space import Space

TIMED_CANDIDATES, TIMED_CALLS = 50, 7
Weights = dict[str, Tensor]


@dataclass(frozen=True, kw_only=True)
class NetworkFactory:
    config: ModelConfig
    supernet_config: ModelConfig
    vocabulary: Vocabulary
    sample: Tokens  # of the training log, from which inputs are standardised
    seed: int
    device: torch.device

    def supernet(self, space: Space, weights: Weights | None = None) -> Network:
        return self._build(space, self.supernet_config, weights, 0)

    def standalone(
        self, architecture: Architecture, weights: Weights | None = None, run: int = 0
    ) -> Network:
        """Returns a network of one architecture, with its part of `weights` or else new ones."""
        return self._build(Space.of(architecture), self.config, weights, 1, run)

    def _build(
        self, space: Space, config: ModelConfig, weights: Weights | None, *stream: int
    ) -> Network:
        torch.manual_seed(int(np.random.default_rng([self.seed, *stream]).integers(2**62)))
        network = Network(space, config, self.vocabulary).to(self.device)
        for name, embedding in network.embeddings.items():
            for module in embedding.modules():
                if isinstance(module, Standardise):
                    module.fit(torch.from_numpy(self.sample[Input(name)]))
        if weights:
            network.inherit(weights)
        return network


@dataclass(frozen=True, kw_only=True)
class CostModel:
    networks: NetworkFactory
    tokens: Tokens  # any real ones, to time a graph on
    max_parameters: int | None
    max_latency_ms: float | None

    def within_limits(self, architecture: Architecture, members: int = 1) -> bool:
        if not (self.max_parameters or self.max_latency_ms):
            return True
        networks = [self.networks.standalone(architecture, run=run) for run in range(members)]
        if sum(map(count_parameters, networks)) > (self.max_parameters or np.inf):
            return False
        limit = self.max_latency_ms
        return not limit or self.latency_ms(networks, architecture) <= limit

    def latency_ms(self, members: list[Network], architecture: Architecture) -> float:
        """Returns the best of a few calls on one CPU thread, since noise only ever adds time."""
        history = self.networks.config.window - 1
        rows = np.zeros((1, history + TIMED_CANDIDATES), np.int64)
        inputs = {str(name): self.tokens[name][rows] for name in architecture.inputs}
        inputs["cut"] = np.full((1, TIMED_CANDIDATES), history)
        session = OnnxSession(export(members, architecture))
        return 1000 * min(timeit.repeat(lambda: session.run(inputs), number=1, repeat=TIMED_CALLS))

    def seconds_per_answer(self, architecture: Architecture) -> float:
        """Estimates what one member takes to score a log, for planning the time budget."""
        latency = self.latency_ms([self.networks.standalone(architecture)], architecture)
        return latency / 1000 / (self.networks.config.window / 2)
