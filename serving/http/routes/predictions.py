"""Routes of predictions, similarity, quality and alerts."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.concurrency import run_in_threadpool

from tutortrace.schemas import api, limits
from tutortrace.schemas.quality import Acknowledged, Acknowledgement, AlertList, Quality
from tutortrace.serving.http.monitoring import Monitor
from tutortrace.serving.http.routes.common import (
    ADMIN,
    READER,
    TEACHER,
    ClassId,
    Scoped,
    v1_router,
)


def routes(monitor: Monitor) -> APIRouter:
    router = v1_router()

    # This one hands over to a thread itself: FastAPI would do so twice for each request.
    @router.post("/predict/batch", **READER)
    async def predict_batch(service: Scoped, body: api.PredictBatch) -> api.BatchResults:
        results = await run_in_threadpool(service.predictions.predict, body.requests)
        monitor.predicted(results)
        return api.BatchResults(results=results)

    @router.post("/items/similarity", **READER)
    def score_pairs(service: Scoped, body: api.PairBatch) -> api.PairScores:
        return service.predictions.similarity(body.pairs)

    @router.get("/quality", **ADMIN)
    def live_quality(
        service: Scoped,
        days: Annotated[int, Query(ge=1, le=limits.DAYS)] = 30,
        class_id: ClassId = None,
    ) -> Quality:
        return service.predictions.quality(days, class_id)

    @router.get("/alerts", **TEACHER)
    def list_alerts(service: Scoped, class_id: ClassId = None) -> AlertList:
        return AlertList(alerts=service.alerts.listed(class_id))

    @router.post("/alerts/acknowledge", **TEACHER)
    def acknowledge_alerts(service: Scoped, body: Acknowledgement) -> Acknowledged:
        return service.alerts.acknowledge(body.alert_ids)

    return router
