"""Routes of students and classes."""

from typing import Annotated

from fastapi import APIRouter, Query

from tutortrace.schemas import classes as api
from tutortrace.schemas.api import Erased
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.records import Id
from tutortrace.schemas.tutoring import Search, StudentPage
from tutortrace.serving.http.routes.common import (
    ADMIN,
    READER,
    TEACHER,
    ClassId,
    DryRun,
    Limit,
    Scoped,
    destructive,
    v1_router,
)


def routes() -> APIRouter:
    router = v1_router()

    @router.get("/me", **READER)
    def caller(service: Scoped) -> api.Caller:
        return api.Caller(role=service.key.role, bound=service.key.is_bound)

    @router.get("/students", **TEACHER)
    def list_students(
        service: Scoped,
        limit: Limit = 1000,
        cursor: Id | None = None,
        search: Annotated[Search, Query(description="A part of the id or the name.")] = None,
        class_id: ClassId = None,
    ) -> StudentPage:
        return service.students.page(limit, cursor, search, class_id)

    @router.delete("/students", **ADMIN)
    def erase_student(
        service: Scoped,
        student_id: Annotated[Id | None, Query(openapi_examples={"one": {"value": "ada"}})] = None,
        prefix: Annotated[Id | None, Query(description="Or all whose ids begin so.")] = None,
        dry_run: DryRun = False,
        expected: Annotated[
            int | None, Query(ge=0, description="For a prefix: the students that a dry run found.")
        ] = None,
        exact: Annotated[
            bool, Query(description="Only the account with this very id, and no `CLASS/id`.")
        ] = False,
    ) -> Erased:
        if prefix and not student_id:
            return service.students.erase_by_prefix(prefix, dry_run, expected)
        if student_id and not prefix and expected is None:
            return service.students.erase(student_id, dry_run, exact)
        raise TutorTraceError("Give either student_id or prefix.", code="invalid_request")

    @router.post("/students/merge", **destructive(ADMIN))
    def merge_students(service: Scoped, body: api.Merge) -> api.Merged:
        return service.students.merge(body)

    @router.get("/classes", **TEACHER)
    def list_classes(
        service: Scoped, limit: Limit = 1000, cursor: Id | None = None
    ) -> api.ClassPage:
        return service.classes.page(limit, cursor)

    @router.post("/classes", **destructive(ADMIN))
    def update_classes(service: Scoped, body: api.ClassBatch) -> api.ClassReceipt:
        return service.classes.update(body.classes)

    @router.delete("/classes", **ADMIN)
    def delete_class(
        service: Scoped,
        class_id: Annotated[Id, Query(openapi_examples={"class": {"value": "7b"}})],
        erase: Annotated[
            bool, Query(description="Also erase its students, whatever other classes they are in.")
        ] = False,
        dry_run: DryRun = False,
    ) -> api.ClassDeleted:
        return service.classes.delete(class_id, erase, dry_run)

    return router
