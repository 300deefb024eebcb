"""Routes of the model registry."""

from typing import Annotated

from fastapi import APIRouter, Path, Query
from fastapi.responses import HTMLResponse

from tutortrace.schemas import api
from tutortrace.schemas.comparison import Comparison
from tutortrace.schemas.records import Id
from tutortrace.serving.http.routes.common import (
    ADMIN,
    Scoped,
    v1_router,
)

Version = Annotated[str, Path(openapi_examples={"first": {"value": "1"}})]
Serving = Annotated[Id | None, Query(description="A 409 unless this version serves now.")]
Against = Annotated[Id | None, Query(description="A version or `baseline`. Else what serves.")]
To = Annotated[Id | None, Query(description="A 409 unless this version would serve next.")]


def routes() -> APIRouter:
    router = v1_router()

    @router.get("/models", **ADMIN)
    def list_models(
        service: Scoped,
    ) -> api.ModelList:
        return service.models.listed()

    @router.get("/models/{version}/report", response_class=HTMLResponse, **ADMIN)
    def model_report(service: Scoped, version: Version) -> HTMLResponse:
        page = service.models.report(version)
        return HTMLResponse(page, headers={"Content-Security-Policy": "sandbox"})

    @router.get("/models/{version}/comparison", **ADMIN)
    def compare_models(service: Scoped, version: Version, against: Against = None) -> Comparison:
        """Replays the whole store, and scores the latest answers that neither has learned."""
        return service.models.compare(version, against)

    @router.post("/models/{version}/promote", **ADMIN)
    def promote_model(service: Scoped, version: Version, serving: Serving = None) -> api.ModelList:
        service.models.promote(version, serving=serving)
        service.worker.refresh()
        return service.models.listed()

    @router.post("/models/rollback", **ADMIN)
    def roll_back(service: Scoped, serving: Serving = None, to: To = None) -> api.ModelList:
        service.models.rollback(serving, to)
        service.worker.refresh()
        return service.models.listed()

    return router
