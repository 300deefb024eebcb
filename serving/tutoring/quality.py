"""How the serving model and the baseline do on the answers that came after training."""

from collections.abc import Iterator
from itertools import chain, compress
from typing import NamedTuple
from zlib import crc32

import numpy as np
import sqlalchemy as sa

from tutortrace.schemas import clock
from tutortrace.schemas.api import BASELINE
from tutortrace.schemas.manifest import Metrics
from tutortrace.schemas.quality import CalibrationBin, Quality, QualityDay
from tutortrace.schemas.stored import StoredAnswer, credit_of
from tutortrace.schemas.tables import UNTIMED
from tutortrace.serving.model.features import estimates
from tutortrace.serving.model.inference.comparison import is_worse
from tutortrace.serving.model.inference.metrics import MetricsCalculator, measure
from tutortrace.serving.model.inference.predictor import Predictor
from tutortrace.serving.store.answers import recent
from tutortrace.serving.store.sql import in_chunks

MAX_SCORED = 12_000  # answers read of the finished days, and of today; past that, a sample
LEAST_TODAY = 3000
STUDENTS_AT_ONCE = 50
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
    connection: sa.Connection, predictor: Predictor, days: int, class_number: int | None = None
) -> Quality:
    trained, until = predictor.trained_at, predictor.live.prior.until
    until = min(trained, until) if until > UNTIMED else trained
    period = recent.Period(connection, trained, until, days, class_number)
    counts = recent.answers_by_day(connection, period)
    sample = _sample(connection, predictor, period, counts)

    def metrics_of(rows: np.ndarray, probability: np.ndarray) -> Metrics | None:
        if not rows.any():
            return None
        return measure(sample.correct[rows], probability[rows], sample.credit[rows])

    arrived = recent.last_arrival(connection, period)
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
        last_answer=clock.to_iso(arrived) if arrived else None,
    )
    if len(sample.day):
        bins = MetricsCalculator(sample.correct, sample.probability, sample.credit).reliability().T
        report.calibration = [
            CalibrationBin(count=int(count), predicted=predicted, observed=observed)
            for count, predicted, observed in bins
        ]
    return report


def _sample(
    connection: sa.Connection, predictor: Predictor, period: recent.Period, counts: dict[int, int]
) -> Sample:
    """Samples finished days by themselves, so that today's answers do not move their figures."""
    finished = sum(count for day, count in counts.items() if day < period.today)
    today = sum(counts.values()) - finished
    # Today is sampled about as thinly as the other days, or it would outweigh them.
    todays_limit = max(LEAST_TODAY, MAX_SCORED * min(1, today / max(finished, 1)))
    spans = [
        (range(period.first // clock.DAY_MS, period.today), MAX_SCORED if finished else 0),
        (range(period.today, max([period.today, *counts]) + 1), todays_limit if today else 0),
    ]
    parts = [
        _score(
            predictor, [*_sample_students(connection, predictor, period, *span)] if span[1] else []
        )
        for span in spans
    ]
    return Sample(*map(np.concatenate, zip(*parts, strict=True)))


def _sample_students(
    connection: sa.Connection,
    predictor: Predictor,
    period: recent.Period,
    days: range,
    limit: float,
) -> Iterator[RecentAnswers]:
    """Yields students' latest answers on these days, until so many have been read.

    The order is as good as random, and a new student leaves that of the others as it is.
    """
    students = sorted(recent.candidates(connection, period, days), key=lambda n: crc32(b"%d" % n))
    query, read = recent.latest_query(period, days), 0
    for chunk in in_chunks(students, STUDENTS_AT_ONCE):
        sizes = recent.sizes(connection, period, days, chunk)
        for student in filter(sizes.__contains__, chunk):
            (total, within), skipped = sizes[student], 0
            if predictor.reach is not None:
                skipped = max(0, total - min(within, MAX_PER_STUDENT) - predictor.reach)
                skipped -= skipped % (predictor.reach or 1)
            day, answers = recent.latest_with_days(connection, query, student, total - skipped)
            wanted = np.array(day) >= days.start
            wanted[: predictor.reach if skipped else 0] = False
            yield RecentAnswers(answers, np.array(day), wanted)
            read += max(len(answers), LEAST_COST)
            if read >= limit:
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
