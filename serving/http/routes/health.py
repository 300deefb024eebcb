"""Routes for probes and for Prometheus. They ask for no key."""

import time
from functools import lru_cache

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST

from tutortrace.schemas import api
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.http.monitoring import Monitor, store_metrics
from tutortrace.serving.http.problems import DOCUMENTED, OUTAGES, problem
from tutortrace.serving.service import Service


def routes(service: Service, monitor: Monitor) -> APIRouter:
    router = APIRouter(tags=["health"])

    @lru_cache(1)
    def health_metrics(_period: int) -> bytes:
        """Anyone may ask, so the store is read once a poll at most. An outage hides only these."""
        try:
            return store_metrics(service.models.health_metrics())
        except OUTAGES:
            return b""

    def lost_card() -> Response | None:
        # Anyone may ask, so the cause is left to the log.
        detail = "The GPU has failed, and this worker must be restarted. Its log has the cause."
        return problem(503, "gpu_unusable", detail) if service.worker.restart_reason else None

    @router.get("/healthz", response_model=api.Health, responses={503: DOCUMENTED[503]})
    @router.head("/healthz", response_model=api.Health, include_in_schema=False)
    async def alive() -> api.Health | Response:
        return lost_card() or api.Health()

    @router.get("/readyz", response_model=api.Readiness, responses=DOCUMENTED)
    @router.head("/readyz", response_model=api.Readiness, include_in_schema=False)
    def ready() -> api.Readiness | Response:
        try:
            return lost_card() or service.models.readiness()
        except TutorTraceError as error:
            return problem(503, error.code, f"The promoted model is not loaded. {error}")

    @router.get("/metrics", response_class=Response)
    @router.head("/metrics", include_in_schema=False)
    def metrics() -> Response:
        of_store = health_metrics(int(time.monotonic() / service.settings.poll_seconds))
        return Response(monitor.exposition() + of_store, media_type=CONTENT_TYPE_LATEST)

    return router
