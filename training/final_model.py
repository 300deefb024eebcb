"""From the search's winner to the model that serves: finalists, members and the perceptron."""

from dataclasses import replace

from tutortrace.schemas.architecture import Architecture
from tutortrace.training.enas.cost import estimated_cost
from tutortrace.training.enas.distil import distil
from tutortrace.training.enas.ensemble import Member, choose_members
from tutortrace.training.enas.finetune import (
    Finalists,
    FineTuneConfig,
    FineTuned,
)
from tutortrace.training.enas.networks import Components
from tutortrace.training.enas.perceptron import Perceptron
from tutortrace.training.runtime.stage import Stage
from tutortrace.training.runtime.trainer import FitResult, Trainer, TrainerConfig
from tutortrace.training.settings import TrainSettings

PERCEPTRON_RUN = 2 * 10**6  # a random stream that no other run uses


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


def finalists_of(parts: Components, winner: Architecture, settings: TrainSettings) -> Finalists:
    """Returns the winner and, if the search was seeded with it, the fixed design as its rival."""
    fixed, config = parts.space.fixed(), settings.network
    if not (settings.search.seed_design and winner != fixed and parts.within_limits(fixed)):
        return Finalists(winner)
    cheaper = estimated_cost(winner, config) < estimated_cost(fixed, config)
    # Near these accuracies, a difference in log loss goes with about as much in AUC.
    return Finalists(winner, fixed, settings.search.tolerance / 2 if cheaper else 0.0)


def best_members(parts: Components, tuned: FineTuned, config: FineTuneConfig) -> list[Member]:
    """Returns the runs whose mean is best.

    To be served together, they need the leader's architecture and must keep the limits. To be
    distilled, they need neither.
    """
    candidates, most = [member for member, _ in _best_first(parts, tuned)], config.members
    if not config.distil_epochs:
        candidates = [member for member in candidates if member.architecture == tuned.leader]
        most = min(most, len(candidates))
        while most > 1 and not parts.within_limits(tuned.leader, most):
            most -= 1
    logits = (parts.validation.logits(m.network, m.architecture).numpy() for m in candidates)
    return [candidates[number] for number in choose_members(logits, parts.validation.correct, most)]


def distil_members(
    parts: Components, tuned: FineTuned, members: list[Member], config: FineTuneConfig, stage: Stage
) -> tuple[list[Member], FitResult | None]:
    """Returns one network of the leader's architecture: its best run, distilled if that helps."""
    if [member.architecture for member in members] == [tuned.leader]:
        return members, None
    student, run = next(p for p in _best_first(parts, tuned) if p[0].architecture == tuned.leader)
    distilled = distil(parts, student, members, config, stage)
    student.network.inherit(min(run, distilled, key=lambda result: result.loss).weights)
    return [student], distilled


def _best_first(parts: Components, tuned: FineTuned) -> list[tuple[Member, FitResult]]:
    """Returns a new network for each run that kept its weights."""
    kept = [pair for pair in zip(tuned.architectures, tuned.runs, strict=True) if pair[1].weights]
    return [
        (Member(design, parts.networks.standalone(design, run.weights)), run)
        for design, run in sorted(kept, key=lambda pair: pair[1].loss)
    ]
