"""Mastery and recommendations."""

from collections.abc import Sequence

import numpy as np

from tutortrace.schemas import clock
from tutortrace.schemas.tutoring import Mastery, Recommendations, RecommendRequest
from tutortrace.serving.features.student_cache import Student
from tutortrace.serving.inference.predictor import Predictor
from tutortrace.serving.service.part import ServicePart
from tutortrace.serving.service.predictions import require_known
from tutortrace.serving.tutoring.mastery import Predict, mastery
from tutortrace.serving.tutoring.recommender import Recommender


class TutoringService(ServicePart):
    def mastery(self, student_id: str, at: int | None = None) -> Mastery:
        with self.worker.reading() as view:
            predictor, student = view.predictor, view.student(student_id)
            beliefs = predictor.live.students(student).current
            skills = mastery(view.catalogue_index(), beliefs, _predict_for(predictor, student, at))
        return Mastery(model_version=predictor.version, skills=skills)

    def recommend(self, request: RecommendRequest) -> Recommendations:
        with self.worker.reading() as view:
            predictor, student = view.predictor, view.student(request.student_id)
            index = view.similarity_index()
            if request.similar_to:
                require_known(index, request.similar_to, "similar_to")
            predict = _predict_for(predictor, student, request.at)
            recommender = Recommender(
                student, view.catalogue_index(), index, predict, predictor.trained_on
            )
            return Recommendations(model_version=predictor.version, items=recommender(request))


def _predict_for(predictor: Predictor, student: Student, at: int | None) -> Predict:
    def predict(item_ids: Sequence[str]) -> np.ndarray:
        return predictor.predict(student, item_ids, at=at or clock.now())[0]

    return predict
