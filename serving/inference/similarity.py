"""Item similarity: from shared skills, or from the vectors of a trained encoder."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Protocol

import numpy as np

from tutortrace.schemas.records import Item
from tutortrace.serving.features.content import Lexicon
from tutortrace.serving.inference.session import OnnxSession
from tutortrace.serving.store.catalogue import CatalogueSnapshot

ENCODED_AT_ONCE = 256
ROUNDING = 1e-5  # more than a float32 cosine and its six decimals can be off by


class SimilarityIndex(Protocol):
    """The items of one catalogue revision."""

    compares_content: ClassVar[bool]
    """Whether a high score can rest on more than shared tags."""

    @property
    def revision(self) -> int: ...

    def refreshed(self, catalogue: CatalogueSnapshot) -> "SimilarityIndex": ...

    def knows(self, item_id: str) -> bool: ...

    def score(self, a: str, b: str) -> float: ...

    def nearest(self, item_id: str, k: int, among: np.ndarray | None) -> list[tuple[str, float]]:
        """Returns up to `k` other items with a score above 0, the most similar first.

        `among` marks the rows that may be returned, and ends early if its revision is older.
        """


@dataclass(frozen=True)
class SkillIndex:
    """The cosine of two items' sets of skills."""

    compares_content: ClassVar[bool] = False
    revision: int = 0
    skills: dict[str, frozenset[str]] = field(default_factory=dict)  # of each active item
    holders: dict[str, list[tuple[int, str]]] = field(default_factory=dict)  # row and id, by skill

    def refreshed(self, catalogue: CatalogueSnapshot) -> "SkillIndex":
        items = catalogue.items.values()
        skills = {i.item_id: frozenset(i.skills) for i in items if i.skills and not i.retired}
        holders = defaultdict(list)
        for row, item_id in enumerate(catalogue.items):
            for skill in skills.get(item_id, ()):
                holders[skill].append((row, item_id))
        return SkillIndex(catalogue.revision, skills, holders)

    def knows(self, item_id: str) -> bool:
        return item_id in self.skills

    def score(self, a: str, b: str) -> float:
        first, second = self.skills[a], self.skills[b]
        return len(first & second) / math.sqrt(len(first) * len(second))

    def nearest(self, item_id: str, k: int, among: np.ndarray | None) -> list[tuple[str, float]]:
        others = {
            other
            for skill in self.skills[item_id]
            for row, other in self.holders[skill]
            if other != item_id and (among is None or among[row : row + 1].any())
        }
        return _best(k, ((other, self.score(item_id, other)) for other in others))


@dataclass(frozen=True)
class ItemEmbedder:
    session: OnnxSession
    lexicon: Lexicon

    def __call__(self, items: Sequence[Item]) -> np.ndarray:
        """(items, width). An item that nothing is known about is all zeros."""
        starts = range(0, len(items), ENCODED_AT_ONCE)
        parts = (self.lexicon.encode(items[i : i + ENCODED_AT_ONCE]) for i in starts)
        return np.concatenate([self.session.run(part) for part in parts])


@dataclass(frozen=True)
class VectorIndex:
    """The positive part of the cosine of two unit vectors. A retired item's vector is zero."""

    compares_content: ClassVar[bool] = True
    encode: Callable[[Sequence[Item]], np.ndarray]
    revision: int = 0
    item_ids: list[str] = field(default_factory=list)
    rows: dict[str, int] = field(default_factory=dict)
    vectors: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))

    def refreshed(self, catalogue: CatalogueSnapshot) -> "VectorIndex":
        """Encodes only what has changed."""
        changed = catalogue.changed_since(self.revision)
        if not changed:
            return self
        item_ids = list(catalogue.items)
        rows = {item_id: row for row, item_id in enumerate(item_ids)}
        encoded = self.encode(changed)
        encoded[[item.retired for item in changed]] = 0
        vectors = np.zeros((len(item_ids), encoded.shape[1]), np.float32)
        vectors[: len(self.vectors), : self.vectors.shape[1]] = self.vectors
        vectors[[rows[item.item_id] for item in changed]] = encoded
        return VectorIndex(self.encode, catalogue.revision, item_ids, rows, vectors)

    def knows(self, item_id: str) -> bool:
        return item_id in self.rows and bool(self.vectors[self.rows[item_id]].any())

    def score(self, a: str, b: str) -> float:
        return self._scores(a, np.array([self.rows[b]]))[0]

    def nearest(self, item_id: str, k: int, among: np.ndarray | None) -> list[tuple[str, float]]:
        """Workers hold the rows in different orders, and a matrix product's last bits depend on
        the row. So it only makes a shortlist, which takes in all that may tie for the last place.
        """
        rough = self.vectors @ self.vectors[self.rows[item_id]]
        rough[self.rows[item_id]] = 0
        rows = None if among is None else np.flatnonzero(among)
        rough = rough if rows is None else rough[rows]
        last = np.partition(rough, -k)[-k] if k < len(rough) else 0
        shortlist = np.flatnonzero(rough > max(last - ROUNDING, 0))
        shortlist = shortlist if rows is None else rows[shortlist]
        item_ids = [self.item_ids[row] for row in shortlist.tolist()]
        scored = zip(item_ids, self._scores(item_id, shortlist), strict=True)
        return _best(k, (pair for pair in scored if pair[1] > 0))

    def _scores(self, item_id: str, rows: np.ndarray) -> list[float]:
        own = self.vectors[self.rows[item_id]]
        cosines = np.einsum("rw,w->r", self.vectors[rows], own, dtype=np.float64)
        return cosines.clip(0, 1).round(6).tolist()


def _best(k: int, scored: Iterable[tuple[str, float]]) -> list[tuple[str, float]]:
    """Ties go to the lower id."""
    return heapq.nsmallest(k, scored, key=lambda pair: (-pair[1], pair[0]))
