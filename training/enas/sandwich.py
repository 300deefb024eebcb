"""Trains the supernet by the sandwich rule (eq. 15 and 16)."""

import numpy as np

from tutortrace.training.data.batches import ValidationSet
from tutortrace.training.enas.networks import NetworkFactory
from tutortrace.training.enas.space import Space
from tutortrace.training.runtime.stage import Stage
from tutortrace.training.runtime.trainer import FitResult, Trainer, TrainerConfig, TrainerSetup


def train_supernet(
    space: Space,
    networks: NetworkFactory,
    setup: TrainerSetup,
    validation: ValidationSet,
    config: TrainerConfig,
    stage: Stage,
) -> FitResult:
    trainer = Trainer(
        network=networks.supernet(space),
        sample=space.sandwich,
        validated_architectures=space.sandwich(np.random.default_rng(setup.seed)),
        validation=validation,
        config=config,
        setup=setup,
        run=0,
    )
    return trainer.fit_whole_stage(stage)
