"""What the routes under /v1 share: their roles and their usual parameters."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any, get_args, get_origin

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.routing import APIRoute

from tutortrace.schemas import limits
from tutortrace.schemas.records import Id
from tutortrace.schemas.roles import Role
from tutortrace.serving.http.problems import DOCUMENTED, FIELD_LENGTH, problem

Limit = Annotated[int, Query(ge=1, le=limits.PAGE)]
Course = Annotated[Id | None, Query(description="Only those of this one.")]
StudentId = Annotated[Id, Query(openapi_examples={"student": {"value": "ada"}})]


async def _admin_only(request: Request) -> None:
    if request.scope["role"] is not Role.ADMIN:
        raise HTTPException(403, "This route needs an admin key.")


# Each route's decorator takes one of these.
APP: dict[str, Any] = {"tags": ["app"]}
ADMIN: dict[str, Any] = {"tags": ["admin"], "dependencies": [Depends(_admin_only)]}


def _is_list(annotation: Any) -> bool:
    return get_origin(annotation) is list or any(map(_is_list, get_args(annotation)))


class _StrictRoute(APIRoute):
    """FastAPI would take the last of a repeated parameter, and pass over an unknown one."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        is_list = {p.alias: _is_list(p.field_info.annotation) for p in self.dependant.query_params}

        async def checked(request: Request) -> Response:
            for name in request.query_params:
                if name not in is_list and request.method == "DELETE":
                    return _refusal(name, "this route has no such parameter")
                if not is_list.get(name, True) and len(request.query_params.getlist(name)) > 1:
                    return _refusal(name, "give it only once")
            return await handle(request)

        return checked


def _refusal(name: str, reason: str) -> Response:
    field = name[:FIELD_LENGTH]
    return problem(422, "invalid_request", f"{field}: {reason}.", field)


def v1_router() -> APIRouter:
    return APIRouter(prefix="/v1", responses=DOCUMENTED, route_class=_StrictRoute)
