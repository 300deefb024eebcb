"""As much of xAPI as a sender of statements needs. Nothing can be read back."""

import logging
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import JSONResponse
from starlette.concurrency import run_in_threadpool

from tutortrace.serving.http.monitoring import Monitor
from tutortrace.serving.service import Service

VERSIONS = ["1.0.3", "1.0.2", "1.0.1", "1.0.0"]

log = logging.getLogger("tutortrace")


def routes(service: Service, monitor: Monitor) -> APIRouter:
    router = APIRouter(prefix="/xapi", include_in_schema=False)  # xAPI has its own specification

    async def receive(request: Request, statement_id: str | None = None) -> list[str]:
        body = await request.body()
        receipt = await run_in_threadpool(service.statements.receive, body, statement_id)
        for outcome, count in receipt.outcomes.items():
            monitor.statements.labels(outcome).inc(count)
        if receipt.problem:
            dropped = receipt.outcomes["invalid"] + receipt.outcomes["rejected"]
            log.warning("Dropped %d xAPI statements. The first: %s.", dropped, receipt.problem)
        return receipt.ids

    @router.get("/about")
    async def about() -> dict[str, list[str]]:
        return {"version": VERSIONS}

    @router.get("/statements")
    async def no_statements(request: Request) -> dict[str, Any]:
        if request.query_params.keys() & {"statementId", "voidedStatementId"}:
            raise HTTPException(404, "This service keeps answers, and no statements.")
        return {"statements": [], "more": ""}

    @router.post("/statements")
    async def post_statements(request: Request) -> Response:
        return JSONResponse(await receive(request))

    @router.put("/statements")
    async def put_statement(
        request: Request, statement_id: Annotated[str, Query(alias="statementId", min_length=1)]
    ) -> Response:
        await receive(request, statement_id)
        return Response(status_code=204)

    return router
