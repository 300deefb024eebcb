"""Trains the supernet by the sandwich rule (eq. 15 and 16)."""

import numpy as np

from tutortrace.training.enas.networks import Components
from tutortrace.training.runtime.stage import Stage
from tutortrace.training.runtime.trainer import FitResult, Trainer, TrainerConfig


def train_supernet(parts: Components, config: TrainerConfig, stage: Stage) -> FitResult:
    space, networks, _, setup, _, sample = parts
    trainer = Trainer(
        network=networks.supernet(space),
        sample=space.sandwich,
        validated_architectures=space.sandwich(np.random.default_rng(setup.seed)),
        validation=sample,
        config=config,
        setup=setup,
        run=0,
    )
    return trainer.fit_whole_stage(stage)
