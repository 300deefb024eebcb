"""From the search's winner to the model that serves: the ensemble, the perceptron, distillation."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import NamedTuple

from tutortrace.schemas.architecture import Architecture
from tutortrace.training.components import Components
from tutortrace.training.enas.cost import estimated_cost
from tutortrace.training.enas.distil import distil
from tutortrace.training.enas.ensemble import Ensemble, Member, calibrated, joined, pick_members
from tutortrace.training.enas.finetune import Finalists
from tutortrace.training.runtime.stage import Stage
from tutortrace.training.runtime.trainer import FitResult, Trainer, TrainerConfig
from tutortrace.training.settings import TrainSettings

PERCEPTRON, DISTIL = "perceptron", "distil"
PERCEPTRON_RUN = 2 * 10**6  # its random numbers are those of no other run


class FinalModel(NamedTuple):
    ensemble: Ensemble
    distilled: FitResult | None
    perceptron: FitResult | None


def finalists_of(winner: Architecture, parts: Components, settings: TrainSettings) -> Finalists:
    """A searched winner must stand up to the fixed design once both are trained."""
    fixed, config = parts.space.fixed(), settings.network
    contested = settings.search.founder and winner != fixed
    if not (contested and parts.setup.ranks.broadcast(parts.costs.within_limits(fixed))):
        return Finalists(winner)
    cheaper = estimated_cost(winner, config) < estimated_cost(fixed, config)
    # Near these accuracies, a difference in log loss goes with about as much in AUC.
    # A perceptron that gives half of the output halves that difference.
    margin = settings.search.tolerance / (1 if settings.perceptron else 2)
    return Finalists(winner, fixed, margin if cheaper else 0.0)


def build_final_model(
    finalists: Finalists,
    runs: list[FitResult],
    parts: Components,
    settings: TrainSettings,
    stage_for: Callable[[str], AbstractContextManager[Stage]],
) -> FinalModel:
    """`stage_for` is asked for the stages `PERCEPTRON` and `DISTIL`, where they are needed."""
    config, architecture, validation = settings.finetune, finalists.leader(runs), parts.validation
    best_first = sorted(
        (n for n, run in enumerate(runs) if run.weights), key=lambda n: runs[n].loss
    )
    designs = {number: finalists.of_run(number, runs) for number in best_first}
    own = [number for number in best_first if designs[number] == architecture]

    def member(number: int) -> Member:
        return Member(
            designs[number], parts.networks.standalone(designs[number], runs[number].weights)
        )

    def affordable(count: int) -> bool:
        served = 1 if config.distil_epochs else count
        within = parts.setup.ranks.broadcast(parts.costs.within_limits(architecture, served))
        return count <= config.members and within

    candidates = [*map(member, best_first if config.distil_epochs else own)]
    members, distilled = pick_members(candidates, validation, affordable), None
    served, fitted = 1 if config.distil_epochs else len(members), None
    if settings.perceptron and parts.setup.ranks.broadcast(
        parts.costs.within_limits(architecture, served, with_perceptron=True)
    ):
        with stage_for(PERCEPTRON) as stage:
            fitted = _train_perceptron(architecture, parts, settings.perceptron, stage)
    if config.distil_epochs:
        student = member(own[0])
        if len(members) > 1 or members[0].architecture != architecture:
            with stage_for(DISTIL) as stage:
                distilled = distil(student, members, parts.setup, validation, config, stage)
            student.network.inherit(min(runs[own[0]], distilled, key=lambda r: r.loss).weights)
        members = [student]
    ensemble = Ensemble(architecture, [network for _, network in members])
    if fitted:
        perceptron = parts.networks.perceptron(architecture, fitted.weights)
        ensemble = joined(ensemble, perceptron, validation)
    if settings.calibrate:
        ensemble = calibrated(ensemble, validation)
    return FinalModel(ensemble, distilled, fitted)


def _train_perceptron(
    architecture: Architecture, parts: Components, config: TrainerConfig, stage: Stage
) -> FitResult:
    single_answers = replace(parts.setup, window=1)
    perceptron = parts.networks.perceptron(architecture)
    trainer = Trainer.of_one(
        perceptron, architecture, parts.validation, config, single_answers, PERCEPTRON_RUN
    )
    return trainer.fit(stage, stage.restore())
