"""The live model's table of items, with their skills, their features and their evidence."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from tutortrace.schemas.records import Item
from tutortrace.schemas.tables import NEVER
from tutortrace.serving.features.items import scope_key
from tutortrace.serving.live import kernels
from tutortrace.serving.live.evidence import ITEM_EVIDENCE
from tutortrace.serving.live.kernels import ItemTables
from tutortrace.serving.live.prior import LivePrior

UNKNOWN = 0  # the row of every item that is neither catalogued nor answered
EVIDENCE_FIELDS = list(ITEM_EVIDENCE.fields or ())
CATEGORY = math.nan
NO_KEYS = np.zeros(0, np.uint64)


def skill_key(skill: str) -> int:
    return scope_key("skills", skill)


def item_key(item_id: str) -> int:
    return scope_key("item", item_id)


def topic_key(item: Item) -> int:
    """Without a topic, items that have the same skills make one."""
    topic = item.topic or "\0".join(sorted(set(item.skills or ())))
    return scope_key("topic", topic) if topic else 0


@dataclass(frozen=True)
class Tagging:
    """A hash of each described item's skills and topic, on which students' beliefs depend."""

    version: int = 0
    keys: np.ndarray = field(default_factory=lambda: np.zeros(1, np.uint64))  # of items, sorted
    hashes: np.ndarray = field(default_factory=lambda: np.zeros(1, np.uint64))  # 0 without tags

    def updated(self, items: Sequence[Item], keys: np.ndarray) -> "Tagging":
        """`keys` holds the items' keys. The version stays unless a skill or a topic has changed."""
        keys, first = np.unique(keys, return_index=True)
        hashes = np.array([_tags_hash(items[number]) for number in first.tolist()], np.uint64)
        if (hashes == self._hashes_of(keys)).all():
            return self
        places = self.keys.searchsorted(keys)
        new = self.keys.take(places, mode="clip") != keys
        all_keys = np.insert(self.keys, places[new], keys[new])
        all_hashes = np.insert(self.hashes, places[new], 0)
        all_hashes[all_keys.searchsorted(keys)] = hashes
        return Tagging(self.version + 1, all_keys, all_hashes)

    def fingerprint(self, keys: np.ndarray, earlier: np.ndarray = NO_KEYS, theirs: int = 0) -> int:
        """Returns a number that changes with the tags of the items among these scopes.

        It saves work to give some `earlier` ones of the keys, and the fingerprint that is `theirs`.
        """
        hashes = self.hashes.view(np.int64)  # whose sum wraps around
        total = theirs + kernels.sum_for_new_keys(keys, earlier, self.keys, hashes)
        return (total + 2**63) % 2**64 - 2**63

    def _hashes_of(self, keys: np.ndarray) -> np.ndarray:
        places = self.keys.searchsorted(keys)
        held = self.keys.take(places, mode="clip") == keys
        return np.where(held, self.hashes.take(places, mode="clip"), np.uint64(0))


def _tags_hash(item: Item) -> int:
    if not (item.topic or item.skills):
        return 0
    names = [item.item_id, item.topic or "", *sorted(set(item.skills or ()))]
    return scope_key("tags", "\0".join(names))


class ItemTable:
    """An item keeps its row for good. Only one thread at a time may use the table."""

    def __init__(self, prior: LivePrior) -> None:
        self._text = prior.text
        self._rows: dict[str, int] = {}
        self._tags: dict[tuple[object, ...], int] = {("every item",): kernels.EVERY_ITEM}
        self._links, self.tagging = 0, Tagging()
        blank = np.zeros(1, kernels.ITEM_ROW), np.zeros(1, kernels.LINK), np.zeros(1, kernels.TAG)
        self.tables = ItemTables(*blank, prior.until)
        self.tables.items["key"][UNKNOWN] = item_key("")
        rows = self.add(prior.item_ids)
        items = self.tables.items[rows]
        for name in ("answers", "precision", "shift"):
            items[f"prior_{name}"] = prior.evidence.items[name]
        kernels.replace_items(self.tables, rows, items)

    def find(self, item_ids: Iterable[str]) -> np.ndarray:
        return np.array([self._rows.get(item_id, UNKNOWN) for item_id in item_ids], np.int32)

    def row(self, item_id: str) -> int:
        """Does as `add` for one item."""
        return self._rows.get(item_id) or int(self.add([item_id])[0])

    def add(self, item_ids: Sequence[str]) -> np.ndarray:
        """Returns the items' rows, and makes those that are missing."""
        if new := [item_id for item_id in dict.fromkeys(item_ids) if item_id not in self._rows]:
            rows = range(1 + len(self._rows), 1 + len(self._rows) + len(new))
            self.tables = self.tables._replace(items=_grown(self.tables.items, rows.stop))
            added = self.tables.items[rows.start : rows.stop]
            added["key"], added["first_moment"] = [*map(item_key, new)], NEVER
            self._rows.update(zip(new, rows, strict=True))
        return self.find(item_ids)

    def describe(self, described: Sequence[Item]) -> None:
        """Sets the items' skills, topics and features."""
        rows = self.add([item.item_id for item in described])
        items = self.tables.items[rows]
        links: list[tuple[int, float]] = []
        layout = []
        for item in described:
            skills = [(self._tag("skill", s), CATEGORY) for s in sorted(set(item.skills or ()))]
            features = list(self._features(item))
            layout.append((topic_key(item), self._links + len(links), len(skills), len(features)))
            links += skills + features
        items[["topic_key", "links", "skills", "features"]] = layout
        self.tables = self.tables._replace(
            links=_grown(self.tables.links, self._links + len(links))
        )
        self.tables.links[self._links : self._links + len(links)] = links
        self._links += len(links)
        self.tagging = self.tagging.updated(described, items["key"])
        kernels.replace_items(self.tables, rows, items)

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
            self.tables = self.tables._replace(tags=_grown(self.tables.tags, number + 1))
            if name[0] == "skill":
                self.tables.tags["key"][number] = skill_key(str(name[1]))
        return self._tags[name]

    def evidence(self, rows: np.ndarray) -> np.ndarray:
        """Returns the store's evidence on the items, without the prior's."""
        return self.tables.items[rows][EVIDENCE_FIELDS].astype(ITEM_EVIDENCE)

    def set_evidence(self, rows: np.ndarray, evidence: np.ndarray) -> None:
        items = self.tables.items.take(rows)
        for name in EVIDENCE_FIELDS:  # several times quicker than all the fields at once
            items[name] = evidence[name]
        kernels.replace_items(self.tables, rows, items)

    @contextmanager
    def restoring(self, rows: np.ndarray) -> Iterator[None]:
        """Puts these rows back as they were when the block ends."""
        items = self.tables.items[rows]
        try:
            yield
        finally:
            kernels.replace_items(self.tables, rows, items)


def _grown(array: np.ndarray, length: int) -> np.ndarray:
    if length <= len(array):
        return array
    return np.concatenate(
        [array, np.zeros(max(length, 3 * len(array) // 2) - len(array), array.dtype)]
    )
