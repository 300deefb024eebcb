"""A direct way to the routes that every tutoring turn calls.

It skips FastAPI's matching and dependency solving. It takes only what is plainly well-formed, so
every refusal is still FastAPI's own.
"""

import json
from typing import Any

from fastapi import Request
from fastapi.routing import APIRoute
from starlette.routing import Match, Route
from starlette.types import Receive, Scope, Send

from tutortrace.serving.http.routes.common import roles_of

PATHS = ("/v1/interactions", "/v1/recommend", "/v1/predict")
JSON = b"content-type", b"application/json"
SMALL_BYTES = 2**16  # a larger body gains nothing here, and would be parsed twice if it is refused


class DirectRoute(Route):
    """Goes before the route that it stands for, whose endpoint takes a body and the request."""

    def __init__(self, route: APIRoute) -> None:
        assert not route.dependant.dependencies, "they would not be run"
        super().__init__(route.path, route.endpoint, methods=["POST"], include_in_schema=False)
        self._route, self._roles = route, roles_of(route)
        self._body_model: Any = route.dependant.body_params[0].field_info.annotation

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        if (
            scope.get("method") == "POST"
            and scope["path"] == scope.get("root_path", "") + self.path
        ):
            return Match.FULL, {"route": self._route}
        return Match.NONE, {}

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["service"].key.role not in self._roles:
            return await self._route.app(scope, receive, send)
        message = await receive()  # `AdmissionMiddleware` has put the whole body into one
        if (body := self._parse(scope, message.get("body", b""))) is None:

            async def again() -> Any:
                return message

            return await self._route.app(scope, again, send)
        result = await self.endpoint(body, Request(scope))
        reply = result.__pydantic_serializer__.to_json(result)
        headers = [(b"content-length", b"%d" % len(reply)), JSON]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": reply})

    def _parse(self, scope: Scope, content: bytes) -> Any:
        """Returns None for a body that FastAPI must look at."""
        content_types = [header for header in scope["headers"] if header[0] == JSON[0]]
        if len(content) >= SMALL_BYTES or content_types != [JSON]:
            return None
        try:
            return self._body_model.model_validate(json.loads(content))
        except (ValueError, RecursionError):
            return None
