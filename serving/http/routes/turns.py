"""The routes of a tutoring turn. They wait in the event loop, and so hold no thread meanwhile."""

from asyncio import wrap_future

from fastapi import APIRouter, HTTPException, Request
from fastapi.concurrency import run_in_threadpool

from tutortrace.schemas import api
from tutortrace.schemas.roles import Role
from tutortrace.schemas.turns import InteractionBatch, InteractionReceipt
from tutortrace.schemas.tutoring import Recommendations, RecommendRequest
from tutortrace.serving.http.monitoring import Monitor
from tutortrace.serving.http.routes.common import READER, SENDER, v1_router
from tutortrace.serving.service import Service


def routes(monitor: Monitor) -> APIRouter:
    router = v1_router()

    @router.post("/interactions", **SENDER)
    async def record_answers(body: InteractionBatch, request: Request) -> InteractionReceipt:
        service: Service = request.scope["service"]
        if body.recommend and service.key.role is Role.INGEST:
            raise HTTPException(403, "An ingest key may not ask for recommendations.")
        receipt = service.answers.submit(body.interactions, body.recommend, body.sent_at)
        return await wrap_future(receipt)

    @router.post("/recommend", **READER)
    async def recommend(body: RecommendRequest, request: Request) -> Recommendations:
        service: Service = request.scope["service"]
        if body.class_id:
            return await run_in_threadpool(service.tutoring.recommend, body)
        return await wrap_future(service.tutoring.submit(body))

    @router.post("/predict", **READER)
    async def predict(body: api.PredictRequest, request: Request) -> api.Predictions:
        result = await wrap_future(request.scope["service"].predictions.submit(body))
        monitor.predicted([result])
        return result

    return router
