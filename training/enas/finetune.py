"""Trains one architecture, once or several times, and picks the runs that make the model."""

from pydantic import PositiveInt

from tutortrace.schemas.architecture import Architecture
from tutortrace.training.enas.ensemble import Ensemble, choose_members
from tutortrace.training.enas.networks import Components
from tutortrace.training.enas.supernet import Weights
from tutortrace.training.runtime.stage import Stage
from tutortrace.training.runtime.trainer import FitResult, TrainerConfig

MIN_RUN_SHARE = 0.5  # of the earlier runs' mean time, that must be left for another to begin


class FineTuneConfig(TrainerConfig):
    """`steps` counts over all runs of an architecture. The other settings hold for each."""

    runs: PositiveInt | None = 1
    """The first inherits the supernet's weights. None: until the steps or the time run out."""
    members: PositiveInt = 1
    """The model is the mean logit of up to this many runs, each added only if it helps."""


def fine_tune(
    components: Components,
    architecture: Architecture,
    supernet: Weights | None,
    config: FineTuneConfig,
    stage: Stage,
) -> tuple[Ensemble, list[FitResult]]:
    """Returns the model and all runs. To save memory, only the best runs keep their weights."""
    factory, validation = components.networks, components.validation
    inherited = supernet if factory.supernet_config == factory.config else None
    saved = stage.restore()
    runs = [FitResult(**run) for run in saved.get("runs", [])]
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
        steps_left = config.steps and config.steps - sum(run.steps for run in runs)
        run_config = config.model_copy(update={"steps": steps_left})
        network = factory.standalone(architecture, None if runs else inherited, len(runs))
        trainer = components.trainer(network, architecture, run_config, len(runs))
        runs.append(trainer.fit(stage, saved, progress(), overall))
        for run in sorted(runs, key=lambda run: run.loss)[2 * config.members :]:
            run.weights = {}
        finished = len(runs) == config.runs or runs[-1].steps == steps_left
        finished = finished or not stage.has_time_for(MIN_RUN_SHARE * stage.elapsed / len(runs))
        saved = progress()
        stage.save(saved)

    ranked = sorted((run for run in runs if run.weights), key=lambda run: run.loss)
    networks = [factory.standalone(architecture, run.weights) for run in ranked]
    most = min(config.members, len(networks))
    while most > 1 and not components.within_limits(architecture, most):
        most -= 1
    logits = (validation.logits(network, architecture).numpy() for network in networks)
    chosen = components.setup.ranks.broadcast(choose_members(logits, validation.credit, most))
    return Ensemble(architecture, [networks[number] for number in chosen]), runs
