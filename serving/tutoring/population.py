"""What the live model has learned from all students: how hard items are, and how skills fade."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tutortrace.serving.features import estimates as column
from tutortrace.serving.features.estimates import SCALE
from tutortrace.serving.live import kernels
from tutortrace.serving.live.stored import StoredLiveModel

SIGNIFICANT = 2.33  # standard errors that forgetting must stand clear of zero: a 1% test
SLOWEST_FORGETTING = 0.02  # logits for each e-fold of time; less would take decades to matter
RELATIVE_EASINESS_WEIGHT = 1
FIRST_PRACTICE_WEIGHT = kernels.WEIGHTS - column.SCOPES * column.SCOPE_WIDTH


class ItemEstimates(NamedTuple):
    easiness: np.ndarray  # in logits
    variance: np.ndarray
    relative: np.ndarray  # the easiness less that of a typical item
    answers: np.ndarray  # in the store, or behind the bundle


class Population:
    """As one request sees it."""

    def __init__(self, live: StoredLiveModel) -> None:
        self._live = live

    def items(self, item_ids: Sequence[str]) -> ItemEstimates:
        with self._live.lock:
            table = self._live.model.items
            rows = table.find(item_ids)
            shared = kernels.estimate_items(table.tables, rows) / SCALE
            held = table.tables.items
            answers = np.maximum(held["answers"][rows], held["prior_answers"][rows])
        easiness, variance, relative, _ = shared.T
        return ItemEstimates(easiness, variance, relative, answers)

    def difficulties(self, item_ids: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Returns them and their variances, rescaled by the weights as in a prediction."""
        items = self.items(item_ids)
        with self._live.lock:
            slope = self._live.model.weights()[RELATIVE_EASINESS_WEIGHT]
        return 0 - items.easiness - slope * items.relative, items.variance * (1 + slope) ** 2

    @cached_property
    def forgetting(self) -> float:
        """Returns the logits lost for each e-fold of time away from a skill, or 0 if none shows.

        That is the slope of the practice effect. Time away from everything is left out: what it
        costs is back after an answer in any skill.
        """
        slope = np.zeros((column.SCOPES, column.SCOPE_WIDTH))
        scopes = [kernels.ITEM, kernels.TOPIC, kernels.SKILL]
        slope[scopes, column.LOG_SECONDS_AWAY] = 1 / 6  # as the kernels scale these two
        slope[scopes, column.LOG_HOURS_AWAY] = 1 / 2
        along = np.concatenate([np.zeros(FIRST_PRACTICE_WEIGHT), slope.ravel()])
        with self._live.lock:
            weights, covariance = self._live.model.learners()
        rate, error = -float(along @ weights), math.sqrt(along @ covariance @ along)
        return rate if rate > max(SIGNIFICANT * error, SLOWEST_FORGETTING) else 0.0
