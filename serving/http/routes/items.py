"""Routes of the item catalogue."""

from typing import Annotated

from fastapi import APIRouter, Query

from tutortrace.schemas import api, bank, limits
from tutortrace.schemas.records import Id
from tutortrace.schemas.tutoring import (
    Flag,
    ItemStatisticsPage,
    ItemVoid,
    Regrade,
    Search,
    VoidReceipt,
)
from tutortrace.serving.http.routes.common import (
    READER,
    TEACHER,
    Course,
    Limit,
    Scoped,
    destructive,
    v1_router,
)


def routes() -> APIRouter:
    router = v1_router()

    @router.get("/items", **READER)
    def list_items(
        service: Scoped,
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

    @router.get("/items/statistics", **TEACHER)
    def item_statistics(
        service: Scoped,
        limit: Annotated[int, Query(ge=1, le=limits.STATISTICS_PAGE)] = 100,
        cursor: Id | None = None,
        item_id: Annotated[Id | None, Query(description="Only this one.")] = None,
        flag: Annotated[Flag | None, Query(description="Only items with this one.")] = None,
        course: Course = None,
    ) -> ItemStatisticsPage:
        return service.items.statistics(limit, cursor, item_id, flag, course)

    @router.post("/items/void", **destructive(TEACHER))
    def void_item(service: Scoped, body: ItemVoid) -> VoidReceipt:
        return service.answers.void_item(body)

    @router.post("/items/regrade", **destructive(TEACHER))
    def regrade_item(service: Scoped, body: Regrade) -> VoidReceipt:
        return service.answers.regrade(body)

    @router.post("/items/match", **READER)
    def match_text(service: Scoped, body: bank.MatchRequest) -> bank.Matches:
        return service.bank.match(body)

    @router.get("/items/suggestions", **TEACHER)
    def suggest_skills(
        service: Scoped,
        limit: Limit = 100,
        cursor: Id | None = None,
        course: Course = None,
    ) -> bank.SuggestionPage:
        return service.bank.suggestions(min(limit, limits.SUGGESTIONS_PAGE), cursor, course)

    @router.get("/items/groups", **TEACHER)
    def group_untagged_items(
        service: Scoped, cursor: Id | None = None, course: Course = None
    ) -> bank.GroupPage:
        return service.bank.groups(cursor, course)

    @router.get("/items/duplicates", **TEACHER)
    def find_duplicates(
        service: Scoped, limit: Limit = 100, cursor: Id | None = None, course: Course = None
    ) -> bank.GroupPage:
        return service.bank.duplicates(limit, cursor, course)

    @router.post("/items", **TEACHER)
    def update_items(service: Scoped, body: api.ItemBatch) -> api.ItemReceipt:
        return service.items.update(body.items, bool(body.shared))

    return router
