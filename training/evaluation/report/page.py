"""Fills in `report.html`."""

import json

import jinja2
import numpy as np

from tutortrace.schemas import clock
from tutortrace.schemas.manifest import Manifest
from tutortrace.serving.model.inference.comparison import is_worse
from tutortrace.training.enas.result import EnasResult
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


def render(manifest: Manifest, report_data: ReportData, enas: EnasResult) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    resampled = report_data.resampled()
    metrics = {name: manifest.metrics[METRIC_KEYS[name]] for name in report_data.scored}
    verdicts = _later_verdicts(report_data.later)
    if report_data.test:
        verdicts += _verdicts({name: m.auc for name, m in metrics.items()}, resampled, report_data)
    return environment.get_template("report.html").render(
        manifest=manifest,
        settings=json.dumps(manifest.settings, indent=2),
        data=report_data,
        members=len(enas.model.members),
        calibration=enas.model.calibration,
        measures=MEASURES,
        metrics=metrics,
        intervals={n: {k: interval(v) for k, v in draws.items()} for n, draws in resampled.items()},
        later=report_data.later and report_data.later.by_part(),
        later_from=report_data.later and clock.to_iso(report_data.later.after),
        verdicts=verdicts,
        slices=report_data.slices(),
        comparisons=report_data.comparisons,
        shares=_shares(manifest.similarity.signals) if manifest.similarity else {},
        images=_images(report_data, enas),
    )


def _shares(weights: dict[str, float]) -> dict[str, float]:
    """Of the score of two items that have text, features and answers, and no skills."""
    shown = {name: weights[name] for name in ("text", "features", "behaviour")}
    return {name: weight / sum(shown.values()) for name, weight in shown.items()}


def _images(report_data: ReportData, enas: EnasResult) -> dict[str, str | None]:
    if not report_data.comparisons:
        return {}
    points, topics = report_data.comparisons.item_map
    with plots.styled():
        return {
            "reliability": plots.reliability(report_data.scored),
            "supernet": plots.learning_curves([enas.supernet]) if enas.supernet else None,
            "finetune": plots.learning_curves([run for run in enas.runs if run.weights]),
            "search": plots.search_progress(enas.search) if enas.search else None,
            "similarity": plots.similarity_curves(report_data.comparisons.curve),
            "items": plots.item_map(points, topics) if topics else None,
        }


def _later_verdicts(later: LaterPeriod | None) -> list[tuple[bool, str]]:
    if later is None:
        return []
    model, live = later.model.metrics().auc, later.live.metrics().auc
    if model is None or live is None:
        return []
    figures = f"AUC {model:.4f} against {live:.4f}"
    if is_worse(
        later.model.correct, later.model.probability, later.live.probability, later.model.credit
    ):
        return [(False, f"On later answers the model is worse than the baseline: {figures}.")]
    return [(True, f"On later answers the model is no worse than the baseline: {figures}.")]


def _verdicts(
    aucs: dict[str, float | None],
    resampled: dict[str, dict[str, np.ndarray]],
    report_data: ReportData,
) -> list[tuple[bool, str]]:
    """Whether each is good news, and its words."""
    model_auc = aucs.pop(MODEL)
    if model_auc is None:
        return [(False, "The test students' answers are all right or all wrong: there is no AUC.")]
    verdicts = []
    for name, auc in aucs.items():
        lead, span = (
            model_auc - (auc or 0),
            interval(resampled[MODEL]["auc"] - resampled[name]["auc"]),
        )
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
