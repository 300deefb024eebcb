"""Fills in `report.html`."""

import json

import jinja2
import numpy as np

from tutortrace.schemas import clock
from tutortrace.schemas.manifest import Manifest
from tutortrace.serving.model.inference.comparison import is_worse
from tutortrace.training.enas.ensemble import Ensemble
from tutortrace.training.enas.result import EnasResult, NoSearch
from tutortrace.training.evaluation.later import LaterPeriod
from tutortrace.training.evaluation.report import plots
from tutortrace.training.evaluation.report.data import (
    LIVE,
    MEASURES,
    METRIC_KEYS,
    MODEL,
    ReportData,
    interval,
)

FEW_STUDENTS = 30
NO_SEARCH = {
    NoSearch.GIVEN: "The architecture was given, so there was no search.",
    NoSearch.NO_TIME: "The time budget was too short to search as well, "
    "so all of it went to training the fixed design.",
    NoSearch.FEW_ANSWERS: "This log is too small to tell architectures apart, "
    "so there was no search, and the time went to training the fixed design.",
}


def render(
    manifest: Manifest, report_data: ReportData, ensemble: Ensemble, enas: EnasResult
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    resampled = report_data.resampled()
    metrics = {name: manifest.metrics[METRIC_KEYS[name]] for name in report_data.scored}
    supernet, search = enas.supernet, enas.search
    runs = [run for candidate in enas.candidates for run in candidate.runs if run.weights]
    with plots.styled():
        images = {
            "reliability": plots.reliability(report_data.scored),
            "supernet": supernet and plots.learning_curves([supernet]),
            "finetune": plots.learning_curves(runs),
            "search": search and plots.convergence(search),
            "front": search and plots.cost_front(search),
            "items": report_data.item_map[1] and plots.item_map(*report_data.item_map),
        }
    return environment.get_template("report.html").render(
        manifest=manifest,
        settings=json.dumps(manifest.settings, indent=2),
        split=report_data.split,
        members=len(ensemble.members),
        perceptron=ensemble.perceptron is not None,
        calibration=ensemble.calibration,
        choice=_choice(enas),
        search=search,
        measures=MEASURES,
        metrics=metrics,
        intervals={n: {k: interval(v) for k, v in draws.items()} for n, draws in resampled.items()},
        later=report_data.later and report_data.later.by_part(),
        later_from=report_data.later and clock.to_iso(report_data.later.after),
        verdicts=_later_verdicts(report_data.later)
        + _verdicts({name: m.auc for name, m in metrics.items()}, resampled, report_data),
        slices=report_data.slices(),
        similarity=report_data.similarity,
        shares=report_data.shares,
        images=images,
    )


def _choice(enas: EnasResult) -> str:
    """Says how the architecture was chosen."""
    if enas.no_search:
        return NO_SEARCH[enas.no_search]
    if not enas.tuned or (enas.search and enas.search.keeps_fixed):
        return "Validation showed no architecture to be surely better than the fixed design."
    if not enas.fixed:
        return "The search's winner is served."
    served = "That is no sure gain, so the fixed design" if enas.keeps_fixed else "The winner"
    return (
        f"Trained in full, the search's winner has a validation loss of {enas.tuned.loss:.4f}, "
        f"and the fixed design one of {enas.fixed.loss:.4f}. {served} is served."
    )


def _later_verdicts(later: LaterPeriod | None) -> list[tuple[bool, str]]:
    if later is None:
        return []
    own, live = later.model.metrics().auc, later.live.metrics().auc
    if own is None or live is None:
        return []
    figures = f"AUC {own:.4f} against {live:.4f}"
    if is_worse(later.model.correct, later.model.probability, later.live.probability):
        return [(False, f"On later answers the model is worse than the baseline: {figures}.")]
    return [(True, f"On later answers the model is no worse than the baseline: {figures}.")]


def _verdicts(
    aucs: dict[str, float | None],
    resampled: dict[str, dict[str, np.ndarray]],
    report_data: ReportData,
) -> list[tuple[bool, str]]:
    """Whether each is good news, and its words."""
    own = aucs.pop(MODEL)
    if own is None:
        return [(False, "The test students' answers are all right or all wrong: there is no AUC.")]
    verdicts = []
    for name, auc in aucs.items():
        lead, span = own - (auc or 0), interval(resampled[MODEL]["auc"] - resampled[name]["auc"])
        name = "the baseline" if name == LIVE else name
        figures = f"AUC {lead:+.4f}" + (f" (95%: {span[0]:+.4f} to {span[1]:+.4f})" if span else "")
        if lead <= 0:
            verdicts.append((False, f"On test students the model does not beat {name}: {figures}."))
        elif span is None or span[0] <= 0:
            verdicts.append(
                (False, f"On test students its lead over {name} may be chance: {figures}.")
            )
        else:
            verdicts.append((True, f"On test students the model beats {name}: {figures}."))
    counts = np.bincount(report_data.scored[MODEL].student).astype(np.float64)
    effective = counts.sum() ** 2 / (counts**2).sum()
    if effective < FEW_STUDENTS:
        caution = f"The test answers weigh as much as about {effective:.0f} equal students would."
        verdicts.append((False, f"{caution} Take every figure and interval here as rough."))
    return verdicts
