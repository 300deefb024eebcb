"""What the stages share: a maker of seeded networks, the data, and the limits on cost."""

import timeit
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import nn

from tutortrace.schemas.architecture import Architecture
from tutortrace.schemas.inputs import Input
from tutortrace.serving.model.features.items import Vocabulary
from tutortrace.serving.model.features.tokens import Tokens
from tutortrace.serving.model.inference.session import OnnxSession
from tutortrace.training.data.batches import ValidationSet
from tutortrace.training.enas.config import ModelConfig
from tutortrace.training.enas.cost import CANDIDATES
from tutortrace.training.enas.ensemble import Ensemble
from tutortrace.training.enas.extensions import Standardise
from tutortrace.training.enas.model import Network
from tutortrace.training.enas.space import Space
from tutortrace.training.enas.supernet import Supernet, Weights, inherit
from tutortrace.training.runtime.trainer import Trainer, TrainerConfig, TrainerSetup

TIMED_CALLS = 7
Built = TypeVar("Built", bound=Network)


@dataclass(frozen=True, kw_only=True)
class NetworkFactory:
    config: ModelConfig
    supernet_config: ModelConfig
    vocabulary: Vocabulary
    sample: Tokens  # of the training log, from which inputs are standardised
    seed: int
    device: torch.device

    def supernet(self, space: Space, weights: Weights | None = None) -> Supernet:
        return self._build(Supernet, space, self.supernet_config, weights, 0)

    def standalone(
        self, architecture: Architecture, weights: Weights | None = None, run: int = 0
    ) -> Network:
        """Returns a network of one architecture, with its part of `weights` or else new ones."""
        config = self.config.at_width(architecture.width)
        return self._build(Network, Space.of(architecture), config, weights, 1, run)

    def _build(
        self,
        kind: type[Built],
        space: Space,
        config: ModelConfig,
        weights: Weights | None,
        *stream: int,
    ) -> Built:
        torch.manual_seed(int(np.random.default_rng([self.seed, *stream]).integers(2**62)))
        network = kind(space, config, self.vocabulary).to(self.device)
        for name, embedding in network.embeddings.items():
            for module in embedding.modules():
                if isinstance(module, Standardise):
                    module.fit(torch.from_numpy(self.sample[Input(name)]))
        if weights:
            inherit(network, weights)
        return network


@dataclass(frozen=True, kw_only=True)
class Components:
    space: Space
    networks: NetworkFactory
    setup: TrainerSetup
    validation: ValidationSet
    sample: ValidationSet  # the fewer answers on which the supernet and the search are scored
    max_parameters: int | None
    max_latency_ms: float | None

    def trainer(
        self, network: nn.Module, architecture: Architecture, config: TrainerConfig, run: int = 0
    ) -> Trainer:
        """Returns a trainer of a single architecture."""
        return Trainer(
            network=network,
            sample=lambda random: [architecture],
            validated_architectures=[architecture],
            validation=self.validation,
            config=config,
            setup=self.setup,
            run=1 + run,  # 0 is the supernet's
        )

    def within_limits(self, architecture: Architecture, members: int = 1) -> bool:
        """The first rank decides, since a timing differs between them."""
        if not (self.max_parameters or self.max_latency_ms):
            return True
        networks = [self.networks.standalone(architecture, run=run) for run in range(members)]
        model = Ensemble(architecture, networks)
        if model.parameters > (self.max_parameters or np.inf):
            return False
        is_fast = not self.max_latency_ms or self.latency_ms(model) <= self.max_latency_ms
        return self.setup.ranks.broadcast(is_fast)

    def latency_ms(self, model: Ensemble) -> float:
        """Returns the best of a few calls on one CPU thread, since noise only ever adds time."""
        history = self.networks.config.window - 1
        rows = np.zeros((1, history + CANDIDATES), np.int64)
        inputs = {str(name): self.networks.sample[name][rows] for name in model.architecture.inputs}
        inputs["cut"] = np.full((1, CANDIDATES), history)
        session = OnnxSession(model.export())
        return 1000 * min(timeit.repeat(lambda: session.run(inputs), number=1, repeat=TIMED_CALLS))
