"""Routes that record, read, amend and erase answers."""

from fastapi import APIRouter

from tutortrace.schemas import api
from tutortrace.serving.http.routes.common import ADMIN, APP, Limit, StudentId, v1_router
from tutortrace.serving.service import Service


def routes(service: Service) -> APIRouter:
    router = v1_router()

    @router.post("/interactions", **APP)
    def record_answers(body: api.InteractionBatch) -> api.InteractionReceipt:
        return service.answers.record(body.interactions)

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

    @router.delete("/students", **ADMIN)
    def erase_student(student_id: StudentId) -> api.Erased:
        return api.Erased(deleted=service.answers.erase(student_id))

    return router
