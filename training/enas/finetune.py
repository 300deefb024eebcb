"""Trains one architecture, once or several times."""

from pydantic import NonNegativeInt, PositiveInt

from tutortrace.schemas.architecture import Architecture
from tutortrace.training.enas.networks import Components
from tutortrace.training.runtime.stage import Stage
from tutortrace.training.runtime.trainer import FitResult, Trainer, TrainerConfig


class FineTuneConfig(TrainerConfig):
    """`steps` counts over all runs of an architecture. The other settings hold for each."""

    runs: PositiveInt | None = 1
    """The first inherits the supernet's weights. None: until the steps or the time run out."""
    members: PositiveInt = 1
    """The model is the mean logit of up to this many runs, each added only if it helps."""
    fixed_first: bool = False
    """Train the fixed design before the search. It is served unless the winner is as good."""
    fixed_steps: PositiveInt | None = None
    """Takes the place of `steps` in that training."""
    distil_epochs: NonNegativeInt = 0
    """Above 0, a single network is served. It sets no number of epochs."""
    distil_steps: PositiveInt | None = None
    """Has no effect."""

    @property
    def served_members(self) -> int:
        return 1 if self.distil_epochs else self.members


def fine_tune(
    parts: Components,
    architecture: Architecture,
    supernet: FitResult | None,
    config: FineTuneConfig,
    stage: Stage,
) -> list[FitResult]:
    """The first run inherits the supernet's weights, if the two networks have the same sizes.

    To save memory, only the best runs keep their weights.
    """
    saved, networks = stage.restore(), parts.networks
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

    def progress() -> dict[str, object]:
        return {"runs": [vars(run) for run in runs], "finished": finished}

    while not finished:
        left = config.steps and config.steps - sum(run.steps for run in runs)
        network = networks.standalone(architecture, None if runs else inherited, len(runs))
        own = config.model_copy(update={"steps": left})
        trainer = Trainer.for_architecture(
            network, architecture, parts.validation, own, parts.setup, 1 + len(runs)
        )
        runs.append(trainer.fit(stage, saved, progress(), overall))
        for run in sorted(runs, key=lambda run: run.loss)[2 * config.members :]:
            run.weights = {}
        finished = len(runs) == config.runs or runs[-1].steps == left
        # A run that the clock would cut short is not worth beginning.
        finished = finished or not stage.has_time_for(stage.elapsed / len(runs))
        saved = progress()
        stage.save(saved)
    return runs
