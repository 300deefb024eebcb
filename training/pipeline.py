"""The stages of a training run, in order: from a split log to a bundle."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from tutortrace import __version__
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.model.inference.bundle import REPORT, Bundle
from tutortrace.training import budget
from tutortrace.training.components import assemble
from tutortrace.training.data.dataset import Dataset
from tutortrace.training.data.split import Split, later_period
from tutortrace.training.enas.finetune import fine_tune
from tutortrace.training.enas.result import EnasResult
from tutortrace.training.enas.sandwich import train_supernet
from tutortrace.training.enas.search import search_supernet
from tutortrace.training.enas.space import adapted
from tutortrace.training.evaluation.report.data import Comparisons
from tutortrace.training.evaluation.report.page import render
from tutortrace.training.packaging import package
from tutortrace.training.presets import StageName
from tutortrace.training.runtime.ranks import ALONE, Ranks
from tutortrace.training.runtime.run import Run
from tutortrace.training.settings import TrainSettings
from tutortrace.training.similarity.stage import ExportedSimilarity
from tutortrace.training.temporal_calibration import calibrate_temporally, calibration_period


def train(
    split: Split,
    settings: TrainSettings,
    folder: Path,
    run: Run,
    *,
    until: StageName | None = None,
    ranks: Ranks = ALONE,
) -> Bundle | None:
    """Returns None after the stage `until`, and on all ranks but the first."""
    run.budget = settings.time_budget or math.inf
    run.checkpoint_seconds = settings.checkpoint_seconds
    catalogue = split.training.log.catalogue({})
    test_catalogue = split.test.log.catalogue(catalogue)

    with run.bar("prepare"):
        cutoff = later_period(split, settings.later_share)
        period = calibration_period(split, settings, cutoff)
        last, for_live = period[0] if period else cutoff, settings.inputs == "all"
        cohorts = split.training, split.validation
        dataset = Dataset.prepare(*cohorts, catalogue, folder, last, for_live=for_live)
    _require_same_data(dataset, ranks)
    if not ranks.is_main:
        if until is not StageName.SIMILARITY:
            run_enas(dataset, settings, run, ranks, until=until)
        return None

    key = _checkpoint_key(dataset, settings, "similarity")
    with run.stage(StageName.SIMILARITY, key, budget.SIMILARITY_SHARE) as stage:
        similarity = ExportedSimilarity.train(
            split, dataset.stats, catalogue, settings.similarity, settings.seed, stage
        )
    if until is StageName.SIMILARITY:
        return None

    # These come before the network, so that the time needed at the end is easy to predict.
    comparisons = None
    if settings.report and until is None:
        with run.bar("baselines"):
            comparisons = Comparisons.fit(split, dataset, test_catalogue, similarity)

    held_out = split.validation.answers + split.test.answers
    if cutoff:  # each student's later answers are scored twice, in whole windows
        held_out += round(5 * settings.later_share * len(split.training.log))
    enas = run_enas(dataset, settings, run, ranks, held_out=held_out, until=until)
    if enas is None:
        return None

    with run.bar("evaluate"):
        if period:
            window = settings.network.window
            model = calibrate_temporally(enas.model, dataset, split, catalogue, window, period)
            enas = replace(enas, model=model)
        manifest, contents, report_data = package(
            enas, similarity, dataset, split, settings, catalogue, test_catalogue, cutoff
        )

    with run.bar("report"):
        if comparisons:
            report_data = report_data.with_comparisons(comparisons)
        manifest.metrics |= report_data.metrics()
        contents[REPORT] = render(manifest, report_data, enas).encode()
    return Bundle.of(manifest, contents)


def run_enas(
    dataset: Dataset,
    settings: TrainSettings,
    run: Run,
    ranks: Ranks = ALONE,
    *,
    held_out: int = 0,
    until: StageName | None = None,
) -> EnasResult | None:
    """Trains the supernet, searches it, and trains the winner or the architecture that was given.

    It leaves enough of the time budget to score `held_out` answers and to write the report.
    """
    components, supernet, search = assemble(dataset, settings, ranks), None, None
    key = _checkpoint_key(dataset, settings, "inputs", "network", "supernet_width", "architecture")
    if settings.architecture:
        architecture = adapted(
            settings.architecture, dataset.inputs, components.space.corrects_live
        )
        if not components.within_limits(architecture):
            raise TutorTraceError("The architecture is over the limit on parameters or latency.")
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
    with run.stage(StageName.FINETUNE, key, reserve=reserve, ranks=ranks) as stage:
        inherited = supernet.weights if supernet else None
        model, runs = fine_tune(components, architecture, inherited, settings.finetune, stage)
    return None if until is StageName.FINETUNE else EnasResult(supernet, search, runs, model)


def _require_same_data(dataset: Dataset, ranks: Ranks) -> None:
    if len(set(ranks.gather(dataset.fingerprint))) > 1:
        raise TutorTraceError(
            "The ranks read different answers. Give each the same file, not a live store."
        )


def _checkpoint_key(dataset: Dataset, settings: TrainSettings, *names: str) -> list[Any]:
    included = settings.model_dump(mode="json", include={"seed", "time_budget", *names})
    return [__version__, dataset.fingerprint, included]
