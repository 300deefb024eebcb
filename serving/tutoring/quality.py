"""How the serving model and the baseline do on the answers that came after training."""

from collections.abc import Iterator, Sequence
from itertools import chain, compress
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from tutortrace.schemas import clock
from tutortrace.schemas.api import BASELINE
from tutortrace.schemas.manifest import Metrics
from tutortrace.schemas.quality import Alert, CalibrationBin, Quality, QualityDay
from tutortrace.schemas.stored import StoredAnswer, credit_of
from tutortrace.schemas.tables import UNTIMED
from tutortrace.serving.model.features import estimates
from tutortrace.serving.model.inference.comparison import is_worse
from tutortrace.serving.model.inference.metrics import MetricsCalculator, measure
from tutortrace.serving.model.inference.predictor import Predictor
from tutortrace.serving.store.answers import recent
from tutortrace.serving.tutoring import alerts

MAX_SCORED = 12_000  # answers read at most; past that, a sample of the students is scored
DRAWN_FROM = 50_000  # in a long period, students are drawn from about this many answers
MAX_PER_STUDENT = 1000  # latest answers, so that a few students cannot fill the sample
LEAST_COST = 8  # a short history costs as much as one of this many answers
ENOUGH_TO_JUDGE, ENOUGH_TO_TRAIN = 500, 10_000
NEW_ITEM_SHARE = 0.3  # retrain once this share of the answers is to items new to the model


class Sample(NamedTuple):
    day: np.ndarray
    correct: np.ndarray
    credit: np.ndarray
    probability: np.ndarray
    baseline: np.ndarray
    new_item: np.ndarray


class RecentAnswers(NamedTuple):
    """One student's latest answers."""

    answers: list[StoredAnswer]
    day: np.ndarray
    wanted: np.ndarray


def live_quality(
    connection: sa.Connection, predictor: Predictor, days: int, of_class: Any = None
) -> Quality:
    trained, until = predictor.trained_at, predictor.live.prior.until
    until = min(trained, until) if until > UNTIMED else trained
    period = recent.Period(trained, until, days, of_class)
    counts = recent.answers_by_day(connection, period)
    sample = _score(predictor, [*_sample_students(connection, predictor, period, counts)])

    def metrics_of(rows: np.ndarray, probability: np.ndarray) -> Metrics | None:
        if not rows.any():
            return None
        return measure(sample.correct[rows], probability[rows], sample.credit[rows])

    if of_class:
        latest = recent.class_arrivals(connection, period, alerts.READ)
        arrived = latest[0].received_at if latest else None
        raised = _alerts([row[:-1] for row in latest], predictor)
    else:
        arrived, raised = recent.last_arrival(connection), current_alerts(connection, predictor)
    everything = np.ones(len(sample.day), bool)
    retrain, advice = _advice(predictor, sample, recent.stored_answers(connection))
    report = Quality(
        model_version=predictor.version,
        overall=metrics_of(everything, sample.probability),
        baseline=metrics_of(everything, sample.baseline),
        days=[
            QualityDay(
                day=clock.to_iso(day * clock.DAY_MS)[:10],
                answers=count,
                metrics=metrics_of(sample.day == day, sample.probability),
                baseline=metrics_of(sample.day == day, sample.baseline),
            )
            for day, count in counts.items()
        ],
        sampled=len(sample.day) < sum(counts.values()),
        retrain=retrain,
        advice=advice,
        alerts=raised,
        last_answer=clock.to_iso(arrived) if arrived else None,
    )
    if len(sample.day):
        bins = MetricsCalculator(sample.correct, sample.probability, sample.credit).reliability().T
        report.calibration = [
            CalibrationBin(count=int(count), predicted=predicted, observed=observed)
            for count, predicted, observed in bins
        ]
    return report


def current_alerts(connection: sa.Connection, predictor: Predictor) -> list[Alert]:
    return _alerts(recent.arrivals(connection, alerts.READ), predictor)


def _alerts(rows: Sequence[Any], predictor: Predictor) -> list[Alert]:
    return alerts.alerts(alerts.Arrivals.of(rows, predictor.catalogue), predictor.expected_auc)


def _sample_students(
    connection: sa.Connection, predictor: Predictor, period: recent.Period, counts: dict[int, int]
) -> Iterator[RecentAnswers]:
    """Yields students' latest answers in the period, in a random order, up to `MAX_SCORED`."""
    one_in, read = sum(counts.values()) // DRAWN_FROM, 0
    students = recent.some_active_students(connection, period, one_in) if one_in > 1 else ()
    if sum(min(in_period, MAX_PER_STUDENT) for _, _, in_period in students) < MAX_SCORED:
        students = recent.active_students(connection, period)
    for row in np.random.default_rng(0).permutation(len(students)).tolist():
        student, total, in_period = students[row]
        skipped = 0
        if predictor.reach is not None:
            skipped = max(0, total - min(in_period, MAX_PER_STUDENT) - predictor.reach)
            skipped -= skipped % (predictor.reach or 1)
        days, answers = recent.latest_with_days(connection, period, student, total - skipped)
        wanted = np.array(days) != recent.OUTSIDE
        wanted[: predictor.reach if skipped else 0] = False
        yield RecentAnswers(answers, np.array(days), wanted)
        read += max(len(answers), LEAST_COST)
        if read >= MAX_SCORED:
            return


def _score(predictor: Predictor, students: list[RecentAnswers]) -> Sample:
    """Scores all the students together, which costs a fraction of a call for each."""
    students = [student for student in students if student.wanted.any()]
    if not students:
        return Sample(*np.zeros((len(Sample._fields), 0)))
    histories, days, masks = zip(*students, strict=True)
    wanted = np.concatenate(masks)
    scored = [*compress(chain.from_iterable(histories), wanted.tolist())]
    return Sample(
        day=np.concatenate(days)[wanted],
        correct=np.array([answer.correct for answer in scored], np.float64),
        credit=np.array([credit_of(a.correct, a.score, a.hints) for a in scored]),
        probability=predictor.score(histories, wanted)[wanted],
        baseline=estimates.probability(estimates.unpack([a.estimate for a in scored])),
        new_item=np.array([answer.item_id not in predictor.training_answers for answer in scored]),
    )


def _advice(predictor: Predictor, sample: Sample, stored: int) -> tuple[bool, str]:
    if predictor.version == BASELINE:
        if stored >= ENOUGH_TO_TRAIN:
            return True, f"With {stored:,} answers stored, a trained model may beat the baseline."
        return False, f"The baseline is enough until there are {ENOUGH_TO_TRAIN:,} answers."
    if len(sample.day) < ENOUGH_TO_JUDGE:
        return False, "Too few answers have come since training to judge the model."
    if is_worse(sample.correct, sample.probability, sample.baseline, sample.credit):
        return True, "The model does worse than the baseline on recent answers."
    if (share := sample.new_item.mean()) >= NEW_ITEM_SHARE:
        return (
            True,
            f"{share:.0%} of recent answers are to items that the model was not trained on.",
        )
    return False, "The model is no worse than the baseline, and knows most of the items in use."
