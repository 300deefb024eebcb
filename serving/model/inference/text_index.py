"""How alike items' texts are: the cosine of their n-grams' TF-IDF.

All the n-grams of a large bank would not fit in a worker. So each item keeps only a short random
projection of them, which finds a shortlist, and the shortlist's texts are then compared exactly.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tutortrace.schemas.records import Item
from tutortrace.serving.model.catalogue import Catalogue, grown, stable_hashes
from tutortrace.serving.model.features.ngrams import Ngrams, ngrams, plain, wording
from tutortrace.serving.model.inference.postings import Postings
from tutortrace.serving.model.live.kernels.sketches import dot_products

WIDTH = 512  # of a sketch. Its cosines are off by about 1 / sqrt(WIDTH).
BUCKETS = 2**20  # hash buckets for the n-grams' document frequencies
BATCH_TEXTS = 256
FEW_TEXTS = 1000  # this many can be sketched again without a noticeable wait
REBUILT_SHARE = 0.25  # once this share of the texts has changed, all sketches are stale

# The sketch's length, a hash of the text, and one that duplicates share. All are 0 for no text.
ROW = np.dtype([("length", np.float32), ("text", np.uint64), ("wording", np.uint64)])


@dataclass(frozen=True)
class TextIndex:
    """The sketches of the active items in one revision of the catalogue."""

    catalogue: Catalogue = field(default_factory=Catalogue)
    frequencies: np.ndarray = field(default_factory=lambda: np.zeros(BUCKETS, np.int32))
    texts: int = 0
    sketches: np.ndarray = field(default_factory=lambda: np.zeros((0, WIDTH), np.int8))  # by row
    rows: np.ndarray = field(default_factory=lambda: np.zeros(0, ROW))
    changes: int = 0  # since all sketches were made, with the frequencies of that time

    @property
    def has_text(self) -> np.ndarray:
        return self.rows["length"] > 0

    @cached_property
    def spaces(self) -> np.ndarray:
        return self.has_text

    @property
    def is_stale(self) -> bool:
        return self.changes > REBUILT_SHARE * self.texts

    def updated(self, catalogue: Catalogue, renew: bool = False) -> "TextIndex":
        """Sketches the changed items. It writes in place, so this index sees them too.

        Stale sketches are all rebuilt if that costs little more, or if `renew` is set.
        """
        revised = catalogue.changed_since(self.catalogue.revision)[0].tolist()
        changed = [r for r in revised if _source(catalogue, r) != _source(self.catalogue, r)]
        frequencies, count = self.frequencies.copy() if changed else self.frequencies, self.texts
        for sign, source in ((-1, self.catalogue), (1, catalogue)):
            for _, texts in _batches(source, changed):
                np.add.at(frequencies, ngrams(texts).hash % BUCKETS, np.int32(sign))
                count += sign * sum(map(bool, texts))
        size, changes = len(catalogue.active), self.changes + len(changed)
        if changes > REBUILT_SHARE * count and (renew or count <= max(8 * len(changed), FEW_TEXTS)):
            changed, changes = list(range(size)), 0
        sketches, rows = grown(self.sketches, size), grown(self.rows, size)[:size].copy()
        new = TextIndex(catalogue, frequencies, count, sketches, rows, changes)
        for batch, texts in _batches(catalogue, changed):
            sketches[batch], rows["length"][batch] = new._sketched(texts)
            keys = (_wording(catalogue.item(r), t) for r, t in zip(batch, texts, strict=True))
            has_text = np.array([*map(bool, texts)])
            rows["wording"][batch] = stable_hashes(keys) * has_text
            rows["text"][batch] = stable_hashes(texts) * has_text
        return new

    def text(self, row: int) -> str:
        return plain(_source(self.catalogue, row)[0])

    def are_equal(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        hashes = self.rows["text"]
        return (hashes[first] > 0) & (hashes[first] == hashes[second])

    def comparer(self, rows: np.ndarray, exact: bool) -> Callable[[int], np.ndarray]:
        if not exact:
            return lambda row: self.rough(self.text(row), rows)
        postings = self._postings(rows)
        return lambda row: self._dot(postings, self.text(row), len(rows))

    def unit_sketches(self, rows: np.ndarray) -> np.ndarray:
        return self.sketches[rows] / self.rows["length"][rows, None].clip(1)

    def rough(self, text: str, rows: np.ndarray) -> np.ndarray:
        """Returns the approximate cosine with each row. Texts here and below must be `plain`."""
        (query,), (norm,) = self._sketched([text])
        return dot_products(self.sketches, rows, query) / (norm * self.rows["length"][rows]).clip(1)

    def cosines(self, text: str, rows: np.ndarray) -> np.ndarray:
        return self._dot(self._postings(rows), text, len(rows))

    def paired_cosines(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        sums: list[np.ndarray] = [np.zeros(0)]
        sides = (_batches(self.catalogue, rows.tolist()) for rows in (first, second))
        for (batch, left), (_, right) in zip(*sides, strict=True):
            (a, a_weights), (b, b_weights) = self._tf_idf(left), self._tf_idf(right)
            a_keys, b_keys = (grams.text << 32 | grams.hash for grams in (a, b))
            _, in_a, in_b = np.intersect1d(a_keys, b_keys, assume_unique=True, return_indices=True)
            sums.append(np.bincount(a.text[in_a], a_weights[in_a] * b_weights[in_b], len(batch)))
        return np.concatenate(sums)

    def _postings(self, rows: np.ndarray) -> Postings:
        """Returns the n-grams of these rows, each of which is numbered by its place in `rows`."""
        batches = []
        for number, (_, texts) in enumerate(_batches(self.catalogue, rows.tolist())):
            grams, weights = self._tf_idf(texts)
            batches.append((grams.hash, grams.text + number * BATCH_TEXTS, weights))
        return Postings.of(*batches)

    def _dot(self, postings: Postings, text: str, size: int) -> np.ndarray:
        grams, weights = self._tf_idf([text])
        return postings.dot(grams.hash, weights, size)

    def _sketched(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Returns (texts, WIDTH), each scaled to fill its bytes, and their lengths."""
        grams, weights = self._tf_idf(texts)
        places = grams.text * WIDTH + (grams.hash >> 20) % WIDTH
        signs = np.where(grams.hash >> 31, 1, -1)
        sums = np.bincount(places, weights * signs, len(texts) * WIDTH).reshape(len(texts), WIDTH)
        rounded = (sums * 127 / np.abs(sums).max(axis=1, keepdims=True).clip(1e-9)).round()
        return rounded.astype(np.int8), np.linalg.norm(rounded, axis=1).astype(np.float32)

    def _tf_idf(self, texts: Sequence[str]) -> tuple[Ngrams, np.ndarray]:
        """Returns the texts' n-grams and their weights, at unit length for each text."""
        grams = ngrams(texts)
        frequencies = self.frequencies[grams.hash % BUCKETS].clip(max=self.texts)
        rarity = 1 + np.log((1 + self.texts) / (1 + frequencies))
        weights = (1 + np.log(grams.times)) * rarity
        return grams, weights / np.sqrt(np.bincount(grams.text, weights**2))[grams.text]


def _source(catalogue: Catalogue, row: int) -> tuple[str, object, object]:
    """Returns an active item's text, and all else that its entry depends on."""
    item = catalogue.item(row)
    if not item or item.retired or not item.text:
        return "", None, None
    return item.text, item.course, item.parts


def _batches(catalogue: Catalogue, rows: list[int]) -> Iterator[tuple[list[int], list[str]]]:
    for start in range(0, len(rows), BATCH_TEXTS):
        batch = rows[start : start + BATCH_TEXTS]
        yield batch, [plain(_source(catalogue, row)[0]) for row in batch]


def _wording(item: Item | None, text: str) -> str:
    """Returns a key that duplicates share. It includes the course and the item's parts."""
    parts = sorted(repr(sorted(part.items())) for part in (item and item.parts) or ())
    return repr((item and item.course, wording(text), parts))
