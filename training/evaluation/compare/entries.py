"""What one model achieved on one fold, and at what cost."""

from collections.abc import Sequence
from statistics import median_low
from typing import NamedTuple

from tutortrace.schemas.manifest import Metrics


class Cost(NamedTuple):
    """None stands for unknown."""

    parameters: int | None
    training_seconds: float | None  # of CPU, without preparing the data

    @classmethod
    def median(cls, costs: Sequence["Cost"]) -> "Cost":
        """Not the mean, since the first fold also pays for loading and compiling code."""
        sizes = [cost.parameters for cost in costs if cost.parameters is not None]
        times = [cost.training_seconds for cost in costs if cost.training_seconds is not None]
        return cls(median_low(sizes) if sizes else None, median_low(times) if times else None)


class Entry(NamedTuple):
    metrics: Metrics
    cost: Cost
