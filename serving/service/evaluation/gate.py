"""Promotes a model unless it is worse than the one that serves, or than the baseline."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tutortrace.schemas.api import BASELINE
from tutortrace.schemas.comparison import Comparison
from tutortrace.schemas.errors import ConflictError
from tutortrace.schemas.manifest import Metrics
from tutortrace.serving.files.logs.answer_table import AnswerTable
from tutortrace.serving.files.logs.snapshot import Snapshot
from tutortrace.serving.model.inference.bundle import Bundle
from tutortrace.serving.model.live.replay import Replay
from tutortrace.serving.scratch import scratch
from tutortrace.serving.service import Service
from tutortrace.serving.service.evaluation.trial import MIN_ANSWERS, Trial, run_trial
from tutortrace.serving.settings import Settings

TOO_FEW = f"under {MIN_ANSWERS} answers that neither model has learned"


@dataclass(frozen=True)
class Verdict:
    refusal: str | None = None  # None once the model is promoted
    basis: str = ""  # which answers were scored, for people
    figures: dict[str, Metrics] = field(default_factory=dict)


def compare(settings: Settings, version: str, against: str) -> Comparison:
    """Opens the store itself, so that it can run in a process of its own."""
    service = Service(settings)
    models = _models(service, version, against)
    with scratch(settings.home) as folder:
        stored = Snapshot.of_store(service.models.database, folder)
        trial = run_trial(models, stored, stored.catalogue({}))
    service.close()
    if trial is None:
        raise ConflictError(f"The store has {TOO_FEW}.", code="no_fair_test")
    return trial.comparison(version, against)


def promote_added(service: Service, version: str) -> Verdict:
    """A store with too few answers to judge it takes the model on trust."""
    serving = service.models.promoted()
    with scratch(service.settings.home) as folder:
        stored = Snapshot.of_store(service.models.database, folder)
        catalogue, trial = stored.catalogue({}), None
        for rivals in dict.fromkeys([serving, BASELINE]):
            trial = trial or run_trial(
                _models(service, version, rivals, BASELINE), stored, catalogue
            )
    if trial:
        return _carry_out(
            service, _judge(trial, version, serving, "stored answers"), version, serving
        )
    service.models.promote(version, serving=serving)
    return Verdict()


def promote_trained(
    service: Service,
    version: str,
    stored: AnswerTable,
    files: Sequence[AnswerTable] = (),
    baseline_replay: Replay | None = None,
) -> Verdict:
    """Judges on the store's answers, or else on those of the `files` that it was trained with.

    `baseline_replay` is of the stored answers, if training has made one already.
    """
    serving, catalogue = service.models.promoted(), service.items.catalogue()
    models = _models(service, version, serving, BASELINE)
    trial = run_trial(models, stored, catalogue, baseline_replay=baseline_replay)
    verdict = trial and _judge(trial, version, serving, "stored answers")
    if trial is None and files:
        # A file cannot show that it is at odds with the store, as one with inverted marks is.
        pair = {version: models[version], BASELINE: None}
        if trial := run_trial(pair, stored, catalogue, allow_learned=True):
            on_store = _judge(trial, version, serving, "stored answers")
            verdict = on_store if on_store.refusal else None
    for log in files:
        if not verdict and (trial := run_trial(models, log, log.catalogue({}) | catalogue)):
            verdict = _judge(trial, version, serving, "held-out answers")
    if not verdict:
        return Verdict(
            f"It has had no fair test, since there are {TOO_FEW}. Once more have come, "
            f"`tutortrace models compare {version}` judges it. {_override(version)}"
        )
    # It has learned such answers and is judged on them, so its figures could not tell.
    for alert in () if files else service.alerts.listed():
        if alert.code == "accuracy":
            refusal = (
                f"It may have learned wrong answers. Alert {alert.id} is held: {alert.detail} "
                f"Mend them, or run `tutortrace alerts acknowledge --all`, and train again."
            )
            return Verdict(refusal, verdict.basis, verdict.figures)
    return _carry_out(service, verdict, version, serving)


def _carry_out(service: Service, verdict: Verdict, version: str, serving: str) -> Verdict:
    """A rollback's pin, or another promotion meanwhile, turns the verdict into a refusal."""
    try:
        if not verdict.refusal:
            service.models.promote(version, replacing=serving)
    except ConflictError as conflict:
        return Verdict(str(conflict), verdict.basis, verdict.figures)
    return verdict


def _models(service: Service, *versions: str) -> dict[str, Bundle | None]:
    return {v: None if v == BASELINE else service.models.bundle(v) for v in dict.fromkeys(versions)}


def _judge(trial: Trial, version: str, serving: str, answers: str) -> Verdict:
    roles = {"candidate": version, "serving": serving, "baseline": BASELINE}
    figures = {role: trial.scored[v].metrics() for role, v in roles.items() if v in trial.scored}
    basis = f"{len(trial.scored[version]):,} {answers}"
    basis += f" from {trial.since}" if trial.since else ""
    for rival in trial.scored:
        if rival != version and (comparison := trial.comparison(version, rival)).is_worse:
            name = "the baseline" if rival == BASELINE else f"version {rival}"
            ours, theirs = _in_words(comparison.metrics), _in_words(comparison.against_metrics)
            refusal = f"It is worse than {name} beyond noise: {ours}, against {theirs}."
            return Verdict(f"{refusal} {_override(version)}", basis, figures)
    return Verdict(None, basis, figures)


def _in_words(metrics: Metrics) -> str:
    auc = "" if metrics.auc is None else f"AUC {metrics.auc:.4f} and "
    return f"{auc}log loss {metrics.log_loss:.4f}"


def _override(version: str) -> str:
    return f"`tutortrace models promote {version}` overrides this."
