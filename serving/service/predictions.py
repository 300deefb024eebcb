"""Next-answer probabilities, item similarity, and how good the predictions are."""

from collections.abc import Sequence

from tutortrace.schemas import api, clock
from tutortrace.schemas.errors import NotFoundError
from tutortrace.schemas.quality import Quality
from tutortrace.serving.features.student_cache import Student
from tutortrace.serving.inference.predictor import Predictor
from tutortrace.serving.inference.similarity import SimilarityIndex
from tutortrace.serving.service.part import ServicePart
from tutortrace.serving.tutoring.quality import live_quality


class PredictionService(ServicePart):
    def readiness(self) -> api.Readiness:
        """Raises if the promoted model cannot be loaded."""
        predictor = self.worker.ready()
        return api.Readiness(model_version=predictor.version, device=predictor.device)

    def predict(self, requests: Sequence[api.PredictRequest]) -> list[api.Predictions]:
        with self.worker.reading() as view:
            return [_predictions(view.predictor, view.student(r.student_id), r) for r in requests]

    def similar(
        self, item_id: str, k: int, skills: list[str] | None = None, topics: list[str] | None = None
    ) -> api.Neighbours:
        with self.worker.reading() as view:
            predictor, index = view.predictor, view.similarity_index()
            require_known(index, item_id, "item_id")
            among = view.catalogue_index().among(skills, topics) if skills or topics else None
            nearest = index.nearest(item_id, k, among)
            own, *supports = predictor.support(view.connection, [item_id, *dict(nearest)])
        items = [
            api.Neighbour(item_id=other, score=score, support=min(own, support))
            for (other, score), support in zip(nearest, supports, strict=True)
        ]
        return api.Neighbours(model_version=predictor.version, items=items)

    def similarity(self, pairs: Sequence[tuple[str, str]]) -> api.PairScores:
        item_ids = list({item_id for pair in pairs for item_id in pair})
        with self.worker.reading() as view:
            predictor, index = view.predictor, view.similarity_index()
            support = dict(zip(item_ids, predictor.support(view.connection, item_ids), strict=True))
        scores = [
            api.PairScore(a=a, b=b, score=index.score(a, b), support=min(support[a], support[b]))
            if index.knows(a) and index.knows(b)
            else api.PairScore(a=a, b=b, score=None, support=0)
            for a, b in pairs
        ]
        return api.PairScores(model_version=predictor.version, pairs=scores)

    def quality(self, days: int) -> Quality:
        with self.worker.reading() as view:
            return live_quality(view.connection, view.predictor, view.catalogue.items, days)


def _predictions(
    predictor: Predictor, student: Student, request: api.PredictRequest
) -> api.Predictions:
    def status(item_id: str) -> str:
        if predictor.trained_on(item_id):
            return "trained"
        return "catalogued" if item_id in student.catalogue.items else "unknown"

    at, item_ids = request.at or clock.now(), request.item_ids
    probabilities, length = predictor.predict(student, item_ids, at=at, group_id=request.group_id)
    predictions = [
        {"item_id": item_id, "probability": probability, "item_status": status(item_id)}
        for item_id, probability in zip(item_ids, probabilities.tolist(), strict=True)
    ]
    return api.Predictions.model_validate(
        {"model_version": predictor.version, "history_length": length, "predictions": predictions}
    )


def require_known(index: SimilarityIndex, item_id: str, field: str) -> None:
    if not index.knows(item_id):
        raise NotFoundError(
            f"{field}: the item is retired, or nothing is known of it to compare by.",
            code="unknown_item",
        )
