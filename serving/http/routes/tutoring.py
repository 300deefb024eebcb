"""Routes of mastery, forecasts, reviews and skills."""

from typing import Annotated

from fastapi import APIRouter, Query

from tutortrace.schemas import limits
from tutortrace.schemas import tutoring as api
from tutortrace.schemas.api import Dated
from tutortrace.schemas.ranking import Ranking, RankingRequest
from tutortrace.schemas.records import Id
from tutortrace.serving.http.routes.common import (
    ADMIN,
    READER,
    TEACHER,
    Course,
    Limit,
    Scoped,
    StudentId,
    destructive,
    v1_router,
)


def routes() -> APIRouter:
    router = v1_router()

    @router.get("/mastery", **READER)
    def mastery(
        service: Scoped,
        student_id: StudentId,
        at: Annotated[api.Ahead | None, Query(description="Up to a year ahead.")] = None,
        skill: Annotated[list[Id] | None, Query(description="Only these.")] = None,
        course: Course = None,
    ) -> api.Mastery:
        return service.tutoring.mastery(student_id, at, skill, course)

    @router.post("/mastery/batch", **READER)
    def class_mastery(service: Scoped, body: api.MasteryBatch) -> api.ClassMastery:
        return service.tutoring.class_mastery(body)

    @router.post("/mastery/ranking", **READER)
    def ranking(service: Scoped, body: RankingRequest) -> Ranking:
        return service.tutoring.ranking(body)

    @router.get("/mastery/history", **READER)
    def mastery_history(
        service: Scoped,
        student_id: StudentId,
        skill: Annotated[Id, Query(openapi_examples={"skill": {"value": "addition"}})],
        limit: Annotated[int, Query(ge=1, le=limits.HISTORY_POINTS)] = 100,
        course: Course = None,
    ) -> api.MasteryHistory:
        return service.tutoring.history(student_id, skill, limit, course)

    @router.post("/forecast", **READER)
    def forecast(service: Scoped, body: api.ForecastRequest) -> api.Forecasts:
        return service.tutoring.forecast(body)

    @router.get("/reviews", **READER)
    def list_reviews(
        service: Scoped,
        student_id: StudentId,
        course: Course = None,
        before: Annotated[Dated | None, Query(description="Only earlier ones.")] = None,
        limit: Limit = 100,
        cursor: str | None = None,
    ) -> api.ReviewPage:
        return service.tutoring.reviews(student_id, course, before, limit, cursor)

    @router.get("/skills", **READER)
    def list_skills(
        service: Scoped, limit: Limit = 1000, cursor: str | None = None, course: Course = None
    ) -> api.SkillPage:
        return service.skills.page(limit, cursor, course)

    @router.post("/skills", **ADMIN)
    def update_skills(service: Scoped, body: api.SkillBatch) -> api.SkillReceipt:
        return service.skills.update(body.skills)

    @router.post("/skills/rename", **destructive(TEACHER))
    def rename_skill(service: Scoped, body: api.SkillRename) -> api.SkillRenamed:
        return service.skills.rename(body)

    @router.delete("/skills", **ADMIN)
    def remove_skill(
        service: Scoped,
        skill: Annotated[Id, Query(openapi_examples={"skill": {"value": "unused"}})],
        course: Course = None,
    ) -> api.SkillRemoved:
        return service.skills.remove(skill, course)

    return router
