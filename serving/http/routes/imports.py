"""Routes that upload a file, list the imports, and undo one."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool

from tutortrace.schemas.imports import ImportPage, ImportReport, ImportUndone
from tutortrace.serving.files.flags import UploadFlags
from tutortrace.serving.http.routes.common import (
    TEACHER,
    ClassId,
    Limit,
    Scoped,
    destructive,
    v1_router,
)
from tutortrace.serving.http.upload_queue import UploadQueue
from tutortrace.serving.service.uploads import upload

FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


def routes() -> APIRouter:
    router, uploading = v1_router(), destructive(TEACHER)
    uploading["openapi_extra"]["requestBody"] = {"required": True, "content": FILE}

    @router.post("/imports", response_model_exclude_unset=True, **uploading)
    async def upload_file(
        service: Scoped, flags: Annotated[UploadFlags, Query()], request: Request
    ) -> ImportReport:
        queue: UploadQueue = request.app.state.uploads
        with queue.admit(service.key) as sender:
            content = await request.body()
            async with queue.turn(sender):
                return await run_in_threadpool(upload, service, flags, content)

    @router.get("/imports", **TEACHER)
    def list_imports(
        service: Scoped,
        limit: Limit = 100,
        cursor: Annotated[int | None, Query(ge=1, lt=2**31)] = None,
        class_id: ClassId = None,
    ) -> ImportPage:
        return service.imports.page(limit, cursor, class_id)

    @router.delete("/imports", **TEACHER)
    def undo_import(
        service: Scoped,
        import_id: Annotated[int, Query(ge=1, lt=2**31, openapi_examples={"first": {"value": 1}})],
    ) -> ImportUndone:
        return service.imports.undo(import_id)

    return router
