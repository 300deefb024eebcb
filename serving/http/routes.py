"""The routes."""

from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse
from prometheus_client import CONTENT_TYPE_LATEST

from tutortrace.schemas import api, limits
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.records import Id
from tutortrace.schemas.roles import Role
from tutortrace.serving.bundle import REPORT
from tutortrace.serving.http.monitoring import Monitor
from tutortrace.serving.http.problems import DOCUMENTED, problem
from tutortrace.serving.service import Service
from tutortrace.serving.store import catalogue, registry

Limit = Annotated[int, Query(ge=1, le=limits.PAGE)]
StudentId = Annotated[Id, Query(openapi_examples={"student": {"value": "ada"}})]
Filter = Annotated[list[Id] | None, Query(description="Only items with one of these.")]
Version = Annotated[str, Path(openapi_examples={"first": {"value": "1"}})]


async def _admin_only(request: Request) -> None:
    if request.scope["role"] is not Role.ADMIN:
        raise HTTPException(403, "This route needs an admin key.")


def app_routes(service: Service, monitor: Monitor) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["app"], responses=DOCUMENTED)

    @router.post("/interactions")
    def record_answers(body: api.InteractionBatch) -> api.InteractionReceipt:
        return service.record(body.interactions)

    @router.get("/interactions")
    def list_answers(
        student_id: StudentId,
        limit: Limit = 1000,
        cursor: str | None = None,
        newest_first: bool = False,
    ) -> api.InteractionPage:
        return service.history(student_id, limit, cursor, newest_first)

    @router.post("/interactions/amend")
    def amend_answer(body: api.Amendment) -> api.AmendedInteraction:
        return service.amend(body)

    # These two hand over to a thread themselves: FastAPI would do so twice for each request.
    @router.post("/predict")
    async def predict(body: api.PredictRequest) -> api.Predictions:
        results = await run_in_threadpool(service.predict, [body])
        monitor.predicted(results)
        return results[0]

    @router.post("/predict/batch")
    async def predict_batch(body: api.PredictBatch) -> api.BatchResults:
        results = await run_in_threadpool(service.predict, body.requests)
        monitor.predicted(results)
        return api.BatchResults(results=results)

    @router.get("/mastery")
    def mastery(
        student_id: StudentId, at: Annotated[api.Shown | None, Query()] = None
    ) -> api.Mastery:
        return service.mastery(student_id, at)

    @router.post("/recommend")
    def recommend(body: api.RecommendRequest) -> api.Recommendations:
        return service.recommend(body)

    @router.get("/items")
    def list_items(
        limit: Limit = 1000,
        cursor: Id | None = None,
        item_id: Annotated[Id | None, Query(description="Only this one.")] = None,
    ) -> api.ItemPage:
        with service.database.read() as connection:
            items, following = catalogue.page(connection, limit, cursor, item_id)
        return api.ItemPage(items=items, next_cursor=following)

    @router.get("/items/similar")
    def similar_items(
        item_id: Annotated[Id, Query(openapi_examples={"item": {"value": "sim-item-1"}})],
        k: Annotated[int, Query(ge=1, le=limits.NEIGHBOURS)] = 10,
        skill: Filter = None,
        topic: Filter = None,
    ) -> api.Neighbours:
        return service.similar(item_id, k, skill, topic)

    @router.post("/items/similarity")
    def score_pairs(body: api.PairBatch) -> api.PairScores:
        return service.similarity(body.pairs)

    return router


def admin_routes(service: Service) -> APIRouter:
    guards = [Depends(_admin_only)]
    router = APIRouter(prefix="/v1", tags=["admin"], dependencies=guards, responses=DOCUMENTED)

    @router.post("/items")
    def update_items(body: api.ItemBatch) -> api.ItemReceipt:
        with service.database.write() as connection:
            catalogue.update(connection, body.items)
        return api.ItemReceipt(stored=len(body.items))

    @router.delete("/students")
    def erase_student(student_id: StudentId) -> api.Erased:
        return api.Erased(deleted=service.erase(student_id))

    @router.get("/models")
    def list_models() -> api.ModelList:
        with service.database.read() as connection:
            return registry.listed(connection)

    @router.get("/models/{version}/report", response_class=HTMLResponse)
    def model_report(version: Version) -> HTMLResponse:
        page = registry.load(service.database, version).contents[REPORT]
        return HTMLResponse(page, headers={"Content-Security-Policy": "sandbox"})

    @router.get("/quality")
    def live_quality(days: Annotated[int, Query(ge=1, le=limits.DAYS)] = 30) -> api.Quality:
        return service.quality(days)

    @router.post("/models/{version}/promote")
    def promote_model(version: Version) -> api.ModelList:
        registry.promote(service.database, version)
        service.worker.refresh()
        return list_models()

    @router.post("/models/rollback")
    def roll_back() -> api.ModelList:
        registry.rollback(service.database)
        service.worker.refresh()
        return list_models()

    return router


def open_routes(service: Service, monitor: Monitor) -> APIRouter:
    router = APIRouter(tags=["health"])

    @router.get("/healthz")
    async def alive() -> api.Health:
        return api.Health()

    @router.get("/readyz", response_model=api.Readiness, responses=DOCUMENTED)
    def ready() -> api.Readiness | Response:
        try:
            service.worker.refresh()
        except TutorTraceError as error:
            return problem(503, error.code, f"The promoted model is not loaded. {error}")
        serving = service.worker.serving
        return api.Readiness(model_version=serving.version, device=serving.device)

    @router.get("/metrics", response_class=Response)
    def metrics() -> Response:
        return Response(monitor.exposition(), media_type=CONTENT_TYPE_LATEST)

    return router
