"""A short way to the routes that every tutoring turn calls.

FastAPI's matching, dependency solving and second trip to a thread cost about as much as the network
does. This takes only what is plainly well-formed, so every refusal is still FastAPI's own.
"""

import inspect
import json
from collections.abc import Iterable
from contextlib import suppress
from typing import NoReturn

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from starlette.requests import ClientDisconnect
from starlette.routing import BaseRoute, Match, NoMatchFound
from starlette.types import ASGIApp, Message, Receive, Scope, Send

PATHS = ("/v1/interactions", "/v1/recommend", "/v1/predict")
JSON = b"content-type", b"application/json"
SMALL_BYTES = 2**16  # a larger body gains nothing here, and would be parsed twice if it is refused
DECLINED = "tutortrace.shortcut_declined"


class Shortcut(BaseRoute):
    """Goes first among the application's routes. `usual_way` is the application's router."""

    def __init__(self, routers: Iterable[APIRouter], usual_way: ASGIApp) -> None:
        self._usual_way = usual_way
        self._routes = {
            route.path: route
            for router in routers
            for route in router.routes
            if isinstance(route, APIRoute) and route.path in PATHS and _takes_only_a_body(route)
        }

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        route = self._routes.get(scope["path"].removeprefix(scope.get("root_path", "")))
        if route and scope.get("method") == "POST" and DECLINED not in scope and _is_json(scope):
            return Match.FULL, {"route": route}
        return Match.NONE, {}

    def url_path_for(self, name: str, /, **parameters: object) -> NoReturn:
        raise NoMatchFound(name, parameters)

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        route, content = scope["route"], b""
        with suppress(ClientDisconnect):
            content = await Request(scope, receive).body()
        model = route.dependant.body_params[0].field_info.annotation
        try:
            body = model.model_validate(json.loads(content)) if len(content) < SMALL_BYTES else None
        except (ValueError, RecursionError):
            body = None
        if body is None:
            return await self._decline(scope, content, send)
        if inspect.iscoroutinefunction(route.endpoint):
            result = await route.endpoint(body)
        else:
            result = await run_in_threadpool(route.endpoint, body)
        reply = route.response_model.__pydantic_serializer__.to_json(result, by_alias=True)
        await Response(reply, media_type="application/json")(scope, receive, send)

    async def _decline(self, scope: Scope, content: bytes, send: Send) -> None:
        async def again() -> Message:
            return {"type": "http.request", "body": content}

        scope[DECLINED] = True
        await self._usual_way(scope, again, send)


def _is_json(scope: Scope) -> bool:
    return [header for header in scope["headers"] if header[0] == JSON[0]] == [JSON]


def _takes_only_a_body(route: APIRoute) -> bool:
    """A route that gains a dependency, such as a check of the role, leaves the shortcut."""
    parameters = list(inspect.signature(route.endpoint).parameters)
    return route.methods == {"POST"} and parameters == ["body"] and not route.dependant.dependencies
