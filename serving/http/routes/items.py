"""Routes of the item catalogue."""

from typing import Annotated

from fastapi import APIRouter, Query

from tutortrace.schemas import api
from tutortrace.schemas.records import Id
from tutortrace.serving.http.routes.common import ADMIN, APP, Limit, v1_router
from tutortrace.serving.service import Service


def routes(service: Service) -> APIRouter:
    router = v1_router()

    @router.get("/items", **APP)
    def list_items(
        limit: Limit = 1000,
        cursor: Id | None = None,
        item_id: Annotated[Id | None, Query(description="Only this one.")] = None,
    ) -> api.ItemPage:
        return service.items.page(limit, cursor, item_id)

    @router.post("/items", **ADMIN)
    def update_items(body: api.ItemBatch) -> api.ItemReceipt:
        return service.items.update(body.items)

    return router
