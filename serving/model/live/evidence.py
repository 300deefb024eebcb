"""Sums of evidence: on each item, and on the weights that all students share."""

from dataclasses import dataclass, field

import numpy as np

from tutortrace.schemas.tables import NEVER
from tutortrace.serving.model.live.kernels import evidence as kernels
from tutortrace.serving.model.live.kernels.evidence import COUNT, SUMS, WEIGHTS
from tutortrace.serving.model.live.kernels.items import UNIT
from tutortrace.serving.model.live.kernels.recall import RECALL_WEIGHTS
from tutortrace.serving.model.live.weight_prior import WeightPrior


def _places(size: int, first: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the indices in the sums of a precision matrix and of its shift vector."""
    upper, cells = np.triu_indices(size), np.zeros((size, size), np.int64)
    cells[upper] = cells.T[upper] = first + np.arange(len(upper[0]))
    return cells, first + len(upper[0]) + np.arange(size)


# The practice weights, then the recall weights. Each has its two indices, and its place among all.
_REGRESSIONS = [
    (*_places(WEIGHTS, 0), slice(WEIGHTS)),
    (*_places(RECALL_WEIGHTS, COUNT + 1), slice(WEIGHTS, None)),
]

ITEM_EVIDENCE = np.dtype([(n, np.int64) for n in ("answers", "precision", "shift", "first_moment")])


@dataclass(frozen=True)
class WeightEvidence:
    sums: np.ndarray = field(default_factory=lambda: np.zeros(SUMS, np.int64))
    first_moment: int = NEVER

    @classmethod
    def from_bytes(cls, data: bytes, first_moment: int) -> "WeightEvidence":
        """A new shard has no bytes yet."""
        return cls(np.frombuffer(data or bytes(8 * SUMS), "<i8"), first_moment)

    def to_bytes(self) -> bytes:
        return self.sums.astype("<i8").tobytes()

    @property
    def answers(self) -> int:
        return int(self.sums[COUNT])

    def __add__(self, other: "WeightEvidence") -> "WeightEvidence":
        return WeightEvidence(self.sums + other.sums, min(self.first_moment, other.first_moment))

    def __sub__(self, other: "WeightEvidence") -> "WeightEvidence":
        return WeightEvidence(self.sums - other.sums, self.first_moment)

    def weights(self, prior: WeightPrior) -> np.ndarray:
        sums, precision = self.sums / UNIT, 1 / prior.variance
        solved = [
            np.linalg.solve(
                sums[cells] + np.diag(precision[part]), sums[shift] + (precision * prior.mean)[part]
            )
            for cells, shift, part in _REGRESSIONS
        ]
        return np.concatenate(solved)

    def covariance(self, prior: WeightPrior) -> np.ndarray:
        practice, recall = (
            np.linalg.inv(self.sums[cells] / UNIT + np.diag(1 / prior.variance[part]))
            for cells, _, part in _REGRESSIONS
        )
        between = np.zeros((WEIGHTS, RECALL_WEIGHTS))
        return np.block([[practice, between], [between.T, recall]])


@dataclass(frozen=True)
class Evidence:
    """What some answers add to the live model."""

    items: np.ndarray  # of the type ITEM_EVIDENCE, by the items' numbers
    weights: WeightEvidence

    @classmethod
    def none(cls, items: int) -> "Evidence":
        sums = np.zeros(items, ITEM_EVIDENCE)
        sums["first_moment"] = NEVER
        return cls(sums, WeightEvidence())

    @classmethod
    def of(
        cls,
        items: int,
        item: np.ndarray,
        credit: np.ndarray,
        timestamp: np.ndarray,
        estimates: np.ndarray,
    ) -> "Evidence":
        """`items` is the number of items, and `item` is each answer's index among them."""
        sums = cls.none(items).items
        columns = credit.astype(np.float32), item.astype(np.int64), timestamp.astype(np.float64)
        on_weights, first_moment = kernels.sum_evidence(estimates, *columns, sums)
        return cls(sums, WeightEvidence(on_weights, int(min(first_moment, NEVER))))

    def __add__(self, other: "Evidence") -> "Evidence":
        items = self._summed(other, 1)
        items["first_moment"] = np.minimum(items["first_moment"], other.items["first_moment"])
        return Evidence(items, self.weights + other.weights)

    def __sub__(self, other: "Evidence") -> "Evidence":
        """Keeps the first moments, since a minimum cannot be subtracted."""
        return Evidence(self._summed(other, -1), self.weights - other.weights)

    def _summed(self, other: "Evidence", sign: int) -> np.ndarray:
        items = self.items.copy()
        for name in ("answers", "precision", "shift"):
            items[name] += sign * other.items[name]
        return items
