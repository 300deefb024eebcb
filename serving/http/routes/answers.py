"""Routes that read, amend and erase answers."""

from typing import Annotated

from fastapi import APIRouter, Query

from tutortrace.schemas import api
from tutortrace.schemas.records import Id
from tutortrace.schemas.tutoring import AmendmentBatch, AmendmentReceipt, Search, StudentPage
from tutortrace.serving.http.routes.common import ADMIN, APP, Limit, StudentId, v1_router
from tutortrace.serving.service import Service


def routes(service: Service) -> APIRouter:
    router = v1_router()

    @router.get("/interactions", **APP)
    def list_answers(
        student_id: StudentId,
        limit: Limit = 1000,
        cursor: str | None = None,
        newest_first: bool = False,
    ) -> api.InteractionPage:
        return service.answers.history(student_id, limit, cursor, newest_first)

    @router.post("/interactions/amend", **APP)
    def amend_answer(body: api.Amendment) -> api.AmendedInteraction:
        return service.answers.amend(body)

    @router.post("/interactions/amend/batch", **APP)
    def amend_answers(body: AmendmentBatch) -> AmendmentReceipt:
        return service.answers.amend_batch(body.amendments)

    @router.get("/students", **ADMIN)
    def list_students(
        limit: Limit = 1000,
        cursor: Id | None = None,
        search: Annotated[Search, Query(description="A part of the id.")] = None,
    ) -> StudentPage:
        return service.answers.students(limit, cursor, search)

    @router.delete("/students", **ADMIN)
    def erase_student(student_id: StudentId) -> api.Erased:
        return service.answers.erase(student_id)

    return router
