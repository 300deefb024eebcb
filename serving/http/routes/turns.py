"""The routes of a tutoring turn. They wait in the event loop, and so hold no thread meanwhile."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from fastapi import APIRouter, HTTPException, Request

from tutortrace.schemas import api
from tutortrace.schemas.errors import NotFoundError
from tutortrace.schemas.roles import Role
from tutortrace.schemas.turns import InteractionBatch, InteractionReceipt
from tutortrace.schemas.tutoring import Recommendations, RecommendRequest
from tutortrace.serving.http.monitoring import Monitor
from tutortrace.serving.http.problems import OUTAGES
from tutortrace.serving.http.routes.common import APP, v1_router
from tutortrace.serving.inference import session
from tutortrace.serving.service import Service

# Python runs one thread at a time, and more than a few spend their time handing over.
READERS = 2

T = TypeVar("T")
log = logging.getLogger("tutortrace")


def routes(service: Service, monitor: Monitor) -> APIRouter:
    router, settings = v1_router(), service.settings
    # Predictions share a call to the GPU only if each has a thread.
    batching = settings.batching or session.may_use_gpu(settings.device)
    readers = ThreadPoolExecutor(
        settings.max_requests if batching else READERS, "tutortrace reader"
    )

    def read(function: Callable[[Any], T], argument: Any) -> Awaitable[T]:
        return asyncio.wrap_future(readers.submit(function, argument))

    @router.post("/interactions", **APP)
    async def record_answers(body: InteractionBatch, request: Request) -> InteractionReceipt:
        if body.recommend and request.scope["role"] is Role.INGEST:
            raise HTTPException(403, "An ingest key may not ask for recommendations.")
        if body.recommend and body.recommend.similar_to:  # so that a refusal stores nothing
            await read(service.tutoring.require_similar_to, body.recommend)
        receipt = await asyncio.wrap_future(service.answers.submit(body.interactions))
        if body.recommend:
            try:
                receipt.recommendation = await read(service.tutoring.recommend, body.recommend)
            except (*OUTAGES, NotFoundError) as error:  # the sender must learn that they are stored
                log.warning("Answers were stored, but not followed by a recommendation: %s", error)
        return receipt

    @router.post("/recommend", **APP)
    async def recommend(body: RecommendRequest, request: Request) -> Recommendations:
        return await read(service.tutoring.recommend, body)

    @router.post("/predict", **APP)
    async def predict(body: api.PredictRequest, request: Request) -> api.Predictions:
        results = await read(service.predictions.predict, [body])
        monitor.predicted(results)
        return results[0]

    return router
