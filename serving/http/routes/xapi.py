"""As much of xAPI as a sender of statements needs. Nothing can be read back."""

import logging
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from starlette.concurrency import run_in_threadpool

from tutortrace.serving.http.monitoring import Monitor
from tutortrace.serving.http.problems import problem
from tutortrace.serving.service.xapi import MalformedBodyError

VERSIONS = ["1.0.3", "1.0.2", "1.0.1", "1.0.0"]

log = logging.getLogger("tutortrace")


def routes(monitor: Monitor) -> APIRouter:
    router = APIRouter(prefix="/xapi", include_in_schema=False)  # xAPI has its own specification

    async def receive(request: Request, statement_id: str | None = None) -> Response:
        body, service = await request.body(), request.scope["service"]
        try:
            receipt = await run_in_threadpool(service.statements.receive, body, statement_id)
        except MalformedBodyError as error:  # xAPI asks for a 400, on which Moodle splits its batch
            return problem(400, "invalid_request", str(error))
        for outcome, count in receipt.outcomes.items():
            monitor.statements.labels(outcome).inc(count)
        if receipt.problem:
            dropped = receipt.outcomes["invalid"] + receipt.outcomes["rejected"]
            log.warning("Dropped %d xAPI statements. The first: %s.", dropped, receipt.problem)
        return JSONResponse(receipt.ids) if statement_id is None else Response(status_code=204)

    @router.api_route("/about", methods=["GET", "HEAD"])
    async def about() -> dict[str, list[str]]:
        return {"version": VERSIONS}

    @router.api_route("/statements", methods=["GET", "HEAD"])
    async def no_statements(request: Request) -> dict[str, Any]:
        if request.query_params.keys() & {"statementId", "voidedStatementId"}:
            raise HTTPException(404, "This service keeps answers, and no statements.")
        return {"statements": [], "more": ""}

    @router.post("/statements")
    async def post_statements(request: Request) -> Response:
        return await receive(request)

    @router.put("/statements")
    async def put_statement(request: Request) -> Response:
        if statement_id := request.query_params.get("statementId"):
            return await receive(request, statement_id)
        return problem(400, "invalid_request", "Name the statement with ?statementId=ID.")

    return router
