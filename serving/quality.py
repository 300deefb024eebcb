"""How a model does on the answers that arrived after it was trained, by replaying them."""

from collections.abc import Iterator

import numpy as np
import sqlalchemy as sa

from tutortrace.schemas import api, clock
from tutortrace.schemas.records import Answer
from tutortrace.schemas.tables import answers, students
from tutortrace.serving.features.history import History
from tutortrace.serving.metrics import Scorecard, measure
from tutortrace.serving.model import Model
from tutortrace.serving.store.histories import ANSWER_COLUMNS, HISTORY_ORDER
from tutortrace.serving.tracer import Catalogue, Tracer, numbered

REPLAYED = 200_000  # answers of history at most; past that, a sample of the students is scored


def live_quality(
    connection: sa.Connection, model: Model | None, catalogue: Catalogue, days: int
) -> api.Quality:
    """Without a model there are counts, and no figures."""
    trained = model.trained_at if model else 0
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
    report = api.Quality(model_version=model.version if model else api.BASELINE)
    replayed = _replay(connection, model.tracer, catalogue, fresh, day) if model else ()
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
        card = Scorecard(correct, probability)
        report.overall = card.measure()
        report.calibration = [
            api.CalibrationBin(count=int(count), predicted=predicted, observed=observed)
            for count, predicted, observed in card.reliability().T
        ]
    return report


def _replay(
    connection: sa.Connection,
    tracer: Tracer,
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
        items = numbered([answer.item_id for answer in given])
        history = History.of(given, items)
        probability = tracer.score(history, tracer.table(list(items), catalogue), when >= 0)
        yield np.stack([when, history.correct, probability])[:, when >= 0]
        read += max(len(rows), tracer.window)
        if read >= REPLAYED:
            return
