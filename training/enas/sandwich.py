"""Trains the supernet by the sandwich rule (eq. 15 and 16)."""

import numpy as np

from tutortrace.training.enas.networks import Components
from tutortrace.training.runtime.stage import Stage
from tutortrace.training.runtime.trainer import FitResult, Trainer, TrainerConfig


def train_supernet(components: Components, config: TrainerConfig, stage: Stage) -> FitResult:
    """A finished result is saved too, since the later stages' checkpoints depend on it."""
    saved, space = stage.restore(), components.space
    if "result" in saved:
        return FitResult(**saved["result"])
    trainer = Trainer(
        network=components.networks.supernet(space),
        sample=space.sandwich,
        validated_architectures=space.sandwich(np.random.default_rng(components.setup.seed)),
        validation=components.sample,
        config=config,
        setup=components.setup,
        run=0,
    )
    result = trainer.fit(stage, saved)
    stage.save({"result": vars(result)})
    return result
