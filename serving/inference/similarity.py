"""Item similarity: from shared skills, or from the vectors of a trained encoder."""

import heapq
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from tutortrace.schemas.records import Item, SkillId
from tutortrace.serving.catalogue import Catalogue, grown
from tutortrace.serving.features.content import Lexicon
from tutortrace.serving.inference.session import OnnxSession

BATCH_ITEMS = 256
ROUNDING = 1e-5  # more than a float32 cosine and its six decimals can be off by


class SimilarityIndex(Protocol):
    """The items of one catalogue revision."""

    def knows(self, item_id: str) -> bool: ...

    def score(self, a: str, b: str) -> float: ...

    def nearest(self, item_id: str, k: int, among: np.ndarray | None) -> list[tuple[str, float]]:
        """Returns up to `k` other items with a score above 0, the most similar first.

        `among` marks the rows that may be returned, and ends early if its revision is older.
        """


@dataclass(frozen=True)
class SkillIndex:
    """The cosine of two items' sets of skills."""

    catalogue: Catalogue

    def knows(self, item_id: str) -> bool:
        return bool(self._skills(item_id))

    def score(self, a: str, b: str) -> float:
        first, second = self._skills(a), self._skills(b)
        return len(first & second) / math.sqrt(len(first) * len(second))

    def nearest(self, item_id: str, k: int, among: np.ndarray | None) -> list[tuple[str, float]]:
        rows = np.unique(np.concatenate([self.catalogue.skills[s] for s in self._skills(item_id)]))
        rows = rows if among is None else np.intersect1d(rows, np.flatnonzero(among))
        others = (other for other in self.catalogue.ids(rows) if other != item_id)
        return _best(k, ((other, self.score(item_id, other)) for other in others))

    def _skills(self, item_id: str) -> set[SkillId]:
        item = self.catalogue.get(item_id)
        return set(item.skill_ids) if item and not item.retired else set()


@dataclass(frozen=True)
class ItemEmbedder:
    session: OnnxSession
    lexicon: Lexicon

    def __call__(self, items: Sequence[Item]) -> np.ndarray:
        """(items, width). An item that nothing is known about is all zeros."""
        starts = range(0, len(items), BATCH_ITEMS)
        parts = (self.lexicon.encode(items[i : i + BATCH_ITEMS]) for i in starts)
        return np.concatenate([self.session.run(part) for part in parts])


@dataclass(frozen=True)
class VectorIndex:
    """The positive part of the cosine of two unit vectors. A retired item's vector is zero."""

    encode: Callable[[Sequence[Item]], np.ndarray]
    catalogue: Catalogue = field(default_factory=Catalogue)
    vectors: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))  # by row

    def updated(self, catalogue: Catalogue) -> "VectorIndex":
        """Encodes only what has changed, and in place, so this index sees those vectors too."""
        rows, changed = catalogue.changed_since(self.catalogue.revision)
        if not changed:
            return VectorIndex(self.encode, catalogue, self.vectors)
        encoded, size = self.encode(changed), len(catalogue.active)
        encoded[[item.retired for item in changed]] = 0
        room = grown(encoded[:0] if self.vectors.base is None else self.vectors.base, size)
        room[rows] = encoded
        return VectorIndex(self.encode, catalogue, room[:size])

    def knows(self, item_id: str) -> bool:
        row = self.catalogue.rows.of(item_id)
        return bool(self.vectors[row : row + 1].any())

    def score(self, a: str, b: str) -> float:
        return self._scores(a, self.catalogue.rows.find([b]))[0]

    def nearest(self, item_id: str, k: int, among: np.ndarray | None) -> list[tuple[str, float]]:
        """Workers hold the rows in different orders, and a matrix product's last bits depend on
        the row. So it only makes a shortlist, which takes in all that may tie for the last place.
        """
        own = self.catalogue.rows.of(item_id)
        rough = self.vectors @ self.vectors[own]
        rough[own] = 0
        rows = None if among is None else np.flatnonzero(among[: len(rough)])
        rough = rough if rows is None else rough[rows]
        last = np.partition(rough, -k)[-k] if k < len(rough) else 0
        shortlist = np.flatnonzero(rough > max(last - ROUNDING, 0))
        shortlist = shortlist if rows is None else rows[shortlist]
        scored = zip(self.catalogue.ids(shortlist), self._scores(item_id, shortlist), strict=True)
        return _best(k, (pair for pair in scored if pair[1] > 0))

    def _scores(self, item_id: str, rows: np.ndarray) -> list[float]:
        own = self.vectors[self.catalogue.rows.of(item_id)]
        cosines = np.einsum("rw,w->r", self.vectors[rows], own, dtype=np.float64)
        return cosines.clip(0, 1).round(6).tolist()


def _best(k: int, scored: Iterable[tuple[str, float]]) -> list[tuple[str, float]]:
    """Ties go to the lower id."""
    return heapq.nsmallest(k, scored, key=lambda pair: (-pair[1], pair[0]))
