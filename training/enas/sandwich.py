"""Trains the supernet by the sandwich rule (eq. 15 and 16)."""

import numpy as np

from tutortrace.training.enas.networks import Components, Weights
from tutortrace.training.runtime.stage import Stage
from tutortrace.training.runtime.trainer import FitResult, Trainer, TrainerConfig


def train_supernet(
    parts: Components, config: TrainerConfig, stage: Stage, start: Weights | None = None
) -> FitResult:
    """`start` holds the weights of a trained architecture, for those parts that it has."""
    space, networks, _, setup, _, sample = parts
    network = networks.supernet(space)
    if start and networks.supernet_config == networks.config:
        network.load_state_dict(network.state_dict() | start)
    trainer = Trainer(
        network=network,
        sample=space.sandwich,
        validated_architectures=space.sandwich(np.random.default_rng(setup.seed)),
        validation=sample,
        config=config,
        setup=setup,
        run=0,
    )
    return trainer.fit_whole_stage(stage)
