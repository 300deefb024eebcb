"""Trains the search's winner, and perhaps a rival, once or several times."""

from dataclasses import dataclass

from pydantic import NonNegativeInt, PositiveInt

from tutortrace.schemas.architecture import Architecture
from tutortrace.training.enas.ensemble import Ensemble
from tutortrace.training.enas.networks import Components
from tutortrace.training.enas.perceptron import Perceptron
from tutortrace.training.runtime.stage import Stage
from tutortrace.training.runtime.trainer import FitResult, Trainer, TrainerConfig


class FineTuneConfig(TrainerConfig):
    """`steps` counts over all runs. The other settings hold for each."""

    runs: PositiveInt | None = 1
    """The first inherits the supernet's weights. None: until the steps or the time run out."""
    members: PositiveInt = 1
    """The model is the mean logit of up to this many runs, each added only if it helps."""
    distil_epochs: NonNegativeInt = 0
    """Train one network on those runs' mean for this long, and serve that alone."""
    distil_steps: PositiveInt | None = None


@dataclass(frozen=True)
class Finalists:
    """The first run trains the winner, the second the rival, and the rest whichever leads."""

    winner: Architecture
    rival: Architecture | None = None
    margin: float = 0.0  # in validation loss, by which the rival must be better to lead

    def leader(self, losses: list[float]) -> Architecture:
        """`losses` are the winner's and the rival's, or none while they are not yet trained."""
        if self.rival and losses and losses[0] - losses[1] > self.margin:
            return self.rival
        return self.winner

    def of_run(self, number: int, losses: list[float]) -> Architecture:
        if self.rival and number < 2:
            return (self.winner, self.rival)[number]
        return self.leader(losses)


@dataclass(frozen=True)
class FineTuned:
    leader: Architecture
    architectures: list[Architecture]  # of each run
    runs: list[FitResult]  # to save memory, only the first two and the best keep their weights


def fine_tune(
    parts: Components,
    finalists: Finalists,
    supernet: FitResult | None,
    perceptron: Perceptron | None,
    config: FineTuneConfig,
    stage: Stage,
) -> FineTuned:
    """The first run inherits the supernet's weights, if the two networks have the same sizes.

    The finalists are compared as they would be served, with the perceptron beside each.
    """
    saved, networks = stage.restore(), parts.networks
    runs = [FitResult(**run) for run in saved.get("runs", [])]
    losses: list[float] = saved.get("losses", [])
    same_sizes = networks.supernet_config == networks.config
    inherited = supernet.weights if supernet and same_sizes else None
    finished = saved.get("finished", False)

    def overall(done: float) -> float:
        """Without a number of runs, only the clock or the steps say how far the stage is."""
        if config.runs:
            return (len(runs) + done) / config.runs
        steps = sum(run.steps for run in runs) + trainer.result.steps
        return steps / config.steps if config.steps else 0.0

    def progress() -> dict[str, object]:
        return {"runs": [vars(run) for run in runs], "losses": losses, "finished": finished}

    while not finished:
        left = config.steps and config.steps - sum(run.steps for run in runs)
        architecture = finalists.of_run(len(runs), losses)
        network = networks.standalone(architecture, None if runs else inherited, len(runs))
        own = config.model_copy(update={"steps": left})
        trainer = Trainer.for_architecture(
            network, architecture, parts.validation, own, parts.setup, 1 + len(runs)
        )
        runs.append(trainer.fit(stage, saved, progress(), overall))
        if finalists.rival and len(runs) == 2:
            pairs = zip((finalists.winner, finalists.rival), runs, strict=True)
            losses = [_served_loss(parts, design, run, perceptron) for design, run in pairs]
        for run in sorted(runs[2:], key=lambda run: run.loss)[2 * config.members :]:
            run.weights = {}
        finished = len(runs) == config.runs or runs[-1].steps == left or stage.out_of_time
        # After the finalists' runs, one that the clock would cut short is not worth beginning.
        finished = finished or (len(runs) > 1 and not stage.has_time_for(stage.elapsed / len(runs)))
        saved = progress()
        stage.save(saved)
    architectures = [finalists.of_run(number, losses) for number in range(len(runs))]
    return FineTuned(finalists.leader(losses), architectures, runs)


def _served_loss(
    parts: Components, design: Architecture, run: FitResult, perceptron: Perceptron | None
) -> float:
    alone = Ensemble(design, [parts.networks.standalone(design, run.weights)])
    loss = add_perceptron_if_better(parts, alone, perceptron).loss(parts.validation)
    return parts.setup.ranks.broadcast(loss)


def add_perceptron_if_better(
    parts: Components, ensemble: Ensemble, perceptron: Perceptron | None
) -> Ensemble:
    """Adds the perceptron if that lowers the validation loss, and the limits allow it."""
    if perceptron is None:
        return ensemble
    both = ensemble.with_perceptron(perceptron)
    better = both.loss(parts.validation) < ensemble.loss(parts.validation)
    allowed = parts.within_limits(ensemble.architecture, len(ensemble.members), perceptron)
    return both if parts.setup.ranks.broadcast(better) and allowed else ensemble
