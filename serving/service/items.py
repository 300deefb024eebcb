"""The item catalogue, and what the answers say of its items."""

from collections.abc import Mapping, Sequence
from functools import partial

from tutortrace.schemas import api, limits
from tutortrace.schemas.errors import ForbiddenError, NotFoundError
from tutortrace.schemas.records import Item
from tutortrace.schemas.tutoring import Flag, ItemStatisticsPage
from tutortrace.serving.service.part import ScopedPart
from tutortrace.serving.store.answers import samples
from tutortrace.serving.store.derived import evidence
from tutortrace.serving.store.items import catalogue, pages
from tutortrace.serving.store.search import fold
from tutortrace.serving.tutoring.item_statistics import (
    MIN_ANSWERS,
    SAMPLE,
    Counts,
    Difficulty,
    ItemSample,
    statistics,
)
from tutortrace.serving.tutoring.population import difficulties, item_estimates
from tutortrace.serving.writing.snapshots import renew_snapshots

RENEWING_SECONDS = 1.0  # that posting items spends on the histories that their new tags outdate


class ItemService(ScopedPart):
    def update(self, items: Sequence[Item]) -> api.ItemReceipt:
        if self.scope.key.is_bound:
            self.scope.require_editable([item.item_id for item in items])
            known = self.scope.view().catalogue
            moved = (item for item in items if "course" in item.model_fields_set)
            if any(item.course != known[item.item_id].course for item in moved):
                raise ForbiddenError("course: only an admin may move an item to another.")
        with self.database.write() as connection:
            catalogue.update(connection, items)
        caches = self.scope.view().caches
        renew_snapshots(
            caches, caches.students.due_for_snapshots(caches.catalogue), RENEWING_SECONDS
        )
        return api.ItemReceipt(stored=len(items))

    def page(
        self,
        limit: int,
        cursor: str | None,
        item_id: str | None = None,
        search: str | None = None,
        skill: str | None = None,
        course: str | None = None,
    ) -> api.ItemPage:
        known, wanted, visible = self.scope.view().catalogue, None, None
        if search or skill or course:
            words = set(fold(search or "").split())
            wanted = partial(_matches, known, words, skill, course)
        if self.scope.key.is_bound:  # an item that is newer than the view may be anyone's
            visible = known.__contains__
        with self.database.read() as connection:
            items, following = pages.page(
                connection, limit, cursor, item_id, wanted, search, visible
            )
        return api.ItemPage(items=items, next_cursor=following)

    def statistics(
        self,
        limit: int,
        cursor: str | None,
        item_id: str | None = None,
        flag: Flag | None = None,
        course: str | None = None,
    ) -> ItemStatisticsPage:
        """A page ends early, with a cursor, once it has read its share of answers."""
        reach = limits.PAGE if flag or course else limit
        view, page = self.scope.view(), ItemStatisticsPage(items=[], next_cursor=None)
        model, own = view.predictor.live, self.scope.editable(view.catalogue)
        self.scope.require_editable([item_id] if item_id else [])
        with self.database.read() as connection:
            if own is None or item_id:
                item_ids = samples.item_ids(connection, reach + 1, cursor, item_id)
            else:
                item_ids = view.catalogue.ids_after(own, cursor, reach + 1)
            if item_id and not item_ids and not cursor:
                message = "item_id: the item is neither catalogued nor answered."
                raise NotFoundError(message, code="unknown_item")
            counts, read = evidence.counts(connection, item_ids), 0
            estimates = item_estimates(model, model.rows.find(item_ids))
            easiness, (difficulty, variance) = estimates.easiness, difficulties(model, estimates)
            for place, name in enumerate(item_ids):
                if len(page.items) == limit or place == reach or read >= limits.STATISTICS_ANSWERS:
                    page.next_cursor = item_ids[place - 1]
                    break
                own_counts = Counts(*counts.get(name, ()))
                if (flag and own_counts.answers < MIN_ANSWERS) or not _matches(
                    view.catalogue, set(), None, course, name
                ):
                    continue
                rows = samples.of_item(connection, name, SAMPLE) if own_counts.answers else ()
                read += len(rows)
                estimate = Difficulty(difficulty[place], variance[place], easiness[place])
                found = statistics(name, own_counts, estimate, ItemSample.of(rows))
                if flag is None or flag in found.flags:
                    page.items.append(found)
        if flag == "suspect_key":
            page.items.sort(key=lambda item: -item.key_evidence)
        return page

    def catalogue(self) -> dict[str, Item]:
        with self.database.read() as connection:
            return catalogue.everything(connection)


def _matches(
    items: Mapping[str, Item], words: set[str], skill: str | None, course: str | None, item_id: str
) -> bool:
    item = items.get(item_id) or Item(item_id=item_id)
    if (skill and skill not in (item.skills or ())) or course not in (None, item.course):
        return False
    text = fold(f"{item_id} {item.text or ''}") if words else ""
    return all(word in text for word in words)
