"""The routes of a tutoring turn. They wait in the event loop, and so hold no thread meanwhile."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from fastapi import APIRouter, HTTPException, Request

from tutortrace.schemas import api
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.roles import Role
from tutortrace.schemas.turns import InteractionBatch, InteractionReceipt
from tutortrace.schemas.tutoring import Recommendations, RecommendRequest
from tutortrace.serving.http.monitoring import Monitor
from tutortrace.serving.http.problems import OUTAGES
from tutortrace.serving.http.routes.common import READER, SENDER, v1_router
from tutortrace.serving.inference import session
from tutortrace.serving.service import Service
from tutortrace.serving.settings import Settings

# Python runs one thread at a time, and more than a few spend their time handing over.
READERS = 2

T = TypeVar("T")
log = logging.getLogger("tutortrace")


def routes(settings: Settings, monitor: Monitor) -> APIRouter:
    router = v1_router()
    # Predictions share a call to the GPU only if each has a thread.
    batching = settings.batching or session.may_use_gpu(settings.device)
    readers = ThreadPoolExecutor(
        settings.max_requests if batching else READERS, "tutortrace reader"
    )

    def read(function: Callable[[Any], T], argument: Any) -> Awaitable[T]:
        return asyncio.wrap_future(readers.submit(function, argument))

    @router.post("/interactions", **SENDER)
    async def record_answers(body: InteractionBatch, request: Request) -> InteractionReceipt:
        service: Service = request.scope["service"]
        submit, is_bound = service.answers.submit, service.key.is_bound
        if body.recommend and service.key.role is Role.INGEST:
            raise HTTPException(403, "An ingest key may not ask for recommendations.")
        if body.recommend and (is_bound or body.recommend.similar_to):
            await read(service.tutoring.check, body.recommend)  # so that a refusal stores nothing
        stored = await read(submit, body.interactions) if is_bound else submit(body.interactions)
        receipt = await asyncio.wrap_future(stored)
        if body.recommend:
            try:
                receipt.recommendation = await read(service.tutoring.recommend, body.recommend)
            except (*OUTAGES, TutorTraceError) as error:  # the sender must get the receipt
                log.warning("Answers were stored, but not followed by a recommendation: %s", error)
        return receipt

    @router.post("/recommend", **READER)
    async def recommend(body: RecommendRequest, request: Request) -> Recommendations:
        return await read(request.scope["service"].tutoring.recommend, body)

    @router.post("/predict", **READER)
    async def predict(body: api.PredictRequest, request: Request) -> api.Predictions:
        results = await read(request.scope["service"].predictions.predict, [body])
        monitor.predicted(results)
        return results[0]

    return router
