"""Next-answer probabilities, item similarity, and how good the predictions are."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Future

import numpy as np

from tutortrace.schemas import api, clock
from tutortrace.schemas.errors import NotFoundError
from tutortrace.schemas.quality import Quality
from tutortrace.serving.engine.steps import Read
from tutortrace.serving.engine.view import View
from tutortrace.serving.model.inference.predictor import Query
from tutortrace.serving.service.alerts import AlertService
from tutortrace.serving.service.part import ScopedPart
from tutortrace.serving.service.scope import Scope
from tutortrace.serving.store.sql import in_chunks
from tutortrace.serving.tutoring.quality import live_quality

BULK_ITEMS = 500  # in a request that gets a thread of its own
STUDENTS_AT_ONCE = 32  # whose states are held, so that they can share calls to the network


class PredictionService(ScopedPart):
    def __init__(self, scope: Scope, alerts: AlertService) -> None:
        super().__init__(scope)
        self._alerts = alerts

    def predict(self, requests: Sequence[api.PredictRequest]) -> list[api.Predictions]:
        view = self.scope.view([request.student_id for request in requests])
        chunks = in_chunks([(view, request) for request in requests], STUDENTS_AT_ONCE)
        return [reply for chunk in chunks for reply in _predict_all(chunk)]

    def submit(self, request: api.PredictRequest) -> Future[api.Predictions]:
        """Predicts in the engine, together with other requests."""
        return self.scope.submit(
            read=Read(_predict_all, request, len(request.item_ids) > BULK_ITEMS)
        )

    def similarity(self, pairs: Sequence[tuple[str, str]]) -> api.PairScores:
        item_ids = list({item_id for pair in pairs for item_id in pair})
        view = self.scope.view()
        predictor, index = view.predictor, view.predictor.similarity()
        known = {i for i in item_ids if index.knows(i) and not view.catalogue.hides(i)}
        support = dict(zip(item_ids, predictor.support(item_ids), strict=True))
        scored = iter(index.scores([(a, b) for a, b in pairs if a in known and b in known]))
        scores = [
            api.PairScore(a=a, b=b, score=next(scored), support=min(support[a], support[b]))
            if a in known and b in known
            else api.PairScore(a=a, b=b, score=None, support=0)
            for a, b in pairs
        ]
        return api.PairScores(model_version=predictor.version, pairs=scores)

    def quality(self, days: int, class_id: str | None = None) -> Quality:
        predictor = self.scope.view().predictor
        with self.database.read() as connection:
            number = self.scope.class_number(connection, class_id) if class_id else None
            report = live_quality(connection, predictor, days, number)
        report.alerts = self._alerts.listed(class_id)
        return report


def _predict_all(requests: Sequence[tuple[View, api.PredictRequest]]) -> list[api.Predictions]:
    """The views must have one model."""
    queries = [_query(view, request) for view, request in requests]
    predicted = requests[0][0].predictor.predict_all(queries)
    return [
        _reply(view, request, query, probabilities)
        for (view, request), query, probabilities in zip(requests, queries, predicted, strict=True)
    ]


def _query(view: View, request: api.PredictRequest) -> Query:
    state, rows = view.load_student(request.student_id).state, view.catalogue.rows
    return Query(state, rows.find(request.item_ids), request.at or clock.now(), request.group_id)


def _reply(
    view: View, request: api.PredictRequest, query: Query, probabilities: np.ndarray
) -> api.Predictions:
    def status(item_id: str, row: int) -> str:
        if item_id in view.predictor.training_answers and not view.catalogue.hides(item_id):
            return "trained"
        return "catalogued" if view.catalogue.item(row) else "unknown"

    predictions = [
        {"item_id": item_id, "probability": probability, "item_status": status(item_id, row)}
        for item_id, row, probability in zip(
            request.item_ids, query.rows.tolist(), probabilities.tolist(), strict=True
        )
    ]
    state, group = query.state.without_group(query.group_id)
    length, version = state.answers, view.predictor.version
    if hidden := view.hidden_answers(view.student_row(request.student_id).id):
        length -= (hidden - Counter(answer.item_id for answer in group)).total()
    return api.Predictions.model_validate(
        {"model_version": version, "history_length": length, "predictions": predictions}
    )


def require_known(view: View, item_id: str, field: str) -> None:
    if view.catalogue.hides(item_id) or not view.predictor.similarity().knows(item_id):
        is_listed = item_id in view.catalogue
        reason = "is retired, or has nothing to compare by" if is_listed else "is no known item"
        raise NotFoundError(f"{field}: {item_id!r} {reason}.", code="unknown_item")
