"""What answers say of pairs of items: whether a surprise on one goes with a surprise on the other.

A surprise is an outcome less its chance, given the item's difficulty and the student's ability.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from tutortrace.training.similarity.attempts import Attempts

STANDARD_ERRORS = 3.0  # from 0, for a lift to count
MAX_GAP = 50  # attempts apart, up to which two surprises may go together by time alone


class Lift(NamedTuple):
    """How far some pairs' surprises go together beyond any two's: a covariance, in logits."""

    value: float
    error: float

    @property
    def is_sure(self) -> bool:
        return self.value > STANDARD_ERRORS * self.error


@dataclass(frozen=True)
class Surprises:
    """Students' first attempts, end to end."""

    student: np.ndarray
    item: np.ndarray
    surprise: np.ndarray
    variance: np.ndarray

    @classmethod
    def of(cls, students: Sequence[Attempts]) -> "Surprises":
        student = np.repeat(np.arange(len(students)), [len(s.item) for s in students])
        item, correct, easiness = map(np.concatenate, zip(*students, strict=True))
        ability = np.zeros(len(students))
        for _ in range(8):  # Newton's method, with a standard normal prior
            chance = expit(easiness + ability[student])
            slope = np.bincount(student, correct - chance) - ability
            ability += (slope / (1 + np.bincount(student, chance * (1 - chance)))).clip(-1, 1)
        chance = expit(easiness + ability[student])
        return cls(student, item, correct - chance, chance * (1 - chance))

    def by_student(self, values: np.ndarray, items: int) -> sparse.csr_array:
        """(students, items), of a value for each attempt."""
        shape = self.student.max() + 1, items
        return sparse.csr_array((values, (self.student, self.item)), shape)


@dataclass(frozen=True)
class PairEvidence:
    """Sums over the students who answered both of two items. Each is (items, items)."""

    products: np.ndarray  # of their surprises
    weights: np.ndarray  # the variance of that sum, for two unrelated items
    mean: float  # of any two items' products, for each weight; it has been taken out of them

    @classmethod
    def of(cls, surprises: Surprises, items: np.ndarray) -> "PairEvidence":
        """`items` are the numbers of those to compare."""

        def summed(values: np.ndarray) -> np.ndarray:
            table = surprises.by_student(values, max(items.max(), surprises.item.max()) + 1)
            sums = (table[:, items].T @ table[:, items]).toarray()
            np.fill_diagonal(sums, 0)
            return sums

        products, weights = summed(surprises.surprise), summed(surprises.variance)
        mean = products.sum() / (weights.sum() or 1)
        return cls(products - mean * weights, weights, mean)

    def beyond_order(self, surprises: Surprises, items: np.ndarray) -> "PairEvidence":
        """Takes out what any two attempts share when they are as close in a student's history."""
        places = np.full(max(items.max(), surprises.item.max()) + 1, -1)
        places[items] = np.arange(len(items))
        place = places[surprises.item]
        shared, near = np.zeros((2, *self.products.shape))
        for gap in range(1, MAX_GAP + 1):
            is_pair = surprises.student[gap:] == surprises.student[:-gap]
            a = np.flatnonzero(is_pair & (place[gap:] >= 0) & (place[:-gap] >= 0))
            weights = surprises.variance[a] * surprises.variance[a + gap]
            products = surprises.surprise[a] * surprises.surprise[a + gap]
            pairs = place[a], place[a + gap]
            excess = products.sum() / (weights.sum() or 1) - self.mean
            np.add.at(shared, pairs, excess * weights)
            np.add.at(near, pairs, weights)
        # All wider gaps count as one.
        products, far = self.products - shared - shared.T, (self.weights - near - near.T).clip(0)
        return replace(self, products=products - far * products.sum() / max(far.sum(), 1e-6))

    def lift(self, pairs: sparse.csr_array, over: sparse.csr_array | None = None) -> Lift:
        """Of the pairs that are marked with 1, or by how much it exceeds that of other pairs."""

        def averaging(marked: sparse.csr_array) -> sparse.csr_array:
            return marked / (marked.multiply(self.weights).sum() or 1)

        contrast = averaging(pairs) if over is None else averaging(pairs) - averaging(over)
        variance = (contrast + contrast.T).power(2).multiply(self.weights).sum() / 2
        return Lift(float(contrast.multiply(self.products).sum()), float(variance**0.5))
