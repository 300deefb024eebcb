"""What the live model has learned from all students: how hard items are, and how skills fade."""

import math
from typing import NamedTuple

import numpy as np

from tutortrace.serving.features import estimates as column
from tutortrace.serving.features.estimates import SCALE
from tutortrace.serving.live.kernels import students
from tutortrace.serving.live.kernels.evidence import FIRST_PRACTICE_WEIGHT, RELATIVE_EASINESS_WEIGHT
from tutortrace.serving.live.kernels.items import estimate_items
from tutortrace.serving.live.model import LiveModel

SIGNIFICANT = 2.33  # standard errors that forgetting must stand clear of zero: a 1% test
SLOWEST_FORGETTING = 0.02  # logits for each e-fold of time; less would take decades to matter


class ItemEstimates(NamedTuple):
    easiness: np.ndarray  # in logits
    variance: np.ndarray
    relative: np.ndarray  # the easiness less that of a typical item


def item_estimates(model: LiveModel, rows: np.ndarray) -> ItemEstimates:
    with model.tables() as tables:
        return ItemEstimates(*(estimate_items(tables, rows) / SCALE).T[:3])


def answer_counts(model: LiveModel, rows: np.ndarray) -> np.ndarray:
    """Returns each item's answers in the store, or behind the bundle if those are more."""
    with model.tables() as tables:
        return np.maximum(tables.items["answers"][rows], tables.items["prior_answers"][rows])


def difficulties(model: LiveModel, items: ItemEstimates) -> tuple[np.ndarray, np.ndarray]:
    """Returns them and their variances, rescaled by the weights as in a prediction."""
    slope = model.weight_evidence.weights[RELATIVE_EASINESS_WEIGHT]
    return 0 - items.easiness - slope * items.relative, items.variance * (1 + slope) ** 2


def forgetting_rate(model: LiveModel) -> float:
    """Returns the logits lost for each e-fold of time away from a skill, or 0 if none shows.

    That is the slope of the practice effect. Time away from everything is left out: what it costs
    is back after an answer in any skill.
    """
    slope = np.zeros((column.SCOPES, column.SCOPE_WIDTH))
    slope[students.ITEM :, column.LOG_SECONDS_AWAY] = 1 / students.SECONDS_SCALE
    slope[students.ITEM :, column.LOG_HOURS_AWAY] = 1 / students.HOURS_SCALE
    along, evidence = np.append(np.zeros(FIRST_PRACTICE_WEIGHT), slope), model.weight_evidence
    if (rate := -float(along @ evidence.weights)) <= SLOWEST_FORGETTING:
        return 0.0
    error = math.sqrt(along @ np.linalg.solve(evidence.precision, along))
    return rate if rate > SIGNIFICANT * error else 0.0
