"""Sums of evidence: on each item, and on the practice weights that all students share."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tutortrace.schemas.tables import NEVER
from tutortrace.serving.live.kernels import evidence as kernels
from tutortrace.serving.live.kernels.evidence import WEIGHT_VARIANCE, WEIGHTS
from tutortrace.serving.live.kernels.items import UNIT

_UPPER = np.triu_indices(WEIGHTS)
_POSITIONS = np.zeros((WEIGHTS, WEIGHTS), np.int64)  # of each cell of the matrix among the sums
_POSITIONS[_UPPER] = _POSITIONS.T[_UPPER] = np.arange(len(_UPPER[0]))
_PRIOR_PRECISION = np.eye(WEIGHTS) / WEIGHT_VARIANCE
_LENGTH = len(_UPPER[0]) + WEIGHTS + 1

ITEM_EVIDENCE = np.dtype([(n, np.int64) for n in ("answers", "precision", "shift", "first_moment")])


@dataclass(frozen=True)
class WeightEvidence:
    sums: np.ndarray = field(default_factory=lambda: np.zeros(_LENGTH, np.int64))
    first_moment: int = NEVER

    @classmethod
    def from_bytes(cls, data: bytes, first_moment: int) -> "WeightEvidence":
        return cls(np.frombuffer(data, "<i8"), first_moment) if data else cls()

    def to_bytes(self) -> bytes:
        return self.sums.astype("<i8").tobytes()

    @property
    def answers(self) -> int:
        return int(self.sums[-1])

    def __add__(self, other: "WeightEvidence") -> "WeightEvidence":
        return WeightEvidence(self.sums + other.sums, min(self.first_moment, other.first_moment))

    def __sub__(self, other: "WeightEvidence") -> "WeightEvidence":
        return WeightEvidence(self.sums - other.sums, self.first_moment)

    @cached_property
    def precision(self) -> np.ndarray:
        return self.sums[_POSITIONS] / UNIT + _PRIOR_PRECISION

    @cached_property
    def weights(self) -> np.ndarray:
        return np.linalg.solve(self.precision, self.sums[-WEIGHTS - 1 : -1] / UNIT)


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
        correct: np.ndarray,
        timestamp: np.ndarray,
        estimates: np.ndarray,
    ) -> "Evidence":
        """`item` is each answer's number among so many `items`."""
        sums = cls.none(items).items
        columns = correct.astype(bool), item.astype(np.int64), timestamp.astype(np.float64)
        on_weights, first_moment = kernels.sum_evidence(estimates, *columns, sums)
        return cls(sums, WeightEvidence(on_weights, int(min(first_moment, NEVER))))

    def __add__(self, other: "Evidence") -> "Evidence":
        items = self._summed(other, 1)
        items["first_moment"] = np.minimum(items["first_moment"], other.items["first_moment"])
        return Evidence(items, self.weights + other.weights)

    def __sub__(self, other: "Evidence") -> "Evidence":
        """First moments cannot be taken back, and stay."""
        return Evidence(self._summed(other, -1), self.weights - other.weights)

    def _summed(self, other: "Evidence", sign: int) -> np.ndarray:
        items = self.items.copy()
        for name in ("answers", "precision", "shift"):
            items[name] += sign * other.items[name]
        return items
