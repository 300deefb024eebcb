"""How a model does on the answers that arrived after it was trained, by replaying them."""

from collections.abc import Iterator

import numpy as np
import sqlalchemy as sa

from tutortrace.schemas import api, clock
from tutortrace.schemas.records import Answer
from tutortrace.schemas.tables import answers, students
from tutortrace.serving.inference.metrics import MetricsCalculator, measure
from tutortrace.serving.inference.network import Catalogue
from tutortrace.serving.inference.predictor import Predictor
from tutortrace.serving.store.histories import ANSWER_COLUMNS, HISTORY_ORDER

REPLAYED = 200_000  # answers of history at most; past that, a sample of the students is scored
LEAST_COST = 100  # a short history costs as much as a window of this many answers


def live_quality(
    connection: sa.Connection, predictor: Predictor, catalogue: Catalogue, days: int
) -> api.Quality:
    trained = predictor.trained_at
    first = (clock.now() // clock.DAY_MS - days + 1) * clock.DAY_MS
    later = answers.c.moment > trained
    moment = sa.case((later, answers.c.moment), else_=answers.c.received_at)
    day = moment // clock.DAY_MS
    # An import of older answers may be the very file that the model was trained on.
    fresh = sa.and_(
        answers.c.received_at > max(trained, first - clock.DAY_MS),
        later | answers.c.import_id.is_(None),
        moment >= first,
        ~answers.c.void,
    )
    dated = sa.select(day.label("day")).where(fresh).subquery()
    counts = connection.execute(
        sa.select(dated.c.day, sa.func.count()).group_by("day").order_by("day")
    )
    report = api.Quality(model_version=predictor.version)
    replayed = _replay(connection, predictor, catalogue, fresh, day)
    when, correct, probability = np.hstack([np.zeros((3, 0)), *replayed])
    for number, count in counts:
        rows = when == number
        report.days.append(
            api.QualityDay(
                day=clock.to_iso(number * clock.DAY_MS)[:10],
                answers=count,
                metrics=measure(correct[rows], probability[rows]) if rows.any() else None,
            )
        )
    if len(correct):
        card = MetricsCalculator(correct, probability)
        report.overall = card.measure()
        report.calibration = [
            api.CalibrationBin(count=int(count), predicted=predicted, observed=observed)
            for count, predicted, observed in card.reliability().T
        ]
    return report


def _replay(
    connection: sa.Connection,
    predictor: Predictor,
    catalogue: Catalogue,
    fresh: sa.ColumnElement[bool],
    day: sa.ColumnElement[int],
) -> Iterator[np.ndarray]:
    """For each student: the day, the outcome and the prediction of their fresh answers."""
    active = sa.select(answers.c.student).where(fresh)
    query = sa.select(students.c.id).where(students.c.id.in_(active)).order_by(students.c.id)
    read = 0
    for student in np.random.default_rng(0).permutation(connection.scalars(query).all()).tolist():
        rows = connection.execute(
            sa.select(sa.case((fresh, day), else_=-1), *ANSWER_COLUMNS)
            .where(answers.c.student == student, ~answers.c.void)
            .order_by(*HISTORY_ORDER)
        ).all()
        when, given = np.array([row[0] for row in rows]), [Answer._make(row[1:]) for row in rows]
        probability = predictor.score(given, catalogue, when >= 0)
        scored = (when >= 0) & ~np.isnan(probability)
        yield np.stack([when, [answer.correct for answer in given], probability])[:, scored]
        read += max(len(rows), LEAST_COST)
        if read >= REPLAYED:
            return
