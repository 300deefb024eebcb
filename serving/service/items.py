"""The item catalogue."""

from collections.abc import Sequence

from tutortrace.schemas import api
from tutortrace.schemas.records import Item
from tutortrace.serving.service.part import ServicePart
from tutortrace.serving.store import catalogue


class ItemService(ServicePart):
    def update(self, items: Sequence[Item]) -> api.ItemReceipt:
        with self.database.write() as connection:
            catalogue.update(connection, items)
        return api.ItemReceipt(stored=len(items))

    def page(self, limit: int, cursor: str | None, item_id: str | None = None) -> api.ItemPage:
        with self.database.read() as connection:
            items, following = catalogue.page(connection, limit, cursor, item_id)
        return api.ItemPage(items=items, next_cursor=following)

    def catalogue(self) -> dict[str, Item]:
        with self.database.read() as connection:
            return catalogue.CatalogueSnapshot().refreshed(connection).items
