"""Routes of the item catalogue."""

from typing import Annotated

from fastapi import APIRouter, Query

from tutortrace.schemas import api, limits
from tutortrace.schemas.records import Id
from tutortrace.schemas.tutoring import Flag, ItemStatisticsPage, ItemVoid, Search, VoidReceipt
from tutortrace.serving.http.routes.common import ADMIN, APP, Course, Limit, v1_router
from tutortrace.serving.service import Service


def routes(service: Service) -> APIRouter:
    router = v1_router()

    @router.get("/items", **APP)
    def list_items(
        limit: Limit = 1000,
        cursor: Id | None = None,
        item_id: Annotated[Id | None, Query(description="Only this one.")] = None,
        search: Annotated[
            Search,
            Query(description="Words of the id or the text, whatever their case and accents."),
        ] = None,
        skill: Annotated[Id | None, Query(description="Only items with this one.")] = None,
        course: Course = None,
    ) -> api.ItemPage:
        return service.items.page(limit, cursor, item_id, search, skill, course)

    @router.get("/items/statistics", **ADMIN)
    def item_statistics(
        limit: Annotated[int, Query(ge=1, le=limits.STATISTICS_PAGE)] = 100,
        cursor: Id | None = None,
        item_id: Annotated[Id | None, Query(description="Only this one.")] = None,
        flag: Annotated[Flag | None, Query(description="Only items with this one.")] = None,
        course: Course = None,
    ) -> ItemStatisticsPage:
        return service.items.statistics(limit, cursor, item_id, flag, course)

    @router.post("/items/void", **ADMIN)
    def void_item(body: ItemVoid) -> VoidReceipt:
        return service.answers.void_item(body)

    @router.post("/items", **ADMIN)
    def update_items(body: api.ItemBatch) -> api.ItemReceipt:
        return service.items.update(body.items)

    return router
