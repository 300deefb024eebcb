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

Filter = Annotated[
    list[Id] | None,
    Query(max_length=limits.CANDIDATES, description="Only items with one of these."),
]
Words = Annotated[
    Search,
    Query(description="Words of the id or the text, whatever their case, accents and markup."),
]


def routes() -> APIRouter:
    router = v1_router()

    @router.get("/items", **READER)
    def list_items(
        service: Scoped,
        limit: Limit = 1000,
        cursor: Id | None = None,
        item_id: Annotated[Id | None, Query(description="Only this one.")] = None,
        search: Words = None,
        skill: Annotated[Id | None, Query(description="Only items with this one.")] = None,
        course: Course = None,
        html: Annotated[
            bool, Query(description=f"Also renders the texts, {limits.RENDERED} to a page.")
        ] = False,
    ) -> api.ItemPage:
        return service.items.page(limit, cursor, item_id, search, skill, course, html)

    @router.get("/items/statistics", **TEACHER)
    def item_statistics(
        service: Scoped,
        limit: Annotated[int, Query(ge=1, le=limits.STATISTICS_PAGE)] = 100,
        cursor: Id | None = None,
        item_id: Annotated[Id | None, Query(description="Only this one.")] = None,
        flag: Annotated[Flag | None, Query(description="Only items with this one.")] = None,
        course: Course = None,
        search: Words = None,
    ) -> ItemStatisticsPage:
        return service.items.statistics(limit, cursor, item_id, flag, course, search)

    @router.post("/items/void", **destructive(TEACHER))
    def void_item(service: Scoped, body: ItemVoid) -> VoidReceipt:
        return service.answers.void_item(body)

    @router.post("/items/regrade", **destructive(TEACHER))
    def regrade_item(service: Scoped, body: Regrade) -> VoidReceipt:
        return service.answers.regrade(body)

    @router.get("/items/similar", **READER)
    def similar_items(
        service: Scoped,
        item_id: Annotated[Id, Query(openapi_examples={"item": {"value": "sim-item-1"}})],
        k: Annotated[int, Query(ge=1, le=limits.NEIGHBOURS)] = 10,
        skill: Filter = None,
        topic: Filter = None,
        course: Course = None,
        exclude: Annotated[
            list[Id] | None, Query(max_length=limits.CANDIDATES, description="Never these.")
        ] = None,
        min_score: Annotated[float, Query(ge=0, le=1, allow_inf_nan=False)] = 0,
        diversity: Annotated[float, Query(ge=0, le=1, allow_inf_nan=False)] = 0,
        by: api.Signal | None = None,
    ) -> api.Neighbours:
        request = api.SimilarRequest(
            item_ids=[item_id],
            k=k,
            exclude=exclude or [],
            min_score=min_score,
            diversity=diversity,
            by=by,
            skill=skill,
            topic=topic,
            course=course,
        )
        return service.similarity.similar(request, "item_id")

    @router.post("/items/similar", **READER)
    def find_similar_items(service: Scoped, body: api.SimilarRequest) -> api.Neighbours:
        return service.similarity.similar(body)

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
        return service.items.update(body.items, bool(body.shared), body.expected_skills)

    return router
