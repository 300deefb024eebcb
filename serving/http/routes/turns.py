"""The routes of a tutoring turn. They wait in the event loop, and so hold no thread meanwhile."""

import asyncio
import logging
from collections.abc import Awaitable

from fastapi import APIRouter, HTTPException, Request

from tutortrace.schemas import api
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.roles import Role
from tutortrace.schemas.turns import InteractionBatch, InteractionReceipt
from tutortrace.schemas.tutoring import Recommendations, RecommendRequest
from tutortrace.serving.http.monitoring import Monitor
from tutortrace.serving.http.problems import OUTAGES
from tutortrace.serving.http.reading import Reader
from tutortrace.serving.http.routes.common import READER, SENDER, v1_router
from tutortrace.serving.service import Service
from tutortrace.serving.settings import Settings

log = logging.getLogger("tutortrace")


def routes(settings: Settings, monitor: Monitor) -> APIRouter:
    router, reader = v1_router(), Reader(settings.max_requests)

    def recommendation(service: Service, body: RecommendRequest) -> Awaitable[Recommendations]:
        if body.similar_to:  # it may have to wait for new items to be indexed
            return reader.alone(service.tutoring.recommend, body)
        return reader.batched(service.tutoring.recommend_all, body)

    @router.post("/interactions", **SENDER)
    async def record_answers(body: InteractionBatch, request: Request) -> InteractionReceipt:
        service: Service = request.scope["service"]
        submit, is_bound = service.answers.submit, service.key.is_bound
        if body.recommend and service.key.role is Role.INGEST:
            raise HTTPException(403, "An ingest key may not ask for recommendations.")
        if body.recommend and (is_bound or body.recommend.similar_to):
            await reader.alone(service.tutoring.check, body.recommend)  # a refusal stores nothing
        answers = body.interactions
        stored = await reader.alone(submit, answers) if is_bound else submit(answers)
        receipt = await asyncio.wrap_future(stored)
        if body.recommend:
            try:
                receipt.recommendation = await recommendation(service, body.recommend)
            except (*OUTAGES, TutorTraceError) as error:  # the sender must get the receipt
                log.warning("Answers were stored, but not followed by a recommendation: %s", error)
        return receipt

    @router.post("/recommend", **READER)
    async def recommend(body: RecommendRequest, request: Request) -> Recommendations:
        return await recommendation(request.scope["service"], body)

    @router.post("/predict", **READER)
    async def predict(body: api.PredictRequest, request: Request) -> api.Predictions:
        result = await reader.batched(request.scope["service"].predictions.predict, body)
        monitor.predicted([result])
        return result

    return router
