"""Routes for probes and for Prometheus. They ask for no key."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST

from tutortrace.schemas import api
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.http.monitoring import Monitor
from tutortrace.serving.http.problems import DOCUMENTED, problem
from tutortrace.serving.service import Service


def routes(service: Service, monitor: Monitor) -> APIRouter:
    router = APIRouter(tags=["health"])

    @router.get("/healthz")
    async def alive() -> api.Health:
        return api.Health()

    @router.get("/readyz", response_model=api.Readiness, responses=DOCUMENTED)
    def ready() -> api.Readiness | Response:
        try:
            return service.models.readiness()
        except TutorTraceError as error:
            return problem(503, error.code, f"The promoted model is not loaded. {error}")

    @router.get("/metrics", response_class=Response)
    def metrics() -> Response:
        return Response(monitor.exposition(), media_type=CONTENT_TYPE_LATEST)

    return router
