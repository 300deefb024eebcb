"""Routes of mastery and recommendations."""

from typing import Annotated

from fastapi import APIRouter, Query

from tutortrace.schemas import api
from tutortrace.schemas.tutoring import Mastery, Recommendations, RecommendRequest
from tutortrace.serving.http.routes.common import APP, StudentId, v1_router
from tutortrace.serving.service import Service


def routes(service: Service) -> APIRouter:
    router = v1_router()

    @router.get("/mastery", **APP)
    def mastery(student_id: StudentId, at: Annotated[api.Shown | None, Query()] = None) -> Mastery:
        return service.tutoring.mastery(student_id, at)

    @router.post("/recommend", **APP)
    def recommend(body: RecommendRequest) -> Recommendations:
        return service.tutoring.recommend(body)

    return router
