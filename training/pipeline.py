"""The stages of a training run, in order: from a split log to a bundle."""

import math
from pathlib import Path
from typing import Any

from tutortrace import __version__
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.model.inference.bundle import Bundle
from tutortrace.training.components import assemble
from tutortrace.training.data.dataset import Dataset
from tutortrace.training.data.split import Split, later_period
from tutortrace.training.enas.networks import Components
from tutortrace.training.enas.perceptron import Perceptron
from tutortrace.training.enas.result import Candidate, EnasResult, NoSearch
from tutortrace.training.enas.sandwich import train_supernet
from tutortrace.training.enas.search import search_supernet
from tutortrace.training.enas.space import adapted
from tutortrace.training.evaluation.report.data import ReportData
from tutortrace.training.final_model import (
    distilling,
    replaces_fixed,
    train_candidate,
    train_fixed,
    train_perceptron,
    validation_error,
)
from tutortrace.training.packaging import package
from tutortrace.training.presets import StageName
from tutortrace.training.runtime.ranks import ALONE, Ranks
from tutortrace.training.runtime.run import Run
from tutortrace.training.runtime.stage import Stage
from tutortrace.training.settings import TrainSettings
from tutortrace.training.similarity.stage import ExportedSimilarity
from tutortrace.training.temporal_calibration import calibrate_temporally, calibration_period

# Each stage's share of the time that is left when it begins. The last takes the rest.
SIMILARITY_TIME, PERCEPTRON_TIME = 0.06, 0.25
SUPERNET_TIME, SEARCH_TIME = 0.1, 0.06
# After the fixed design, the search has the rest. Its winner starts from trained weights.
SUPERNET_TIME_AFTER_FIXED, SEARCH_TIME_AFTER_FIXED = 0.3, 0.3
MIN_TIME_TO_SEARCH = 0.6  # as a share of what the fixed design took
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
        model, window = enas.served.ensemble, settings.network.window
        if period:
            model = calibrate_temporally(model, dataset, split, catalogue, window, period)
        return package(
            model,
            enas,
            similarity,
            report_data,
            dataset,
            settings,
            catalogue,
            test_catalogue,
            cutoff,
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
    """Trains the perceptron and the fixed design, then searches for a better or cheaper design.

    It leaves enough of the time budget to score `held_out` answers and to write the report.
    """
    parts, tuning, reserve = assemble(dataset, settings, ranks), settings.finetune, REPORT_SECONDS
    design, perceptron, result = parts.space.fixed(), None, EnasResult()
    key = _checkpoint_key(dataset, settings, "inputs", "network", "supernet_width", "architecture")
    if settings.architecture:
        given = adapted(settings.architecture, dataset.inputs)
        design = given.model_copy(update={"corrects_live": parts.space.corrects_live})
        if not parts.within_limits(design):
            raise TutorTraceError("The architecture is over the limit on parameters or latency.")
        result.no_search = NoSearch.GIVEN
    if settings.time_budget:
        passes = 2 * len(parts.validation.rows) + held_out
        reserve += parts.costs.seconds_per_answer(design) * tuning.served_members * passes

    if settings.perceptron:
        key += [settings.perceptron.model_dump()]
        with run.stage("perceptron", key, PERCEPTRON_TIME, reserve, ranks) as stage:
            perceptron, result.perceptron = train_perceptron(parts, settings.perceptron, stage)

    shares = SUPERNET_TIME, SEARCH_TIME
    if tuning.fixed_first and not settings.architecture and parts.within_limits(design):
        key += [tuning.model_dump()]
        with run.stage("fixed design", key, reserve=reserve, ranks=ranks) as stage:
            result.fixed = train_fixed(parts, perceptron, tuning, stage)
            result.no_search = _reason_not_to_search(
                parts, settings, result.fixed, perceptron, stage
            )
        shares = SUPERNET_TIME_AFTER_FIXED, SEARCH_TIME_AFTER_FIXED

    if not result.no_search:
        key += [settings.supernet.model_dump(), settings.search.sample]
        start = result.fixed.weights if result.fixed else None
        with run.stage(StageName.SUPERNET, key, shares[0], reserve, ranks) as stage:
            parts = distilling(parts, result.fixed) if result.fixed else parts
            result.supernet = train_supernet(parts, settings.supernet, stage, start)
    if until is StageName.SUPERNET:
        return None

    if result.supernet:
        key += [settings.search.model_dump()]
        with run.stage(StageName.SEARCH, key, shares[1], reserve, ranks) as stage:
            result.search = search_supernet(
                parts, result.supernet.weights, settings.search, stage, final=not result.fixed
            )
        design = result.search.winner
    if until is StageName.SEARCH:
        return None

    if not (result.fixed and design == parts.space.fixed()):
        key += [tuning.model_dump(), design.model_dump()]
        with run.stage(StageName.FINETUNE, key, reserve=reserve, ranks=ranks) as stage:
            result.tuned = train_candidate(
                parts, design, result.supernet, perceptron, tuning, stage
            )
    if result.tuned and result.fixed:
        result.keeps_fixed = not replaces_fixed(
            parts, result.tuned, result.fixed, settings.search.tolerance
        )
    return None if until is StageName.FINETUNE else result


def _reason_not_to_search(
    parts: Components,
    settings: TrainSettings,
    fixed: Candidate,
    perceptron: Perceptron | None,
    stage: Stage,
) -> NoSearch | None:
    """`stage` has just trained the fixed design, and had all the time that is left."""
    search = settings.search
    if search.evaluations == 1:
        return NoSearch.GIVEN
    if not stage.has_time_for(MIN_TIME_TO_SEARCH * stage.elapsed):
        return NoSearch.NO_TIME
    if perceptron and 0 < search.tolerance < validation_error(parts, fixed, perceptron):
        return NoSearch.FEW_ANSWERS
    return None


def _require_same_data(dataset: Dataset, ranks: Ranks) -> None:
    if len(set(ranks.gather(dataset.fingerprint))) > 1:
        raise TutorTraceError(
            "The ranks read different answers. Give each the same file, not a live store."
        )


def _checkpoint_key(dataset: Dataset, settings: TrainSettings, *names: str) -> list[Any]:
    included = settings.model_dump(mode="json", include={"seed", "time_budget", *names})
    return [__version__, dataset.fingerprint, included]
