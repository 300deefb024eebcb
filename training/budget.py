"""How a time budget is shared among the stages, and whether it is enough."""

import math
from dataclasses import replace

from tutortrace.schemas.architecture import Architecture
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.training.enas.ensemble import Ensemble
from tutortrace.training.enas.networks import Components
from tutortrace.training.runtime.ranks import ALONE
from tutortrace.training.runtime.run import Run
from tutortrace.training.settings import TrainSettings

# Each stage's share of the time that is left when it begins. The winner takes the rest.
SIMILARITY_SHARE, SUPERNET_SHARE, SEARCH_SHARE = 0.05, 0.22, 0.1
REPORT_SECONDS = 2.0
MIN_STEPS = 100  # that the winner must have time for, unless its settings ask for fewer
MARGIN = 2  # on the budget that a refusal suggests, so that the search has time too


def seconds_to_finish(
    components: Components, architecture: Architecture, settings: TrainSettings, held_out: int
) -> float:
    """Estimates the time to choose the members, score `held_out` answers and write the report."""
    if not settings.time_budget:
        return 0.0
    model = Ensemble(architecture, [components.networks.standalone(architecture)])
    answers = settings.finetune.members * (2 * len(components.validation.rows) + held_out)
    calls = answers / (settings.network.window / 2)  # a served window predicts half its length
    # The replay and the report's intervals take about as long again as the graph.
    return REPORT_SECONDS + 2 * calls * components.latency_ms(model) / 1000


def require_enough(
    run: Run,
    components: Components,
    architecture: Architecture,
    settings: TrainSettings,
    held_out: int,
) -> None:
    """Stops a run whose winner would have no time to learn, and says what budget it needs."""
    if not settings.time_budget:
        return
    network, setup = components.networks.standalone(architecture), components.setup
    alone = replace(components, setup=replace(setup, ranks=ALONE))
    trainer = alone.trainer(network, architecture, settings.finetune)
    training = min(MIN_STEPS, trainer.last_step) * trainer.step_seconds() / setup.ranks.count
    if not settings.architecture:
        training /= (1 - SUPERNET_SHARE) * (1 - SEARCH_SHARE)
    ending = seconds_to_finish(components, architecture, settings, held_out)
    spent, needed = setup.ranks.broadcast((run.elapsed, run.elapsed + training + ending))
    if needed > settings.time_budget:
        raise TutorTraceError(
            f"A time budget of {settings.time_budget:g} s is too short to train on this log: "
            f"{spent:.0f} s have gone on reading and preparing it. "
            f"Give at least --time-budget {math.ceil(MARGIN * needed / 5) * 5}s."
        )
