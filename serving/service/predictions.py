"""Next-answer probabilities, item similarity, and how good the predictions are."""

from collections.abc import Sequence

from tutortrace.schemas import api, clock
from tutortrace.schemas.errors import NotFoundError
from tutortrace.schemas.quality import Quality
from tutortrace.serving.inference.similarity import SimilarityIndex
from tutortrace.serving.service.part import ServicePart
from tutortrace.serving.tutoring.quality import live_quality
from tutortrace.serving.worker import View


class PredictionService(ServicePart):
    def readiness(self) -> api.Readiness:
        """Raises if the promoted model cannot be loaded."""
        predictor = self.worker.ready()
        return api.Readiness(model_version=predictor.version, device=predictor.device)

    def predict(self, requests: Sequence[api.PredictRequest]) -> list[api.Predictions]:
        view = self.worker.view([request.student_id for request in requests])
        return [_predictions(view, request) for request in requests]

    def similar(
        self,
        item_id: str,
        k: int,
        skills: list[str] | None = None,
        topics: list[str] | None = None,
        course: str | None = None,
    ) -> api.Neighbours:
        view = self.worker.view()
        require_known(index := view.predictor.similarity(), item_id, "item_id")
        among = view.catalogue.among(skills, topics, course) if skills or topics or course else None
        nearest = index.nearest(item_id, k, among)
        own, *supports = view.predictor.support([item_id, *dict(nearest)])
        items = [
            api.Neighbour(item_id=other, score=score, support=min(own, support))
            for (other, score), support in zip(nearest, supports, strict=True)
        ]
        return api.Neighbours(model_version=view.predictor.version, items=items)

    def similarity(self, pairs: Sequence[tuple[str, str]]) -> api.PairScores:
        item_ids = list({item_id for pair in pairs for item_id in pair})
        predictor = self.worker.view().predictor
        index = predictor.similarity()
        support = dict(zip(item_ids, predictor.support(item_ids), strict=True))
        scores = [
            api.PairScore(a=a, b=b, score=index.score(a, b), support=min(support[a], support[b]))
            if index.knows(a) and index.knows(b)
            else api.PairScore(a=a, b=b, score=None, support=0)
            for a, b in pairs
        ]
        return api.PairScores(model_version=predictor.version, pairs=scores)

    def quality(self, days: int) -> Quality:
        predictor = self.worker.view().predictor
        with self.database.read() as connection:
            return live_quality(connection, predictor, days)


def _predictions(view: View, request: api.PredictRequest) -> api.Predictions:
    def status(item_id: str, row: int) -> str:
        if item_id in predictor.training_answers:
            return "trained"
        return "catalogued" if view.catalogue.item(row) else "unknown"

    predictor, state = view.predictor, view.load_student(request.student_id).state
    rows, at = view.catalogue.rows.find(request.item_ids), request.at or clock.now()
    probabilities = predictor.predict(state, rows, at=at, group_id=request.group_id).tolist()
    predictions = [
        {"item_id": item_id, "probability": probability, "item_status": status(item_id, row)}
        for item_id, row, probability in zip(
            request.item_ids, rows.tolist(), probabilities, strict=True
        )
    ]
    length = state.without_group(request.group_id)[0].answers
    return api.Predictions.model_validate(
        {"model_version": predictor.version, "history_length": length, "predictions": predictions}
    )


def require_known(index: SimilarityIndex, item_id: str, field: str) -> None:
    if not index.knows(item_id):
        raise NotFoundError(
            f"{field}: the item is retired, or nothing is known of it to compare by.",
            code="unknown_item",
        )
