"""Item similarity: from shared skills, or from the vectors of a trained encoder."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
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
class _Rows:
    """Items' places in the catalogue. These never change, so later revisions only add to them."""

    item_ids: list[str] = field(default_factory=list)
    of: dict[str, int] = field(default_factory=dict)

    def extended(self, catalogue: CatalogueSnapshot) -> "_Rows":
        """Only one thread at a time may call it. The empty one is never changed."""
        rows, size = self if self.item_ids else _Rows(), len(catalogue.items)
        new = [*islice(reversed(catalogue.items), max(size - len(rows.item_ids), 0))][::-1]
        rows.of.update(zip(new, range(len(rows.item_ids), size), strict=True))
        rows.item_ids.extend(new)
        return rows


@dataclass(frozen=True)
class SkillIndex:
    """The cosine of two items' sets of skills."""

    compares_content: ClassVar[bool] = False
    revision: int = 0
    skills: dict[str, frozenset[str]] = field(default_factory=dict)  # of each active item
    holders: dict[str, list[tuple[int, str]]] = field(default_factory=dict)  # row and id, by skill
    rows: _Rows = field(default_factory=_Rows)

    def refreshed(self, catalogue: CatalogueSnapshot) -> "SkillIndex":
        """Works only on what has changed."""
        changed = {item.item_id: item for item in catalogue.changed_since(self.revision)}
        rows, skills, holders = self.rows.extended(catalogue), dict(self.skills), dict(self.holders)
        for skill in {skill for item_id in changed for skill in skills.pop(item_id, ())}:
            holders[skill] = [holder for holder in holders[skill] if holder[1] not in changed]
        joining = defaultdict(list)
        for item_id, item in changed.items():
            if item.skills and not item.retired:
                skills[item_id] = frozenset(item.skills)
                for skill in skills[item_id]:
                    joining[skill].append((rows.of[item_id], item_id))
        holders |= {skill: holders.get(skill, []) + more for skill, more in joining.items()}
        return SkillIndex(catalogue.revision, skills, holders, rows)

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
    rows: _Rows = field(default_factory=_Rows)
    vectors: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))

    def refreshed(self, catalogue: CatalogueSnapshot) -> "VectorIndex":
        """Encodes only what has changed, and in place, so this index sees those vectors too."""
        changed = catalogue.changed_since(self.revision)
        if not changed:
            return self
        rows, size = self.rows.extended(catalogue), len(catalogue.items)
        encoded = self.encode(changed)
        encoded[[item.retired for item in changed]] = 0
        room = self.vectors.base
        if room is None or len(room) < size:
            room = np.zeros((size + size // 8, encoded.shape[1]), np.float32)
            room[: len(self.vectors), : self.vectors.shape[1]] = self.vectors
        room[[rows.of[item.item_id] for item in changed]] = encoded
        return VectorIndex(self.encode, catalogue.revision, rows, room[:size])

    def knows(self, item_id: str) -> bool:
        row = self.rows.of.get(item_id, len(self.vectors))
        return bool(self.vectors[row : row + 1].any())

    def score(self, a: str, b: str) -> float:
        return self._scores(a, np.array([self.rows.of[b]]))[0]

    def nearest(self, item_id: str, k: int, among: np.ndarray | None) -> list[tuple[str, float]]:
        """Workers hold the rows in different orders, and a matrix product's last bits depend on
        the row. So it only makes a shortlist, which takes in all that may tie for the last place.
        """
        rough = self.vectors @ self.vectors[self.rows.of[item_id]]
        rough[self.rows.of[item_id]] = 0
        rows = None if among is None else np.flatnonzero(among)
        rough = rough if rows is None else rough[rows]
        last = np.partition(rough, -k)[-k] if k < len(rough) else 0
        shortlist = np.flatnonzero(rough > max(last - ROUNDING, 0))
        shortlist = shortlist if rows is None else rows[shortlist]
        item_ids = [self.rows.item_ids[row] for row in shortlist.tolist()]
        scored = zip(item_ids, self._scores(item_id, shortlist), strict=True)
        return _best(k, (pair for pair in scored if pair[1] > 0))

    def _scores(self, item_id: str, rows: np.ndarray) -> list[float]:
        own = self.vectors[self.rows.of[item_id]]
        cosines = np.einsum("rw,w->r", self.vectors[rows], own, dtype=np.float64)
        return cosines.clip(0, 1).round(6).tolist()


def _best(k: int, scored: Iterable[tuple[str, float]]) -> list[tuple[str, float]]:
    """Ties go to the lower id."""
    return heapq.nsmallest(k, scored, key=lambda pair: (-pair[1], pair[0]))
