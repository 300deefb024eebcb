"""Trains one network on an ensemble's predictions, so that its accuracy costs a single pass."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

from tutortrace.training.data.batches import BatchLoader, ValidationSet
from tutortrace.training.enas.ensemble import Member, mean_logits
from tutortrace.training.enas.finetune import FineTuneConfig
from tutortrace.training.enas.networks import Components
from tutortrace.training.runtime.stage import Stage
from tutortrace.training.runtime.trainer import FitResult, Trainer

RUN = 10**6  # a random stream that no fine-tuning run uses


def distil(
    parts: Components,
    student: Member,
    teachers: Sequence[Member],
    config: FineTuneConfig,
    stage: Stage,
) -> FitResult:
    """Starts from the student's current weights."""
    setup, validation = parts.setup, parts.validation
    log, device = setup.loader.log, setup.loader.device
    answers, targets = ValidationSet(log, setup.window, device), np.zeros(len(log), np.float32)
    targets[answers.rows] = expit(mean_logits(teachers, answers))
    # These targets have no noise to overfit, so the weights need little decay.
    changes: dict[str, Any] = {
        "epochs": config.distil_epochs,
        "steps": config.distil_steps,
        "patience": None,
    }
    changes |= {"weight_decay": config.weight_decay / 10, "id_decay": config.id_decay / 10}
    taught = replace(setup, loader=BatchLoader.for_training(replace(log, correct=targets), device))
    own = config.model_copy(update=changes)
    trainer = Trainer.for_architecture(
        student.network, student.architecture, validation, own, taught, RUN
    )
    return trainer.fit(stage, stage.restore())
