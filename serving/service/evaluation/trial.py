"""Scores several models as they would serve, on the latest answers that none of them has learned.

A bundle's live prior has learned all of its training log, so a new model may have no such answers.
It is then scored on those that were held out of its network, with its prior as it was before them.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tutortrace.schemas import clock
from tutortrace.schemas.comparison import Comparison
from tutortrace.schemas.tables import UNTIMED
from tutortrace.serving.files.logs.answer_table import AnswerTable
from tutortrace.serving.files.logs.cohort import Cohort
from tutortrace.serving.model.inference.bundle import LEARNED, Bundle
from tutortrace.serving.model.inference.comparison import PairedTest
from tutortrace.serving.model.inference.network import Catalogue, OnnxNetwork
from tutortrace.serving.model.live.prior import NO_PRIOR, LivePrior
from tutortrace.serving.model.live.replay import Replay
from tutortrace.serving.service.evaluation.learned import learned_answers
from tutortrace.serving.service.evaluation.scoring import Scored, replay, score

MIN_ANSWERS, MAX_ANSWERS = 300, 50_000  # that are scored
SEARCHED = 5 * MAX_ANSWERS  # the latest answers, among which they are found

Models = Mapping[str, Bundle | None]  # by version; the baseline has no bundle


@dataclass(frozen=True)
class Trial:
    scored: dict[str, Scored]  # by version
    since: str | None  # the time of the first answer scored

    def comparison(self, version: str, against: str) -> Comparison:
        ours, theirs = self.scored[version], self.scored[against]
        test = PairedTest(ours.correct, ours.probability, theirs.probability, ours.credit)
        auc, log_loss = test.differences()
        return Comparison(
            version=version,
            against=against,
            since=self.since,
            metrics=ours.metrics(),
            against_metrics=theirs.metrics(),
            auc=auc,
            log_loss=log_loss,
            is_worse=test.is_worse(),
        )


def run_trial(
    models: Models,
    log: AnswerTable,
    catalogue: Catalogue,
    *,
    baseline_replay: Replay | None = None,
    allow_learned: bool = False,
) -> Trial | None:
    """Returns None if the log has too few answers that are fair to all the models."""
    if len(log) < MIN_ANSWERS:
        return None
    cohort, moments, by_recency = _latest(log)
    bundles = {version: bundle for version, bundle in models.items() if bundle}
    learned = {
        version: (_learned(bundle, cohort, moments), _learned(bundle, cohort, moments, True))
        for version, bundle in ({} if allow_learned else bundles).items()
    }
    unlearned = held_out = by_recency
    for by_prior, by_network in learned.values():
        unlearned, held_out = unlearned[~by_prior[unlearned]], held_out[~by_network[held_out]]
    unlearned, held_out = unlearned[:MAX_ANSWERS], held_out[:MAX_ANSWERS]
    rows = unlearned if len(unlearned) >= max(MIN_ANSWERS, len(held_out) / 2) else held_out
    if len(rows) < MIN_ANSWERS:
        return None

    def prior_of(version: str) -> LivePrior:
        if version not in bundles:
            return NO_PRIOR
        is_flattered = version in learned and learned[version][0][rows].any()
        return bundles[version].held_out_prior if is_flattered else bundles[version].live_prior

    wanted, scored = np.zeros(len(moments), bool), {}
    wanted[rows] = True
    cohort, wanted = _with_any(cohort, wanted)
    for version, bundle in models.items():
        network, live = OnnxNetwork.of(bundle) if bundle else None, None
        if network is None and baseline_replay:
            live = baseline_replay
        elif network is None or network.reads_live_model:
            live = replay(prior_of(version), Cohort.everyone(log), catalogue)
        scored[version] = score(network, live, cohort, catalogue, only=wanted)
    first = int(moments[rows].min())
    return Trial(scored, None if first == UNTIMED else clock.to_iso(first))


def _latest(log: AnswerTable) -> tuple[Cohort, np.ndarray, np.ndarray]:
    """Returns the students of the latest answers, the moments of all theirs, and those rows."""
    moment = f"coalesce(timestamp, {UNTIMED}) AS moment"
    query = f"SELECT {moment}, student FROM answers ORDER BY 1 DESC, position DESC LIMIT {SEARCHED}"
    cohort = Cohort(log, np.unique(log.db.execute(query).fetchnumpy()["student"]))
    moments, positions = cohort.columns(moment, "position")
    return cohort, moments, np.lexsort((positions, moments))[::-1][:SEARCHED]


def _learned(
    bundle: Bundle, cohort: Cohort, moments: np.ndarray, by_network: bool = False
) -> np.ndarray:
    if LEARNED in bundle.contents:
        return learned_answers(bundle, cohort, by_network=by_network)
    return moments <= clock.from_iso(bundle.manifest.created_at)  # it cannot tell which of them


def _with_any(cohort: Cohort, wanted: np.ndarray) -> tuple[Cohort, np.ndarray]:
    """Leaves out the students who have no wanted answer."""
    sizes = cohort.log.sizes[cohort.students]
    has_any = np.logical_or.reduceat(wanted, np.cumsum(sizes) - sizes)
    return Cohort(cohort.log, cohort.students[has_any]), wanted[has_any.repeat(sizes)]
