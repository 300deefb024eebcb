"""Trains the search's winner, and perhaps a rival, once or several times."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pydantic import NonNegativeInt, PositiveInt

from tutortrace.schemas.architecture import Architecture
from tutortrace.training.data.batches import ValidationSet
from tutortrace.training.enas.networks import NetworkFactory
from tutortrace.training.runtime.stage import Stage
from tutortrace.training.runtime.trainer import FitResult, Trainer, TrainerConfig, TrainerSetup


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
    loss: Callable[[Architecture, FitResult], float] = lambda architecture, run: run.loss

    def leader(self, runs: Sequence[FitResult]) -> Architecture:
        if not self.rival or len(runs) < 2:
            return self.winner
        lead = self.loss(self.winner, runs[0]) - self.loss(self.rival, runs[1])
        return self.rival if lead > self.margin else self.winner

    def of_run(self, number: int, runs: Sequence[FitResult]) -> Architecture:
        return self.rival if self.rival and number == 1 else self.leader(runs[:number])


def fine_tune(
    finalists: Finalists,
    supernet: FitResult | None,
    networks: NetworkFactory,
    setup: TrainerSetup,
    validation: ValidationSet,
    config: FineTuneConfig,
    stage: Stage,
) -> list[FitResult]:
    """Returns every run. To save memory, only the first two and the best keep their weights.

    The first run inherits the supernet's weights, if the two networks have the same sizes.
    """
    saved = stage.restore()
    runs = [FitResult(**run) for run in saved.get("runs", [])]
    same_sizes = networks.supernet_config == networks.config
    inherited = supernet.weights if supernet and same_sizes else None
    finished = saved.get("finished", False)

    def overall(done: float) -> float:
        """Without a number of runs, only the clock or the steps say how far the stage is."""
        if config.runs:
            return (len(runs) + done) / config.runs
        steps = sum(run.steps for run in runs) + trainer.result.steps
        return steps / config.steps if config.steps else 0.0

    while not finished:
        left = config.steps and config.steps - sum(run.steps for run in runs)
        architecture = finalists.of_run(len(runs), runs)
        network = networks.standalone(architecture, None if runs else inherited, len(runs))
        own = config.model_copy(update={"steps": left})
        trainer = Trainer.for_architecture(
            network, architecture, validation, own, setup, 1 + len(runs)
        )
        runs.append(trainer.fit(stage, saved, {"runs": [vars(run) for run in runs]}, overall))
        for run in sorted(runs[2:], key=lambda run: run.loss)[2 * config.members :]:
            run.weights = {}
        finished = len(runs) == config.runs or runs[-1].steps == left or stage.out_of_time
        # After the finalists' runs, one that the clock would cut short is not worth beginning.
        finished = finished or (len(runs) > 1 and not stage.has_time_for(stage.elapsed / len(runs)))
        saved = {"runs": [vars(run) for run in runs], "finished": finished}
        stage.save(saved)
    return runs
