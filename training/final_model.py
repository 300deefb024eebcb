"""From the search's winner to the model that serves: the ensemble, the perceptron, distillation."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import NamedTuple

from tutortrace.schemas.architecture import Architecture
from tutortrace.training.components import Components
from tutortrace.training.enas.cost import estimated_cost
from tutortrace.training.enas.distil import distil
from tutortrace.training.enas.ensemble import Ensemble, Member, calibrated, pick_members
from tutortrace.training.enas.finetune import Finalists
from tutortrace.training.runtime.stage import Stage
from tutortrace.training.runtime.trainer import FitResult, Trainer, TrainerConfig
from tutortrace.training.settings import TrainSettings

PERCEPTRON_RUN = 2 * 10**6  # a random stream that no other run uses


class FinalModel(NamedTuple):
    ensemble: Ensemble
    distilled: FitResult | None


def train_perceptron(parts: Components, config: TrainerConfig, stage: Stage) -> FitResult:
    """Trains the perceptron on the fixed design's inputs, whichever architecture wins."""
    design, single_answers = parts.space.fixed(), replace(parts.setup, window=1)
    perceptron = parts.networks.perceptron(design.embedded)
    trainer = Trainer.for_architecture(
        perceptron, design, parts.validation, config, single_answers, PERCEPTRON_RUN
    )
    return trainer.fit_whole_stage(stage)


def _add_perceptron_if_better(
    ensemble: Ensemble, fitted: FitResult | None, parts: Components
) -> Ensemble:
    """Adds the perceptron if that lowers the validation loss, and the limits allow it."""
    if fitted is None:
        return ensemble
    perceptron = parts.networks.perceptron(parts.space.fixed().embedded, fitted.weights)
    both = ensemble.with_perceptron(perceptron)
    better = both.loss(parts.validation) < ensemble.loss(parts.validation)
    allowed = parts.costs.within_limits(ensemble.architecture, len(ensemble.members), perceptron)
    return both if parts.setup.ranks.broadcast(better and allowed) else ensemble


def finalists_of(
    winner: Architecture, perceptron: FitResult | None, parts: Components, settings: TrainSettings
) -> Finalists:
    """Returns the winner and, as its rival, the fixed design. They are compared as served."""
    fixed, config = parts.space.fixed(), settings.network
    contested = settings.search.seed_design and winner != fixed
    if not (contested and parts.setup.ranks.broadcast(parts.costs.within_limits(fixed))):
        return Finalists(winner)
    losses: dict[Architecture, float] = {}

    def loss(design: Architecture, run: FitResult) -> float:
        if design not in losses:
            alone = Ensemble(design, [parts.networks.standalone(design, run.weights)])
            own = _add_perceptron_if_better(alone, perceptron, parts).loss(parts.validation)
            losses[design] = parts.setup.ranks.broadcast(own)
        return losses[design]

    cheaper = estimated_cost(winner, config) < estimated_cost(fixed, config)
    # Near these accuracies, a difference in log loss goes with about as much in AUC.
    return Finalists(winner, fixed, settings.search.tolerance / 2 if cheaper else 0.0, loss)


def build_final_model(
    finalists: Finalists,
    runs: list[FitResult],
    perceptron: FitResult | None,
    parts: Components,
    settings: TrainSettings,
    distilling: Callable[[], AbstractContextManager[Stage]],
) -> FinalModel:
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

    def within_limits(count: int) -> bool:
        served = 1 if config.distil_epochs else count
        within = parts.setup.ranks.broadcast(parts.costs.within_limits(architecture, served))
        return count <= config.members and within

    candidates = [*map(member, best_first if config.distil_epochs else own)]
    members, distilled = pick_members(candidates, validation, within_limits), None
    if config.distil_epochs:
        student = member(own[0])
        if len(members) > 1 or members[0].architecture != architecture:
            with distilling() as stage:
                distilled = distil(student, members, parts.setup, validation, config, stage)
            student.network.inherit(min(runs[own[0]], distilled, key=lambda r: r.loss).weights)
        members = [student]
    ensemble = Ensemble(architecture, [network for _, network in members])
    ensemble = _add_perceptron_if_better(ensemble, perceptron, parts)
    if settings.calibrate:
        ensemble = calibrated(ensemble, validation)
    return FinalModel(ensemble, distilled)
