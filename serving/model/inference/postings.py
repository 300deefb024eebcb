"""An inverted index, for the exact dot products of one sparse vector with many."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Postings:
    """The entries of a sparse matrix, ordered by their columns' keys."""

    keys: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    rows: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))
    weights: np.ndarray = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def of(cls, *batches: tuple[np.ndarray, np.ndarray, np.ndarray]) -> "Postings":
        """Each batch has keys, rows and weights, in any order."""
        keys, rows, weights = map(np.concatenate, zip(cls().without(), *batches, strict=True))
        order = np.argsort(keys, kind="stable")
        return cls(keys[order], rows[order], weights[order])

    def without(
        self, rows: np.ndarray | tuple[()] = ()
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns the entries of all other rows, as a batch."""
        kept = ~np.isin(self.rows, rows)
        return self.keys[kept], self.rows[kept], self.weights[kept]

    def dot(self, keys: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
        """Returns the product with each of `size` rows, summed in the order of `keys`."""
        starts = self.keys.searchsorted(keys)
        counts = self.keys.searchsorted(keys, "right") - starts
        entries = np.arange(counts.sum()) + np.repeat(starts - np.cumsum(counts) + counts, counts)
        products = self.weights[entries] * np.repeat(weights, counts)
        return np.bincount(self.rows[entries], products, size)
