"""From trained networks to the model that serves: its members, and which design it has."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from tutortrace.schemas.architecture import Architecture
from tutortrace.training.data.batches import ValidationSet
from tutortrace.training.enas.calibration import losses
from tutortrace.training.enas.cost import estimated_cost
from tutortrace.training.enas.ensemble import Ensemble, choose_members
from tutortrace.training.enas.finetune import FineTuneConfig, fine_tune
from tutortrace.training.enas.networks import Components
from tutortrace.training.enas.perceptron import Perceptron
from tutortrace.training.enas.result import Candidate
from tutortrace.training.enas.selection import is_sure_gain, standard_error
from tutortrace.training.runtime.stage import Stage
from tutortrace.training.runtime.trainer import FitResult, Trainer, TrainerConfig

PERCEPTRON_RUN = 2 * 10**6  # a random stream that no other run uses
TEACHER_SHARE = 0.7  # of a distilled target. The rest is the outcome.


def train_perceptron(
    parts: Components, config: TrainerConfig, stage: Stage
) -> tuple[Perceptron, FitResult]:
    """Trains the perceptron on the fixed design's inputs, whichever architecture wins."""
    design, single_answers = parts.space.fixed(), replace(parts.setup, window=1)
    perceptron = parts.networks.perceptron(design.embedded)
    trainer = Trainer.for_architecture(
        perceptron, design, parts.validation, config, single_answers, PERCEPTRON_RUN
    )
    result = trainer.fit_whole_stage(stage)
    perceptron.inherit(result.weights)
    return perceptron, result


def train_candidate(
    parts: Components,
    design: Architecture,
    supernet: FitResult | None,
    perceptron: Perceptron | None,
    config: FineTuneConfig,
    stage: Stage,
) -> Candidate:
    """Each further run, and the perceptron, joins only if it helps and the limits allow it."""
    runs, validation = fine_tune(parts, design, supernet, config, stage), parts.validation
    kept = sorted((run for run in runs if run.weights), key=lambda run: run.loss)
    networks = [parts.networks.standalone(design, run.weights) for run in kept]
    most = min(config.served_members, len(networks))
    while most > 1 and not parts.within_limits(design, most):
        most -= 1
    logits = (validation.logits(network, design).numpy() for network in networks)
    chosen = parts.setup.ranks.broadcast(choose_members(logits, validation.correct, most))
    models = [Ensemble(design, [networks[number] for number in chosen])]
    if perceptron and parts.within_limits(design, len(chosen), perceptron):
        models.append(models[0].with_perceptron(perceptron))
    candidates = [
        Candidate(m, runs, losses(validation.correct, m.logits(validation))) for m in models
    ]
    return candidates[parts.setup.ranks.broadcast(int(np.argmin([c.loss for c in candidates])))]


def train_fixed(
    parts: Components, perceptron: Perceptron | None, config: FineTuneConfig, stage: Stage
) -> Candidate:
    own = config.model_copy(update={"steps": config.fixed_steps or config.steps})
    return train_candidate(parts, parts.space.fixed(), None, perceptron, own, stage)


def distilling(parts: Components, teacher: Candidate) -> Components:
    """Returns components that train on a mix of the outcomes and the teacher's predictions.

    Networks then differ from the teacher, and from each other, by less chance. So validation can
    tell more often that a cheaper one is as good. The perceptron is no part of the teacher, since
    it adds the more, the less the network resembles it.
    """
    loader, networks = parts.setup.loader, replace(teacher.ensemble, perceptron=None)
    answers = ValidationSet(loader.log, parts.setup.window, loader.device)
    targets = (1 - TEACHER_SHARE) * loader.log.correct.astype(np.float32)
    targets[answers.rows] += TEACHER_SHARE * expit(networks.logits(answers))
    return parts._replace(setup=replace(parts.setup, loader=loader.with_targets(targets)))


def validation_error(parts: Components, fixed: Candidate, perceptron: Perceptron) -> float:
    """Returns the standard error with which validation compares the losses of two served models.

    The fixed design with and without the perceptron stands for them, since half of it changes.
    """
    alone, answers = replace(fixed.ensemble, perceptron=None), parts.validation
    one, other = (
        losses(answers.correct, model.logits(answers))
        for model in (alone, alone.with_perceptron(perceptron))
    )
    return parts.setup.ranks.broadcast(standard_error(one - other, answers.students))


def replaces_fixed(parts: Components, found: Candidate, fixed: Candidate, tolerance: float) -> bool:
    own, rival = (
        len(model.members) * estimated_cost(model.architecture, parts.networks.config)
        for model in (found.ensemble, fixed.ensemble)
    )
    extra, students = found.losses - fixed.losses, parts.validation.students
    return parts.setup.ranks.broadcast(
        is_sure_gain(extra, students, tolerance, cheaper=own < rival)
    )
