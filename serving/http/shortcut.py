"""A short way to the routes that every tutoring turn calls.

FastAPI's matching, dependency solving and second trip to a thread cost about as much as the network
does. This takes only what is plainly well-formed, so every refusal is still FastAPI's own.
"""

import inspect
import json
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, NoReturn

from fastapi import APIRouter
from fastapi.routing import APIRoute
from starlette.routing import BaseRoute, Match, NoMatchFound
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tutortrace.serving.http.threads import RequestThreads
from tutortrace.serving.settings import Settings

WRITE = "/v1/interactions"
PATHS = (WRITE, "/v1/recommend", "/v1/predict")
READERS = 2  # at once: one runs Python while the other is in the graph or the database
JSON = b"content-type", b"application/json"
SMALL_BYTES = 2**16  # a larger body gains nothing here, and would be parsed twice if it is refused
DECLINED = "tutortrace.shortcut_declined"


class _Way(NamedTuple):
    route: APIRoute
    parse: Callable[[Any], Any]
    threads: RequestThreads

    @classmethod
    def of(cls, route: APIRoute, threads: RequestThreads) -> "_Way":
        model: Any = route.dependant.body_params[0].field_info.annotation
        return cls(route, model.model_validate, threads)

    def reply(self, content: bytes) -> bytes | None:
        """Returns None for a body that is not well-formed."""
        try:
            body = self.parse(json.loads(content))
        except (ValueError, RecursionError):
            return None
        result = self.route.endpoint(body)
        return result.__pydantic_serializer__.to_json(result, by_alias=True)


class Shortcut(BaseRoute):
    """Goes first among the application's routes. `usual_way` is the application's router."""

    def __init__(
        self, routers: Iterable[APIRouter], usual_way: ASGIApp, settings: Settings, on_gpu: bool
    ) -> None:
        self._usual_way = usual_way
        # Writes share a commit, and predictions on a GPU a call, only if each has a thread.
        readers = RequestThreads(settings.max_requests if on_gpu or settings.batching else READERS)
        writers = RequestThreads(settings.max_requests)
        self._routes = {
            route.path: _Way.of(route, writers if route.path == WRITE else readers)
            for router in routers
            for route in router.routes
            if isinstance(route, APIRoute) and route.path in PATHS and _takes_only_a_body(route)
        }

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        way = self._routes.get(scope["path"].removeprefix(scope.get("root_path", "")))
        if way and scope.get("method") == "POST" and DECLINED not in scope and _is_json(scope):
            return Match.FULL, {"route": way.route}
        return Match.NONE, {}

    def url_path_for(self, name: str, /, **parameters: object) -> NoReturn:
        raise NoMatchFound(name, parameters)

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        way, message = self._routes[scope["route"].path], await receive()
        # `AdmissionMiddleware` has put the whole body into one message, unless the client left.
        content = message["body"] if message["type"] == "http.request" else b""
        reply = await way.threads.run(way.reply, content) if len(content) < SMALL_BYTES else None
        if reply is None:
            return await self._decline(scope, content, send)
        headers = [(b"content-length", b"%d" % len(reply)), JSON]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": reply})

    async def _decline(self, scope: Scope, content: bytes, send: Send) -> None:
        async def again() -> Message:
            return {"type": "http.request", "body": content}

        scope[DECLINED] = True
        await self._usual_way(scope, again, send)


def _is_json(scope: Scope) -> bool:
    return [header for header in scope["headers"] if header[0] == JSON[0]] == [JSON]


def _takes_only_a_body(route: APIRoute) -> bool:
    """A route that gains a dependency, such as a check of the role, leaves the shortcut."""
    if inspect.iscoroutinefunction(route.endpoint):
        return False
    parameters = list(inspect.signature(route.endpoint).parameters)
    return route.methods == {"POST"} and parameters == ["body"] and not route.dependant.dependencies
