"""The item catalogue, and what the answers say of its items."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from tutortrace.schemas import api, limits
from tutortrace.schemas.errors import ConflictError, ForbiddenError, NotFoundError, TutorTraceError
from tutortrace.schemas.records import Item, require_comparable_embeddings
from tutortrace.schemas.stored import SHARED
from tutortrace.schemas.tutoring import Flag, ItemStatisticsPage
from tutortrace.serving.service.part import ScopedPart
from tutortrace.serving.service.scope import NOT_EDITABLE
from tutortrace.serving.store.answers import samples
from tutortrace.serving.store.derived import evidence
from tutortrace.serving.store.items import catalogue, features, pages
from tutortrace.serving.store.search import fold
from tutortrace.serving.tutoring import markup
from tutortrace.serving.tutoring.item_statistics import (
    MIN_ANSWERS,
    SAMPLE,
    Counts,
    Difficulty,
    ItemSample,
    statistics,
)
from tutortrace.serving.tutoring.population import difficulties, item_estimates

BLANK = Item(item_id="-")


class ItemService(ScopedPart):
    def update(
        self,
        items: Sequence[Item],
        shared: bool = False,
        expected_skills: Mapping[str, Sequence[str]] | None = None,
    ) -> api.ItemReceipt:
        """With `shared`, those that belong to a class become the installation's."""
        item_ids, expected_skills = [item.item_id for item in items], expected_skills or {}
        if strays := expected_skills.keys() - item_ids:
            raise TutorTraceError(f"expected_skills: {min(strays)!r} is none of the items.")
        writers, by_writer = self.scope.writers(item_ids), defaultdict(list)
        for item in items:
            by_writer[writers[item.item_id]].append(item)
        if self.scope.key.is_bound:
            if shared:
                raise ForbiddenError("shared: only an admin may share an item.")
            known = self.scope.view().catalogue
            moved = (item for item in items if "course" in item.model_fields_set)
            if any(item.course != known.get(item.item_id, BLANK).course for item in moved):
                raise ForbiddenError("course: only an admin may move an item to another.")
        for writer, updates in by_writer.items():
            features.check(updates, writer)
            require_comparable_embeddings(self._peers(updates, writer), updates)
        with self.database.write() as connection:
            before = catalogue.lock_skills(connection, expected_skills) if expected_skills else {}
            for writer, updates in by_writer.items():
                if not self.scope.update_items(connection, updates, writer):
                    raise ForbiddenError(NOT_EDITABLE)
            # This follows the check of ownership, since its message names an item's skills.
            _require_skills(expected_skills, before, items)
            if shared:
                catalogue.share(connection, item_ids)
        known = self.scope.view().catalogue
        private = 0 if self.scope.key.is_bound else sum(map(bool, map(known.owner_of, writers)))
        return api.ItemReceipt(stored=len(items), private=private or None)

    def _peers(self, updates: Sequence[Item], writer: int) -> Iterator[Item]:
        """Yields the updated items as stored, and the shared and the writer's embedded ones."""
        known, item_ids = self.scope.view().catalogue, {item.item_id for item in updates}
        if not any(item.embedding or known.get(item.item_id, BLANK).embedding for item in updates):
            return  # there is nothing to compare, so the catalogue need not be read
        for item_id, item in known.items():
            if item_id in item_ids or (
                item.embedding and known.owner_of(item_id) in (SHARED, writer)
            ):
                yield item

    def share(self, item_ids: Sequence[str], class_id: str | None) -> int:
        """Shares these items and all of a class's. Returns how many were not shared before."""
        with self.database.write() as connection:
            if class_id:
                owner = self.scope.class_number(connection, class_id)
                item_ids = [*item_ids, *catalogue.everything(connection, owner)]
            return catalogue.share(connection, item_ids)

    def page(
        self,
        limit: int,
        cursor: str | None,
        item_id: str | None = None,
        search: str | None = None,
        skill: str | None = None,
        course: str | None = None,
        html: bool = False,
    ) -> api.ItemPage:
        limit = min(limit, limits.RENDERED) if html else limit
        known, wanted, visible = self.scope.view().catalogue, None, None
        if search or skill or course:
            wanted = partial(_matches, known, markup.search_words(search or ""), skill, course)
        if self.scope.key.is_bound:  # an item that is newer than the view may be anyone's
            visible = known.__contains__
        with self.database.read() as connection:
            items, following = pages.page(
                connection, limit, cursor, item_id, wanted, search, visible
            )
        texts = {i.item_id: markup.to_html(i.text) for i in items if i.text} if html else None
        return api.ItemPage(items=items, next_cursor=following, html=texts)

    def statistics(
        self,
        limit: int,
        cursor: str | None,
        item_id: str | None = None,
        flag: Flag | None = None,
        course: str | None = None,
        search: str | None = None,
    ) -> ItemStatisticsPage:
        """A page ends early, with a cursor, once it has read its share of answers."""
        reach = limits.PAGE if flag or course or search else limit
        words = markup.search_words(search or "")
        view, page = self.scope.view(), ItemStatisticsPage(items=[], next_cursor=None)
        model, editable = view.predictor.live, self.scope.editable(view.catalogue)
        key_classes = self.scope.key.classes
        self.scope.writers([item_id] if item_id else [])
        with self.database.read() as connection:
            if editable is None or item_id:
                item_ids = samples.item_ids(connection, reach + 1, cursor, item_id)
            else:
                item_ids = view.catalogue.ids_after(editable, cursor, reach + 1)
            if item_id and not item_ids and not cursor:
                message = "item_id: the item is neither catalogued nor answered."
                raise NotFoundError(message, code="unknown_item")
            if key_classes is None:
                counts = evidence.counts(connection, item_ids)
            else:
                counts = samples.counts(connection, item_ids, key_classes)
            read = 0
            estimates = item_estimates(model, model.rows.find(item_ids))
            easiness, (difficulty, variance) = estimates.easiness, difficulties(model, estimates)
            for place, name in enumerate(item_ids):
                if len(page.items) == limit or place == reach or read >= limits.STATISTICS_ANSWERS:
                    page.next_cursor = item_ids[place - 1]
                    break
                item_counts = Counts(*counts.get(name, ()))
                if (flag and item_counts.answers < MIN_ANSWERS) or not _matches(
                    view.catalogue, words, None, course, name
                ):
                    continue
                is_answered = item_counts.answers > 0
                rows = samples.of_item(connection, name, SAMPLE, key_classes) if is_answered else ()
                read += len(rows)
                estimate = Difficulty(difficulty[place], variance[place], easiness[place])
                entry = statistics(name, item_counts, estimate, ItemSample.of(rows))
                if name in view.catalogue.ruled:
                    entry.earlier_keys = samples.earlier_keys(connection, name, SAMPLE, key_classes)
                if flag is None or flag in entry.flags:
                    page.items.append(entry)
        if flag == "suspect_key":
            page.items.sort(key=lambda item: -item.key_evidence)
        return page

    def catalogue(self, owner: int | None = None) -> dict[str, Item]:
        with self.database.read() as connection:
            return catalogue.everything(connection, owner)


def _require_skills(
    expected: Mapping[str, Sequence[str]], stored: Mapping[str, list[str]], updates: Sequence[Item]
) -> None:
    """Skills that are already as the update would have them are no conflict, so a resend passes."""
    wanted = {item.item_id: item.skills for item in updates if "skills" in item.model_fields_set}
    changed = [
        item_id
        for item_id, skills in expected.items()
        if set(stored[item_id]) not in (set(skills), set(wanted.get(item_id, skills) or ()))
    ]
    if changed:
        now = "; ".join(stored[changed[0]]) or "none"
        others = f", and those of {len(changed) - 1:,} more" if len(changed) > 1 else ""
        message = f"Someone has since changed the skills of {changed[0]!r} to {now!r}{others}."
        raise ConflictError(message, code="skills_changed")


def _matches(
    items: Mapping[str, Item], words: set[str], skill: str | None, course: str | None, item_id: str
) -> bool:
    item = items.get(item_id) or Item(item_id=item_id)
    if (skill and skill not in (item.skills or ())) or course not in (None, item.course):
        return False
    text = fold(item_id) + markup.searchable(f" {item_id} {item.text or ''}") if words else ""
    return all(word in text for word in words)
