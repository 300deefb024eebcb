"""Promotes a freshly trained model, unless it is worse than the serving model or the baseline."""

from dataclasses import dataclass, field

import numpy as np

from tutortrace.schemas import clock
from tutortrace.schemas.api import BASELINE
from tutortrace.schemas.errors import ConflictError
from tutortrace.schemas.manifest import Metrics
from tutortrace.serving.files.logs.answer_table import AnswerTable
from tutortrace.serving.model.inference.bundle import Bundle
from tutortrace.serving.model.inference.comparison import is_worse
from tutortrace.serving.model.inference.network import Catalogue, OnnxNetwork
from tutortrace.serving.model.live.prior import NO_PRIOR
from tutortrace.serving.service import Service
from tutortrace.training.data.cohort import Cohort
from tutortrace.training.data.split import MAX_LATER_ANSWERS, VALIDATION_SHARE, hashes
from tutortrace.training.evaluation.scoring import Scored, replay, score

MIN_GATE_ANSWERS = 300  # with fewer later answers, the validation students' are used
CANDIDATE, SERVING = "candidate", "serving"


@dataclass(frozen=True)
class Verdict:
    refusal: str | None  # None once the model is promoted
    basis: str = ""  # which answers were scored, for people
    figures: dict[str, Metrics] = field(default_factory=dict)


def promote_if_no_worse(service: Service, version: str, log: AnswerTable) -> Verdict:
    """Replays `log` through all three, and scores its latest answers that none was trained on."""
    serving, catalogue = service.models.promoted(), log.catalogue({}) | service.items.catalogue()
    versions = {CANDIDATE: version} | ({} if serving == BASELINE else {SERVING: serving})
    bundles = {name: service.models.bundle(number) for name, number in versions.items()}
    students, after, basis = _unseen_answers(log, list(bundles.values()))
    scored = _score(bundles, log, catalogue, students, after)
    scored.setdefault(SERVING, scored[BASELINE])
    own = scored[CANDIDATE]
    figures = {n: scored[n].metrics() for n in (CANDIDATE, SERVING, BASELINE)} if len(own) else {}
    rivals = {} if serving == BASELINE else {SERVING: f"version {serving}"}
    for name, words in (rivals | {BASELINE: "the baseline"}).items():
        if figures and is_worse(own.correct, own.probability, scored[name].probability, own.credit):
            ours, theirs = (_figures(figures[each]) for each in (CANDIDATE, name))
            refusal = (
                f"It is worse than {words} beyond noise: {ours}, against {theirs}. "
                f"`tutortrace models promote {version}` overrides this."
            )
            return Verdict(refusal, basis, figures)
    try:
        service.models.promote(version, replacing=serving)
    except ConflictError as conflict:
        return Verdict(str(conflict), basis, figures)
    return Verdict(None, basis, figures)


def _figures(metrics: Metrics) -> str:
    auc = "" if metrics.auc is None else f"AUC {metrics.auc:.4f} and "
    return f"{auc}log loss {metrics.log_loss:.4f}"


def _unseen_answers(log: AnswerTable, bundles: list[Bundle]) -> tuple[Cohort, float | None, str]:
    """Returns the students to score, the moment after which to, and that in words."""
    everyone = Cohort.everyone(log)
    times = np.sort(everyone.timestamps())
    after = max(b.manifest.trained_until or clock.from_iso(b.manifest.created_at) for b in bundles)
    if (times > after).sum() >= MIN_GATE_ANSWERS:
        if len(times) > MAX_LATER_ANSWERS:
            after = max(after, int(times[-MAX_LATER_ANSWERS]) - 1)
        return everyone, after, f"answers after {clock.to_iso(after)}"
    # No network is ever trained on the students who validate it.
    draw = hashes(log.student_ids, "split")
    validation = Cohort(log, np.flatnonzero((draw < VALIDATION_SHARE) | (draw == draw.min())))
    times = np.sort(validation.timestamps())
    if len(times) < 2 * MIN_GATE_ANSWERS:
        return validation, None, "validation students"
    after = int(times[-min(len(times) // 2, MAX_LATER_ANSWERS)]) - 1
    return validation, after, f"validation students' answers after {clock.to_iso(after)}"


def _score(
    bundles: dict[str, Bundle],
    log: AnswerTable,
    catalogue: Catalogue,
    students: Cohort,
    after: float | None,
) -> dict[str, Scored]:
    everyone = Cohort.everyone(log)
    from_nothing = replay(NO_PRIOR, everyone, catalogue)
    scored = {BASELINE: score(None, from_nothing, students, catalogue, after)}
    times = students.timestamps()
    first = -np.inf if after is None else times[times > after].min()
    for name, bundle in bundles.items():
        # A prior that may hold the very answers to be scored is left out.
        fair = bundle.live_prior.item_ids and bundle.live_prior.until < first
        live = replay(bundle.live_prior, everyone, catalogue) if fair else from_nothing
        scored[name] = score(OnnxNetwork.of(bundle), live, students, catalogue, after)
    return scored
