"""What the live model has learned of items from all students."""

from typing import NamedTuple

import numpy as np

from tutortrace.serving.model.features import estimates as column
from tutortrace.serving.model.features.estimates import SCALE
from tutortrace.serving.model.live.kernels.evidence import RELATIVE_EASINESS_WEIGHT
from tutortrace.serving.model.live.kernels.items import estimate_items
from tutortrace.serving.model.live.model import LiveModel

_COLUMNS = [
    column.EASINESS,
    column.EASINESS_VARIANCE,
    column.RELATIVE_EASINESS,
    column.EASINESS_MARGIN,
]


class ItemEstimates(NamedTuple):
    easiness: np.ndarray  # in logits
    variance: np.ndarray
    relative: np.ndarray  # the easiness less that of a typical item
    margin: np.ndarray  # over the other items of its skills


def item_estimates(model: LiveModel, rows: np.ndarray) -> ItemEstimates:
    with model.tables() as tables:
        return ItemEstimates(*(estimate_items(tables, rows)[:, _COLUMNS] / SCALE).T)


def answer_counts(model: LiveModel, rows: np.ndarray) -> np.ndarray:
    """Returns each item's answers in the store, or its training answers if those are more."""
    with model.tables() as tables:
        return np.maximum(tables.items["answers"][rows], tables.items["prior_answers"][rows])


def difficulties(model: LiveModel, items: ItemEstimates) -> tuple[np.ndarray, np.ndarray]:
    """Returns the difficulties and their variances, rescaled by the weights as in a prediction."""
    slope = model.weights[RELATIVE_EASINESS_WEIGHT]
    return 0 - items.easiness - slope * items.relative, items.variance * (1 + slope) ** 2
