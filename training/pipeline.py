"""The stages of a training run, in order: from a split log to a bundle."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tutortrace import __version__
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.model.inference.bundle import REPORT, Bundle
from tutortrace.serving.model.live.replay import Replay
from tutortrace.training import budget
from tutortrace.training.components import assemble
from tutortrace.training.data.dataset import Dataset
from tutortrace.training.data.sources import Logs
from tutortrace.training.data.split import split_students
from tutortrace.training.data.tokenised import TokenisedData
from tutortrace.training.enas.finetune import fine_tune
from tutortrace.training.enas.refresh import inherited_weights, refresh
from tutortrace.training.enas.result import EnasResult
from tutortrace.training.enas.sandwich import train_supernet
from tutortrace.training.enas.search import search_supernet
from tutortrace.training.enas.space import adapted
from tutortrace.training.enas.supernet import Weights
from tutortrace.training.evaluation.report.data import Comparisons
from tutortrace.training.evaluation.report.page import render
from tutortrace.training.packaging import package
from tutortrace.training.plan import Plan
from tutortrace.training.presets import StageName
from tutortrace.training.runtime.ranks import ALONE, Ranks
from tutortrace.training.runtime.run import Run
from tutortrace.training.runtime.sharing import share
from tutortrace.training.settings import TrainSettings, requested
from tutortrace.training.similarity.stage import ExportedSimilarity
from tutortrace.training.temporal_calibration import calibrate_temporally


class OverLimitError(TutorTraceError):
    """A given architecture has too many parameters, or is too slow."""


@dataclass(frozen=True)
class Trained:
    bundle: Bundle
    baseline_replay: Replay | None = None  # of the training log


def train_on(
    logs: Logs,
    chosen: dict[str, Any],
    folder: Path,
    run: Run,
    *,
    parent: Bundle | None = None,
    is_from_store: bool = False,
    until: StageName | None = None,
    ranks: Ranks = ALONE,
    say: Callable[[str], None],
) -> Trained | None:
    """Trains with the `chosen` settings, from a `parent`'s weights if it has one."""
    split = split_students(*logs)
    if parent and not is_from_store:  # a log need not describe the model's items again
        logs[0].item_updates[:0] = parent.items().values()

    def attempt(chosen: dict[str, Any], parent: Bundle | None, name: str) -> Trained | None:
        answers = split.whole.answers if parent else split.training.answers
        settings = TrainSettings.resolve(chosen, answers)
        plan = Plan.of(split, settings, parent)
        is_repeat = parent is not None and requested(chosen) == parent.manifest.requested
        if trained := train(plan, settings, folder / name, run, parent, until, ranks, is_repeat):
            if trained.bundle is parent:
                say("No answer or setting has changed since that model was trained, so it stays.")
            trained.bundle.manifest.requested = requested(chosen)
        return trained

    try:
        return attempt(chosen, parent, "prepared")
    except OverLimitError:
        if parent is None:
            raise
    say("With today's items the model is over its limit, so this run searches for another.")
    of_this_run = {name: chosen[name] for name in ("device", "as_of") if name in chosen}
    return attempt(requested(chosen) | of_this_run, None, "prepared anew")


def train(
    plan: Plan,
    settings: TrainSettings,
    folder: Path,
    run: Run,
    parent: Bundle | None = None,
    until: StageName | None = None,
    ranks: Ranks = ALONE,
    is_repeat: bool = False,
) -> Trained | None:
    """Returns None after the stage `until`. The other ranks `assist` meanwhile.

    A refresh that `is_repeat` has its parent's settings. On the same answers too, it returns the
    parent, since a copy under a new version would make the next rollback undo nothing.
    """
    run.follow(settings.time_budget, settings.checkpoint_seconds)
    split = plan.split
    catalogue = split.training.log.catalogue({})
    is_one_log = split.test.log is split.training.log
    test_catalogue = catalogue if is_one_log else split.test.log.catalogue(catalogue)

    with run.bar("prepare"):
        dataset = Dataset.prepare(
            *(plan.training, plan.validation, catalogue, folder, plan.fitted_until),
            for_live=settings.inputs == "all",
            by_time=plan.by_time,
            later_from=plan.later_from,
        )

    if parent and is_repeat and dataset.fingerprint == parent.manifest.fingerprint:
        return Trained(parent)

    similarity = None  # a refresh keeps its parent's, which costs as much as all the rest of it
    if parent is None:
        key = _checkpoint_key(dataset, settings, "similarity")
        with run.stage(StageName.SIMILARITY, key, budget.SIMILARITY_SHARE) as stage:
            similarity = ExportedSimilarity.train(
                split, dataset.stats, catalogue, settings.similarity, settings.seed, stage
            )
    if until is StageName.SIMILARITY:
        return None

    # These come before the network, so that the time needed at the end is easy to predict.
    comparisons = None
    if settings.report and until is None and similarity:
        with run.bar("baselines"):
            comparisons = Comparisons.fit(split, dataset, test_catalogue, similarity)

    held_out = 0 if plan.by_time else split.validation.answers + split.test.answers
    if plan.later_from:  # each student's later answers are scored twice, in whole windows
        held_out += round(5 * settings.later_share * len(split.training.log))
    members = inherited_weights(parent, dataset.vocabulary) if parent else []
    task = settings, held_out, until, members
    if ranks.count > 1:
        ranks.broadcast(task)
        share(dataset, folder, ranks)
    enas = run_enas(dataset, settings, run, ranks, held_out=held_out, until=until, members=members)
    if enas is None:
        return None

    with run.bar("evaluate"):
        if plan.period and settings.is_calibrated:
            window, learners = settings.network.window, replace(split, training=plan.training)
            model = calibrate_temporally(
                enas.model, dataset, learners, catalogue, window, plan.period
            )
            enas = replace(enas, model=model)
        manifest, contents, report_data, live = package(
            enas, similarity, dataset, plan, settings, catalogue, test_catalogue, parent
        )

    with run.bar("report"):
        if comparisons:
            report_data = report_data.with_comparisons(comparisons)
        manifest.metrics |= report_data.metrics()
        contents[REPORT] = render(manifest, report_data, enas).encode()
    return Trained(Bundle.of(manifest, contents), live.replay)


def assist(folder: Path, ranks: Ranks) -> None:
    """Is what the other ranks do: their share of each network's training, until `dismiss`."""
    task: Any
    while task := ranks.broadcast(None):
        (settings, held_out, until, members), run = task, Run()
        run.follow(settings.time_budget, settings.checkpoint_seconds)
        data = share(None, folder, ranks)
        with suppress(OverLimitError):  # the first rank knows what follows
            run_enas(data, settings, run, ranks, held_out=held_out, until=until, members=members)


def dismiss(ranks: Ranks) -> None:
    ranks.broadcast(None)


def run_enas(
    dataset: TokenisedData,
    settings: TrainSettings,
    run: Run,
    ranks: Ranks = ALONE,
    *,
    held_out: int = 0,
    until: StageName | None = None,
    members: Sequence[Weights] = (),
) -> EnasResult | None:
    """Trains the supernet, searches it, and trains the winner or the architecture that was given.

    It leaves enough of the time budget to score `held_out` answers and to write the report.
    With `members`, it goes on from those weights of the given architecture.
    """
    components, supernet, search = assemble(dataset, settings, ranks), None, None
    key = _checkpoint_key(dataset, settings, "inputs", "network", "supernet_width", "architecture")
    if settings.architecture:
        architecture = adapted(
            settings.architecture, dataset.inputs, components.space.corrects_live
        )
        if members:  # more items make it no slower, and a timing on a busy night must not count
            components = replace(components, max_latency_ms=None)
        while len(members) > 1 and not components.within_limits(architecture, len(members)):
            members = members[:-1]
        if not components.within_limits(architecture):
            raise OverLimitError("The architecture is over the limit on parameters or latency.")
    else:
        architecture = components.space.seeds()[0]  # stands for the winner in planning the time
    budget.require_enough(run, components, architecture, settings, held_out)
    reserve = budget.seconds_to_finish(components, architecture, settings, held_out)

    if not settings.architecture:
        key += [settings.supernet.model_dump(), settings.search.sample]
        with run.stage(StageName.SUPERNET, key, budget.SUPERNET_SHARE, reserve, ranks) as stage:
            supernet = train_supernet(components, settings.supernet, stage)
        if until is StageName.SUPERNET:
            return None

        key += [settings.search.model_dump()]
        with run.stage(StageName.SEARCH, key, budget.SEARCH_SHARE, reserve, ranks) as stage:
            search = search_supernet(components, supernet.weights, settings.search, stage)
        architecture = search.winner
        reserve = budget.seconds_to_finish(components, architecture, settings, held_out)
    if until in (StageName.SUPERNET, StageName.SEARCH):
        return None

    key += [settings.finetune.model_dump(), architecture.model_dump()]
    key += [settings.refresh_epochs, _digest(members)] if members else []
    with run.stage(StageName.FINETUNE, key, reserve=reserve, ranks=ranks) as stage:
        if members:
            configs = settings.finetune, settings.refresh_epochs
            model, runs = refresh(components, architecture, members, *configs, stage)
        else:
            inherited = supernet.weights if supernet else None
            model, runs = fine_tune(components, architecture, inherited, settings.finetune, stage)
    return None if until is StageName.FINETUNE else EnasResult(supernet, search, runs, model)


def _digest(members: Sequence[Weights]) -> str:
    arrays = (weight.numpy().tobytes() for weights in members for weight in weights.values())
    return hashlib.sha256(b"".join(arrays)).hexdigest()


def _checkpoint_key(dataset: TokenisedData, settings: TrainSettings, *names: str) -> list[Any]:
    included = settings.model_dump(mode="json", include={"seed", "time_budget", *names})
    return [__version__, dataset.fingerprint, included]
