"""The stages of a training run, in order: from a split log to a bundle."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from tutortrace import __version__
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.inference.bundle import Bundle
from tutortrace.training.components import assemble
from tutortrace.training.data.dataset import Dataset
from tutortrace.training.data.split import Split, later_period
from tutortrace.training.enas.ensemble import Ensemble
from tutortrace.training.enas.finetune import Finalists, add_perceptron_if_better, fine_tune
from tutortrace.training.enas.sandwich import train_supernet
from tutortrace.training.enas.search import search_supernet
from tutortrace.training.enas.space import adapted
from tutortrace.training.evaluation.report.data import ReportData
from tutortrace.training.final_model import (
    best_members,
    distil_members,
    finalists_of,
    train_perceptron,
)
from tutortrace.training.packaging import EnasResult, package
from tutortrace.training.presets import StageName
from tutortrace.training.runtime.ranks import ALONE, Ranks
from tutortrace.training.runtime.run import Run
from tutortrace.training.settings import TrainSettings
from tutortrace.training.similarity.stage import ExportedSimilarity
from tutortrace.training.temporal_calibration import calibrate_temporally, calibration_period

# Each stage's share of the time that is left when it begins. The last takes the rest.
SIMILARITY_TIME, SUPERNET_TIME, SEARCH_TIME = 0.06, 0.1, 0.06
PERCEPTRON_TIME, FINETUNE_TIME = 0.25, 0.88
REPORT_SECONDS = 2.0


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
        dataset = Dataset.prepare(
            split.training,
            split.validation,
            catalogue,
            folder,
            period[0] if period else cutoff,
            for_live=settings.inputs == "all",
        )
    _require_same_data(dataset, ranks)
    if not ranks.is_main:
        if until is not StageName.SIMILARITY:
            run_enas(dataset, settings, run, ranks, until=until)
        return None

    key = _checkpoint_key(dataset, settings, "similarity")
    with run.stage(StageName.SIMILARITY, key, SIMILARITY_TIME) as stage:
        similarity = ExportedSimilarity.train(
            split, dataset.stats, catalogue, settings.similarity, settings.seed, stage
        )
    if until is StageName.SIMILARITY:
        return None

    # The baselines come before the network, so that the time left for the end is easy to predict.
    with run.bar("baselines"):
        report_data = ReportData.begin(split, dataset, test_catalogue, similarity)

    held_out = split.validation.answers + split.test.answers
    if cutoff:  # each student's later answers are scored twice, in whole windows
        held_out += round(5 * settings.later_share * len(split.training.log))
    enas = run_enas(dataset, settings, run, ranks, held_out=held_out, until=until)
    if enas is None:
        return None

    with run.bar("evaluate"):
        if period:
            window = settings.network.window
            calibrated = calibrate_temporally(
                enas.ensemble, dataset, split, catalogue, window, period
            )
            enas = replace(enas, ensemble=calibrated)
        return package(
            enas, similarity, report_data, dataset, settings, catalogue, test_catalogue, cutoff
        )


def run_enas(
    dataset: Dataset,
    settings: TrainSettings,
    run: Run,
    ranks: Ranks = ALONE,
    *,
    held_out: int = 0,
    until: StageName | None = None,
) -> EnasResult | None:
    """Trains and searches the supernet, trains the perceptron and the finalists, and joins them.

    It leaves enough of the time budget to score `held_out` answers and to write the report.
    """
    parts, tuning, reserve = assemble(dataset, settings, ranks), settings.finetune, REPORT_SECONDS
    supernet = search = perceptron = perceptron_fit = distilled = None
    key = _checkpoint_key(dataset, settings, "inputs", "network", "supernet_width", "architecture")

    if settings.architecture:
        given = adapted(settings.architecture, dataset.inputs)
        finalists = Finalists(given.model_copy(update={"corrects_live": parts.space.corrects_live}))
        if not parts.within_limits(finalists.winner):
            raise TutorTraceError("The architecture is over the limit on parameters or latency.")
    else:
        key += [settings.supernet.model_dump(), settings.search.sample]
        with run.stage(StageName.SUPERNET, key, SUPERNET_TIME, reserve, ranks) as stage:
            supernet = train_supernet(parts, settings.supernet, stage)
        if until is StageName.SUPERNET:
            return None

        key += [settings.search.model_dump()]
        with run.stage(StageName.SEARCH, key, SEARCH_TIME, reserve, ranks) as stage:
            search = search_supernet(parts, supernet.weights, settings.search, stage)
        finalists = finalists_of(parts, search.winner, settings)
    if until in (StageName.SUPERNET, StageName.SEARCH):
        return None

    if settings.perceptron:
        key += [settings.perceptron.model_dump()]
        with run.stage("perceptron", key, PERCEPTRON_TIME, reserve, ranks) as stage:
            perceptron, perceptron_fit = train_perceptron(parts, settings.perceptron, stage)

    key += [tuning.model_dump(), finalists.winner.model_dump()]
    if settings.time_budget:
        served = 1 if tuning.distil_epochs else tuning.members
        passes = tuning.members * len(parts.validation.rows) + served * held_out
        reserve += parts.costs.seconds_per_answer(finalists.winner) * passes
    share = FINETUNE_TIME if tuning.distil_epochs else 1.0
    with run.stage(StageName.FINETUNE, key, share, reserve, ranks) as stage:
        tuned = fine_tune(parts, finalists, supernet, perceptron, tuning, stage)
    if until is StageName.FINETUNE:
        return None

    members = best_members(parts, tuned, tuning)
    if tuning.distil_epochs:
        with run.stage("distil", key, reserve=reserve, ranks=ranks) as stage:
            members, distilled = distil_members(parts, tuned, members, tuning, stage)
    ensemble = Ensemble(tuned.leader, [member.network for member in members])
    ensemble = add_perceptron_if_better(parts, ensemble, perceptron)
    return EnasResult(ensemble, supernet, search, tuned.runs, distilled, perceptron_fit)


def _require_same_data(dataset: Dataset, ranks: Ranks) -> None:
    if len(set(ranks.gather(dataset.fingerprint))) > 1:
        raise TutorTraceError(
            "The ranks read different answers. Give each the same file, not a live store."
        )


def _checkpoint_key(dataset: Dataset, settings: TrainSettings, *names: str) -> list[Any]:
    included = settings.model_dump(mode="json", include={"seed", "time_budget", *names})
    return [__version__, dataset.fingerprint, included]
