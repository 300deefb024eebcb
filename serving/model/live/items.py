"""The live model's columns of the table of items: their skills, features and evidence."""

import copy
import math
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from tutortrace.schemas.records import Item, SkillId
from tutortrace.schemas.tables import NEVER
from tutortrace.serving.model.catalogue import ItemRows, grown
from tutortrace.serving.model.features.items import scope_key
from tutortrace.serving.model.live.kernels import items as kernels
from tutortrace.serving.model.live.kernels.items import ItemTables
from tutortrace.serving.model.live.prior import LivePrior

CATEGORY = math.nan
SPARE_TAGS = 1000


@lru_cache(2**14)
def skill_key(skill: SkillId) -> int:
    return scope_key("skills", "\0".join(skill))


@lru_cache(2**10)
def course_key(course: str | None) -> int:
    return scope_key("course", course or "")


def item_key(item_id: str) -> int:
    return scope_key("item", item_id)


def topic_key(item: Item) -> int:
    """Items without a topic share a key if they have the same skills."""
    topic = item.topic or "\0".join(sorted(set(item.skills or ())))
    return scope_key("topic", item.in_course(topic)) if topic else 0


class LiveItems:
    """Only one thread at a time may use it."""

    def __init__(self, prior: LivePrior, rows: ItemRows) -> None:
        self.rows, self._text = rows, prior.text
        self._tags: dict[tuple[object, ...], int] = {
            ("every item",): kernels.EVERY_ITEM,
            ("with skills",): kernels.WITH_SKILLS,
        }
        self._size = self._links = 0  # how many items and links are in use
        self._most_tags = SPARE_TAGS
        self.row_of_key: dict[int, int] = {}
        blank = np.zeros(1, kernels.ITEM_ROW), np.zeros(1, kernels.LINK), np.zeros(2, kernels.TAG)
        self._tables = ItemTables(*blank, prior.until, prior.is_legacy)
        self.set_prior(rows.add(prior.item_ids), prior.evidence.items)

    def set_prior(self, rows: np.ndarray, evidence: np.ndarray) -> None:
        items = self.tables.items[rows]
        for name in ("answers", "precision", "shift"):
            items[f"prior_{name}"] = evidence[name]
        kernels.replace_items(self.tables, rows, items)

    @property
    def tables(self) -> ItemTables:
        """The kernels' arrays, with an entry for every row that exists now."""
        if self._size < (size := len(self.rows)):
            self._tables = self._tables._replace(items=grown(self._tables.items, size))
            added = self._tables.items[self._size : size]
            added["key"] = [*map(item_key, self.rows.ids[self._size : size])]
            self.row_of_key.update(zip(added["key"].tolist(), range(self._size, size), strict=True))
            added["course_key"], added["first_moment"], self._size = course_key(None), NEVER, size
        return self._tables

    def subset(self, item_ids: Sequence[str]) -> "LiveItems":
        """Returns a copy with only these items, renumbered. Do not call `describe` on it."""
        subset, rows = copy.copy(self), ItemRows()
        rows.add(item_ids)
        chosen = self.rows.find(rows.ids)
        items, tags = self.tables.items.take(chosen), self.tables.tags.copy()
        items["key"] = [*map(item_key, rows.ids)]  # also of those that had no row
        subset.rows, subset._size, subset.row_of_key = rows, len(rows), {}
        subset._tables = self.tables._replace(items=items, tags=tags)
        return subset

    def describe(self, described: Sequence[Item]) -> None:
        """Sets the items' courses, skills, topics and features."""
        rows = self.rows.add([item.item_id for item in described])
        links: list[tuple[int, float]] = []
        layout = []
        for item in described:
            skills = [(self._tag("skill", s), CATEGORY) for s in sorted(item.skill_ids)]
            features = list(self._features(item))
            scopes = course_key(item.course), topic_key(item)
            layout.append((*scopes, len(links), len(skills), len(features)))
            links += skills + features
        if self._links + len(links) > len(self.tables.links):
            self._compact_links(room=len(links))
        items = self.tables.items[rows]
        items[["course_key", "topic_key", "links", "skills", "features"]] = layout
        items["links"] += self._links
        self.tables.links[self._links : self._links + len(links)] = links
        self._links += len(links)
        kernels.replace_items(self.tables, rows, items)
        if len(self._tags) > self._most_tags:
            self._drop_unused_tags()

    def _drop_unused_tags(self) -> None:
        """Without this, a sender who keeps replacing features would fill the memory."""
        self._compact_links(room=0)
        links = self.tables.links[: self._links]
        used = np.union1d(links["tag"], [kernels.EVERY_ITEM, kernels.WITH_SKILLS])
        links["tag"] = used.searchsorted(links["tag"])
        names = list(self._tags)
        self._tags = {names[old]: new for new, old in enumerate(used.tolist())}
        self._tables = self.tables._replace(tags=self.tables.tags[used])
        self._most_tags = 2 * len(used) + SPARE_TAGS

    def _compact_links(self, room: int) -> None:
        """Drops the links that items had before they were described again."""
        items = self.tables.items
        counts = items["skills"] + items["features"]
        starts, self._links = np.cumsum(counts) - counts, int(counts.sum())
        kept = self.tables.links[
            np.repeat(items["links"] - starts, counts) + np.arange(self._links)
        ]
        items["links"] = starts
        self._tables = self.tables._replace(links=grown(kept, self._links + room + 1))

    def _features(self, item: Item) -> Iterator[tuple[int, float]]:
        for name, value in sorted((item.features or {}).items()):
            if type(value) is float:  # asinh keeps a few huge values from setting the slope
                yield self._tag("number", name), math.asinh(value)
            elif value is not None:
                yield self._tag("category", name, value), CATEGORY
        if (from_text := self._text(item)) is not None:
            yield self._tag("text"), from_text

    def _tag(self, *name: object) -> int:
        if name not in self._tags:
            self._tags[name] = number = len(self._tags)
            self._tables = self.tables._replace(tags=grown(self.tables.tags, number + 1))
            if isinstance(skill := name[-1], SkillId):
                self.tables.tags["key"][number] = skill_key(skill)
        return self._tags[name]

    def set_columns(self, rows: np.ndarray, values: np.ndarray) -> None:
        """`values` has a record for each row, whose fields are those to set."""
        items = self.tables.items.take(rows)
        items[list(values.dtype.names or ())] = values
        kernels.replace_items(self.tables, rows, items)
