"""What the routes under /v1 share: their roles and their usual parameters."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any, get_args, get_origin

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.routing import APIRoute

from tutortrace.schemas import limits
from tutortrace.schemas.records import Id
from tutortrace.schemas.roles import Role
from tutortrace.serving.http.problems import DOCUMENTED, FIELD_LENGTH, problem
from tutortrace.serving.service import Service

ROLES, DESTRUCTIVE = "x-roles", "x-destructive"  # in a route's OpenAPI entry

ClassId = Annotated[Id | None, Query(description="Only of this class.")]
DryRun = Annotated[bool, Query(description="Say what would go, and change nothing.")]
Limit = Annotated[int, Query(ge=1, le=limits.PAGE)]
Course = Annotated[Id | None, Query(description="Only those of this one.")]
StudentId = Annotated[Id, Query(openapi_examples={"student": {"value": "ada"}})]


async def _service(request: Request) -> Service:
    return request.scope["service"]


# The service as it acts for the caller's key. A route has no other way to a student or an item.
Scoped = Annotated[Service, Depends(_service)]


def _for(tag: str, *roles: Role) -> dict[str, Any]:
    return {"tags": [tag], "openapi_extra": {ROLES: [*map(str, roles), "admin"]}}


# Each route's decorator takes one of these. A route without any is for admins.
SENDER = _for("app", Role.INGEST, Role.APP)
APP = _for("app", Role.APP)
READER = _for("app", Role.APP, Role.TEACHER)
TEACHER = _for("admin", Role.TEACHER)
ADMIN = _for("admin")


def destructive(access: dict[str, Any]) -> dict[str, Any]:
    """For a route that must refuse an unknown parameter, as it may be a misspelt safeguard."""
    return access | {"openapi_extra": access["openapi_extra"] | {DESTRUCTIVE: True}}


def roles_of(route: APIRoute) -> list[str]:
    return (route.openapi_extra or {}).get(ROLES, ["admin"])


def _is_list(annotation: Any) -> bool:
    return get_origin(annotation) is list or any(map(_is_list, get_args(annotation)))


class _StrictRoute(APIRoute):
    """Checks the key's role before any body is read, and then the query.

    FastAPI would take the last of a repeated parameter, and pass over an unknown one.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle, roles = super().get_route_handler(), roles_of(self)
        is_list = {
            name: _is_list(field.annotation)
            for p in self.dependant.query_params  # a model stands for its fields
            for name, field in getattr(
                p.field_info.annotation, "model_fields", {p.alias: p.field_info}
            ).items()
        }
        is_destructive = "DELETE" in (self.methods or ()) or DESTRUCTIVE in (
            self.openapi_extra or {}
        )

        async def checked(request: Request) -> Response:
            if request.scope["service"].key.role not in roles:
                return problem(403, "forbidden", f"This route is for {' or '.join(roles)} keys.")
            for name in request.query_params:
                if name not in is_list and is_destructive:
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
