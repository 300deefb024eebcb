"""Trains one architecture, once or several times."""

from pydantic import PositiveInt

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


def fine_tune(
    architecture: Architecture,
    supernet: FitResult | None,
    networks: NetworkFactory,
    setup: TrainerSetup,
    validation: ValidationSet,
    config: FineTuneConfig,
    stage: Stage,
) -> list[FitResult]:
    """Returns every run. Weights are dropped from all but the best, to save memory.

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
        trainer = Trainer(
            network=networks.standalone(architecture, None if runs else inherited, len(runs)),
            sample=lambda random: [architecture],
            probes=[architecture],
            validation=validation,
            config=config.model_copy(update={"steps": left}),
            setup=setup,
            run=1 + len(runs),
        )
        runs.append(trainer.fit(stage, saved, {"runs": [vars(run) for run in runs]}, overall))
        for run in sorted(runs, key=lambda run: run.loss)[2 * config.members :]:
            run.weights = {}
        finished = len(runs) == config.runs or runs[-1].steps == left or stage.out_of_time
        saved = {"runs": [vars(run) for run in runs], "finished": finished}
        stage.save(saved)
    return runs
