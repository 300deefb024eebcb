"""Item similarity: from text, and from shared skills or the vectors of a trained encoder."""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from tutortrace.schemas.records import Item
from tutortrace.serving.model.catalogue import Catalogue, grown
from tutortrace.serving.model.features.content import Lexicon
from tutortrace.serving.model.features.ngrams import plain
from tutortrace.serving.model.inference.session import OnnxSession
from tutortrace.serving.model.inference.text_index import TextIndex

BATCH_ITEMS = 256
ROUNDING = 1e-5  # more than a float32 cosine and its six decimals can be off by
TAGS_SHARE = 0.6  # more than the rest together, so that items with the same skills come first
SHORTLIST = 100  # items whose texts are compared exactly, beyond the number asked for


@dataclass(frozen=True)
class SkillIndex:
    """The cosine of two items' sets of skills."""

    catalogue: Catalogue = field(default_factory=Catalogue)

    def updated(self, catalogue: Catalogue) -> "SkillIndex":
        return SkillIndex(catalogue)

    @cached_property
    def known(self) -> np.ndarray:
        return self.catalogue.skill_counts > 0

    def rough(self, row: int) -> np.ndarray:
        counts, item = self.catalogue.skill_counts, self.catalogue.item(row)
        shared = np.zeros(len(counts))
        for skill in item.skill_ids if item and counts[row] else ():
            shared[self.catalogue.skills[skill]] += 1
        return shared / np.sqrt(counts * counts[row]).clip(1)

    def cosines(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        pairs = zip(map(self.catalogue.item, first), map(self.catalogue.item, second), strict=True)
        shared = [len({*a.skill_ids} & {*b.skill_ids}) if a and b else 0 for a, b in pairs]
        counts = self.catalogue.skill_counts
        return shared / np.sqrt(counts[first] * counts[second]).clip(1)


@dataclass(frozen=True)
class ItemEmbedder:
    session: OnnxSession
    lexicon: Lexicon

    def __call__(self, items: Sequence[Item]) -> np.ndarray:
        """(items, width). An item that nothing is known about is all zeros."""
        starts = range(0, len(items), BATCH_ITEMS)
        batches = (self.lexicon.encode(items[i : i + BATCH_ITEMS]) for i in starts)
        return np.concatenate([self.session.run(batch) for batch in batches])


@dataclass(frozen=True)
class VectorIndex:
    """The positive part of the cosine of two unit vectors. A retired item's vector is zero."""

    encode: Callable[[Sequence[Item]], np.ndarray]
    catalogue: Catalogue = field(default_factory=Catalogue)
    vectors: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))  # by row
    known: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))

    def updated(self, catalogue: Catalogue) -> "VectorIndex":
        """Encodes only the changed items. It writes in place, so this index sees them too."""
        rows, changed = catalogue.changed_since(self.catalogue.revision)
        size, vectors = len(catalogue.active), self.vectors
        known = grown(self.known, size)[:size].copy()
        for start in range(0, len(rows), BATCH_ITEMS):
            batch = slice(start, start + BATCH_ITEMS)
            encoded = self.encode(changed[batch]) * catalogue.active[rows[batch], None]
            vectors = grown(vectors if vectors.size else encoded[:0], size)
            vectors[rows[batch]], known[rows[batch]] = encoded, encoded.any(axis=1)
        return VectorIndex(self.encode, catalogue, grown(vectors, size), known)

    def rough(self, row: int) -> np.ndarray:
        return (self.vectors[: len(self.known)] @ self.vectors[row]).clip(0)

    def cosines(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        vectors = self.vectors[first], self.vectors[second]
        return np.einsum("rw,rw->r", *vectors, dtype=np.float64).clip(0, 1)


@dataclass(frozen=True)
class SimilarityIndex:
    """The items of one revision of the catalogue. Two are compared by what is known of both."""

    tags: SkillIndex | VectorIndex = field(default_factory=SkillIndex)
    text_share: float = 1.0  # scales the text's weight; 0 if the vectors already encode the text
    texts: TextIndex = field(default_factory=TextIndex)

    @property
    def catalogue(self) -> Catalogue:
        return self.texts.catalogue

    def updated(self, catalogue: Catalogue, renew: bool = False) -> "SimilarityIndex":
        texts = self.texts.updated(catalogue, renew)
        return replace(self, tags=self.tags.updated(catalogue), texts=texts)

    def knows(self, item_id: str) -> bool:
        row = self.catalogue.rows.of(item_id)
        return row < len(self.catalogue.active) and bool(
            self._has_text(row) or self.tags.known[row]
        )

    def scores(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """Returns each pair's similarity. `knows` must be true of every item."""
        first, second = (self.catalogue.rows.find(pair[side] for pair in pairs) for side in (0, 1))
        text = self.texts.paired_cosines(first, second) if self.text_share else 0
        return _rounded(self._blend(first, second, self.tags.cosines(first, second), text))

    def nearest(self, item_id: str, k: int, among: np.ndarray | None) -> list[tuple[str, float]]:
        """Returns up to `k` other items with a score above 0, the most similar first.

        `among` marks the rows that may be returned, and ends early if its revision is older.
        Workers hold the rows in different orders, and a matrix product's last bits depend on the
        row. So it only makes a shortlist, which takes in all that may tie for the last place.
        """
        row = self.catalogue.rows.of(item_id)
        rows, text = self._rows(among), self.texts.text(row) if self.text_share else ""
        rows = rows[rows != row]
        cosines = self.texts.rough(text, rows) if text else 0
        rough = self._blend(row, rows, self.tags.rough(row)[rows], cosines)
        if text:
            rows = self._shortlist(rows, rough, k)
        else:
            last = np.partition(rough, -k)[-k] if k < len(rough) else 0
            rows = rows[rough > max(last - ROUNDING, 0)]
        tags = self.tags.cosines(np.full(len(rows), row), rows)
        return self._best(k, rows, self._blend(row, rows, tags, self.texts.cosines(text, rows)))

    def match(self, text: str, k: int, among: np.ndarray) -> list[tuple[str, float]]:
        """Like `nearest`, but compares a text with the items' texts alone."""
        rows, text = self._rows(among), plain(text)
        rows = rows[self.texts.has_text[rows]]
        rows = self._shortlist(rows, self.texts.rough(text, rows), k)
        return self._best(k, rows, self.texts.cosines(text, rows))

    def _rows(self, among: np.ndarray | None) -> np.ndarray:
        active = self.catalogue.active
        rows = np.flatnonzero(active if among is None else among[: len(active)])
        return rows[active[rows]]

    def _has_text(self, rows: np.ndarray | int) -> np.ndarray:
        return np.asarray((self.texts.rows["length"][rows] > 0) & (self.text_share > 0))

    def _blend(
        self, first: np.ndarray | int, second: np.ndarray, tags: np.ndarray, text: np.ndarray | int
    ) -> np.ndarray:
        counts, known = self.catalogue.skill_counts, self.tags.known
        share = np.where((counts[first] > 0) & (counts[second] > 0), 1 - TAGS_SHARE, 1)
        share = share * self.text_share * (self._has_text(first) | self._has_text(second))
        return np.where(known[first] & known[second], (1 - share) * tags + share * text, text)

    def _shortlist(self, rows: np.ndarray, rough: np.ndarray, k: int) -> np.ndarray:
        """Returns the rows with the best rough scores. Hashes break ties alike in every worker."""
        if len(rows) <= k + SHORTLIST:
            return rows
        rough = rough + ROUNDING * self.catalogue.hashes[rows] / 2.0**64
        return rows[np.argpartition(-rough, k + SHORTLIST)[: k + SHORTLIST]]

    def _best(self, k: int, rows: np.ndarray, scores: np.ndarray) -> list[tuple[str, float]]:
        """Ties go to the lower id."""
        scored = zip(self.catalogue.ids(rows), _rounded(scores), strict=True)
        return heapq.nsmallest(k, (p for p in scored if p[1] > 0), key=lambda p: (-p[1], p[0]))


def _rounded(scores: np.ndarray) -> list[float]:
    return scores.astype(np.float64).clip(0, 1).round(6).tolist()
