"""What the routes under /v1 share: their roles and their usual parameters."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Request

from tutortrace.schemas import limits
from tutortrace.schemas.records import Id
from tutortrace.schemas.roles import Role
from tutortrace.serving.http.problems import DOCUMENTED

Limit = Annotated[int, Query(ge=1, le=limits.PAGE)]
Course = Annotated[Id | None, Query(description="Only those of this one.")]
StudentId = Annotated[Id, Query(openapi_examples={"student": {"value": "ada"}})]


async def _admin_only(request: Request) -> None:
    if request.scope["role"] is not Role.ADMIN:
        raise HTTPException(403, "This route needs an admin key.")


# Each route's decorator takes one of these.
APP: dict[str, Any] = {"tags": ["app"]}
ADMIN: dict[str, Any] = {"tags": ["admin"], "dependencies": [Depends(_admin_only)]}


def v1_router() -> APIRouter:
    return APIRouter(prefix="/v1", responses=DOCUMENTED)
