"""Every failure as an RFC 9457 problem document."""

import logging
from http import HTTPStatus
from typing import Any

import sqlalchemy as sa
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from tutortrace.schemas.api import Problem
from tutortrace.schemas.errors import (
    BusyError,
    ConflictError,
    ForbiddenError,
    NotFoundError,
    TutorTraceError,
    is_disk_full,
)

MEDIA_TYPE = "application/problem+json"
OUTAGES = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError)
HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}
STATUSES: dict[type, int] = {
    ForbiddenError: 403,
    NotFoundError: 404,
    ConflictError: 409,
    BusyError: 503,
}
CODES = {
    403: "forbidden",
    404: "not_found",
    405: "method_not_allowed",
    408: "body_too_slow",
    413: "body_too_large",
    422: "invalid_request",
    503: "overloaded",
}
FIELD_LENGTH = 1000  # an unknown field's name is the sender's, and may be as long as the body
DOCUMENTED: dict[int | str, dict[str, Any]] = {
    status: {
        "description": "A problem",
        "content": {MEDIA_TYPE: {"schema": Problem.model_json_schema()}},
    }
    for status in ("4XX", 503)
}

log = logging.getLogger("tutortrace")


def problem(status: int, code: str, detail: str, field: str | None = None) -> Response:
    title = HTTPStatus(status).phrase
    body = Problem(title=title, status=status, detail=detail, code=code, field=field)
    return Response(
        body.model_dump_json(exclude_none=True), status, HEADERS.get(status), MEDIA_TYPE
    )


def outage(error: Exception) -> Response:
    log.warning("The store is unavailable: %s", getattr(error, "orig", error))
    if is_disk_full(error):
        return problem(503, "store_unavailable", "The disk is full.")
    return problem(503, "store_unavailable", "The database is busy or cannot be reached.")


def install(app: FastAPI) -> None:
    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        # Never the refused input itself: it may be NaN or a lone surrogate, which JSON cannot hold.
        first = error.errors()[0]
        if first["type"] == "json_invalid":
            return problem(422, "invalid_request", "The body is not valid JSON.")
        if isinstance(first.get("input"), bytes):
            return problem(422, "invalid_request", "Send Content-Type: application/json.")
        path = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in first["loc"][1:])
        field = path.lstrip(".")[:FIELD_LENGTH].encode(errors="replace").decode() or "body"
        reason = first["msg"].removeprefix("Value error, ")
        return problem(422, "invalid_request", f"{field}: {reason}", field)

    @app.exception_handler(TutorTraceError)
    async def refused(request: Request, error: TutorTraceError) -> Response:
        return problem(STATUSES.get(type(error), 422), error.code, str(error))

    @app.exception_handler(HTTPException)
    async def http(request: Request, error: HTTPException) -> Response:
        if error.status_code == 400:  # FastAPI could not decode the body
            return problem(422, "invalid_request", "The body is not valid JSON in UTF-8.")
        response = problem(error.status_code, CODES.get(error.status_code, "error"), error.detail)
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(OSError)
    async def system(request: Request, error: OSError) -> Response:
        if not is_disk_full(error):
            raise error
        return outage(error)

    @app.exception_handler(Exception)
    async def unexpected(request: Request, error: Exception) -> Response:
        return problem(500, "internal_error", "The service failed. Its log has the cause.")

    for kind in OUTAGES:
        app.add_exception_handler(kind, lambda request, error: outage(error))
