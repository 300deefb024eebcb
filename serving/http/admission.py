"""Refuses requests that are too many or too large, before any work is done on them."""

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from tutortrace.schemas import limits
from tutortrace.serving.http.problems import problem
from tutortrace.serving.settings import Settings

LIMITED = ("/v1/", "/xapi/")


class AdmissionMiddleware:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self.app, self.settings = app, settings
        self.in_progress = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not any(part in scope["path"] for part in LIMITED):
            return await self.app(scope, receive, send)
        handler = self.app
        if self.in_progress >= self.settings.max_requests:
            handler = problem(503, "overloaded", "Too many requests are in progress.")
        elif int(Headers(scope=scope).get("content-length", 0)) > limits.BODY_BYTES:
            handler = problem(413, "body_too_large", f"The limit is {limits.BODY_BYTES} bytes.")
        self.in_progress += 1
        try:
            await handler(scope, receive, send)
        finally:
            self.in_progress -= 1
