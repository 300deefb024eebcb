"""The ways of comparing two items. Each gives a cosine from 0 to 1. Text has a file of its own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from tutortrace.schemas.records import Item
from tutortrace.serving.model.catalogue import NO_ROWS, Catalogue, grown
from tutortrace.serving.model.features.content import feature_vector
from tutortrace.serving.model.inference.postings import Postings

BATCH_ITEMS = 256

Comparer = Callable[[int], np.ndarray]  # a row's cosines with some rows that were given before


class SignalIndex(Protocol):
    @property
    def spaces(self) -> np.ndarray:
        """By row, and 0 where the signal is unknown. Only rows with equal numbers compare."""

    def comparer(self, rows: np.ndarray, exact: bool) -> Comparer:
        """An exact one gives the same in every worker. The other is quick for a whole bank."""

    def paired_cosines(self, first: np.ndarray, second: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class SkillIndex:
    """Compares sets of skills."""

    catalogue: Catalogue = field(default_factory=Catalogue)

    @cached_property
    def spaces(self) -> np.ndarray:
        return self.catalogue.skill_counts > 0

    def comparer(self, rows: np.ndarray, exact: bool) -> Comparer:
        def cosines(row: int) -> np.ndarray:
            counts, item = self.catalogue.skill_counts, self.catalogue.item(row)
            shared = np.zeros(len(counts))
            for skill in item.skill_ids if item and counts[row] else ():
                shared[self.catalogue.skills[skill]] += 1
            return shared[rows] / np.sqrt(counts[rows] * counts[row]).clip(1)

        return cosines

    def paired_cosines(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        pairs = zip(map(self.catalogue.item, first), map(self.catalogue.item, second), strict=True)
        shared = [len({*a.skill_ids} & {*b.skill_ids}) if a and b else 0 for a, b in pairs]
        counts = self.catalogue.skill_counts
        return shared / np.sqrt(counts[first] * counts[second]).clip(1)


@dataclass(frozen=True)
class FeatureIndex:
    """Compares features, parts, topics and bundles."""

    weights: Mapping[str, float]  # of the features that matter
    catalogue: Catalogue = field(default_factory=Catalogue)
    postings: Postings = field(default_factory=Postings)
    spaces: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))

    def updated(self, catalogue: Catalogue) -> "FeatureIndex":
        changed, size = catalogue.changed_since(self.catalogue.revision)[0], len(catalogue.active)
        new = replace(self, catalogue=catalogue, spaces=grown(self.spaces, size)[:size].copy())
        batches = []
        for start in range(0, len(changed), BATCH_ITEMS):
            rows = changed[start : start + BATCH_ITEMS]
            vectors = [new._vector(row) for row in rows.tolist()]
            keys, weights = _entries(*vectors)
            batches.append((keys, rows.repeat([*map(len, vectors)]).astype(np.int32), weights))
            new.spaces[rows] = [*map(bool, vectors)]
        if not (new.spaces[changed].any() or grown(self.spaces, size)[changed].any()):
            return new
        return replace(new, postings=Postings.of(self.postings.without(changed), *batches))

    def comparer(self, rows: np.ndarray, exact: bool) -> Comparer:
        return lambda row: self.postings.dot(*_entries(self._vector(row)), len(self.spaces))[rows]

    def paired_cosines(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        vectors = {row: self._vector(row) for row in np.union1d(first, second).tolist()}
        pairs = ((vectors[a], vectors[b]) for a, b in zip(first, second, strict=True))
        return np.array([sum(a[term] * b.get(term, 0) for term in a) for a, b in pairs])

    def _vector(self, row: int) -> dict[str, float]:
        item = self.catalogue.item(row)
        return feature_vector(item, self.weights) if item and not item.retired else {}


def _entries(*vectors: dict[str, float]) -> tuple[np.ndarray, np.ndarray]:
    """The keys hold only within this process."""
    keys = np.array([hash(term) for vector in vectors for term in vector], np.int64)
    return keys, np.array([weight for vector in vectors for weight in vector.values()], float)


@dataclass(frozen=True)
class VectorIndex:
    """Compares the unit vectors of a trained encoder. A retired item's vector is zero."""

    encode: Callable[[Sequence[Item]], np.ndarray] = lambda items: np.zeros((len(items), 0))
    catalogue: Catalogue = field(default_factory=Catalogue)
    vectors: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))  # by row
    spaces: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))

    def updated(self, catalogue: Catalogue) -> "VectorIndex":
        """Encodes only the changed items. It writes in place, so this index sees them too."""
        rows, changed = catalogue.changed_since(self.catalogue.revision)
        size, vectors = len(catalogue.active), self.vectors
        known = grown(self.spaces, size)[:size].copy()
        for start in range(0, len(rows), BATCH_ITEMS):
            batch = slice(start, start + BATCH_ITEMS)
            encoded = self.encode(changed[batch]) * catalogue.active[rows[batch], None]
            vectors = grown(vectors if vectors.size else encoded[:0], size)
            vectors[rows[batch]], known[rows[batch]] = encoded, encoded.any(axis=1)
        return VectorIndex(self.encode, catalogue, grown(vectors, size), known)

    def comparer(self, rows: np.ndarray, exact: bool) -> Comparer:
        return lambda row: _cosines(self.vectors, rows, self.vectors[row], exact)

    def paired_cosines(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        vectors = self.vectors[first], self.vectors[second]
        return np.einsum("rw,rw->r", *vectors, dtype=np.float64).clip(0, 1)


@dataclass(frozen=True)
class EmbeddingIndex:
    """Compares users' own embeddings. Those of each length are a space, and a matrix."""

    revision: int = 0
    matrices: Mapping[int, np.ndarray] = field(default_factory=dict)  # of unit vectors, by length
    spaces: np.ndarray = field(default_factory=lambda: NO_ROWS)
    places: np.ndarray = field(default_factory=lambda: NO_ROWS)  # of each row in its matrix

    def updated(self, catalogue: Catalogue) -> "EmbeddingIndex":
        changed, items = catalogue.changed_since(self.revision)
        size, matrices = len(catalogue.active), dict(self.matrices)
        lengths, places = (grown(old, size)[:size].copy() for old in (self.spaces, self.places))
        embeddings = {
            row: item.embedding
            for row, item in zip(changed.tolist(), items, strict=True)
            if item.embedding and any(item.embedding) and not item.retired
        }
        stale = {*lengths[changed].tolist(), *map(len, embeddings.values())} - {0}
        lengths[changed] = 0
        for length in stale:
            kept = np.flatnonzero(lengths == length)
            added = [row for row, numbers in embeddings.items() if len(numbers) == length]
            old = matrices.get(length, np.zeros((0, length), np.float32))[places[kept]]
            matrices[length] = np.vstack([old, *(_unit(embeddings[row]) for row in added)])
            rows = np.array([*kept, *added], np.int32)
            lengths[rows], places[rows] = length, np.arange(len(rows))
        return EmbeddingIndex(catalogue.revision, matrices, lengths, places)

    def comparer(self, rows: np.ndarray, exact: bool) -> Comparer:
        def cosines(row: int) -> np.ndarray:
            result = np.zeros(len(rows))
            if length := self.spaces[row]:
                matrix, alike = self.matrices[length], self.spaces[rows] == length
                places = self.places[rows[alike]]
                result[alike] = _cosines(matrix, places, matrix[self.places[row]], exact)
            return result

        return cosines

    def paired_cosines(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        pairs = zip(first, second[:, None], strict=True)
        return np.array([self.comparer(rows, exact=True)(row)[0] for row, rows in pairs])


def _unit(numbers: list[float]) -> np.ndarray:
    scaled = np.array(numbers) / np.abs(numbers).max()  # so that the squares are finite
    return (scaled / np.linalg.norm(scaled)).astype(np.float32)


def _cosines(vectors: np.ndarray, rows: np.ndarray, query: np.ndarray, exact: bool) -> np.ndarray:
    """A matrix product's last bits depend on the rows' order, which differs among workers."""
    if exact:
        return np.einsum("rw,w->r", vectors[rows], query, dtype=np.float64).clip(0, 1)
    return (vectors @ query)[rows].clip(0)
