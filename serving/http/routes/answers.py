"""Routes that read and amend answers."""

from typing import Annotated

from fastapi import APIRouter, Query

from tutortrace.schemas import api
from tutortrace.schemas.tutoring import AmendmentBatch, AmendmentReceipt
from tutortrace.serving.http.routes.common import (
    APP,
    READER,
    Limit,
    Scoped,
    StudentId,
    destructive,
    v1_router,
)


def routes() -> APIRouter:
    router = v1_router()

    @router.get("/interactions", **READER)
    def list_answers(
        service: Scoped,
        student_id: StudentId,
        limit: Limit = 1000,
        cursor: str | None = None,
        newest_first: bool = False,
        voided: Annotated[bool, Query(description="Also the voided ones.")] = False,
    ) -> api.InteractionPage:
        return service.answers.history(student_id, limit, cursor, newest_first, voided)

    @router.post("/interactions/amend", **destructive(APP))
    def amend_answer(service: Scoped, body: api.Amendment) -> api.AmendedInteraction:
        return service.answers.amend(body)

    @router.post("/interactions/amend/batch", **destructive(APP))
    def amend_answers(service: Scoped, body: AmendmentBatch) -> AmendmentReceipt:
        return service.answers.amend_batch(body.amendments)

    return router
