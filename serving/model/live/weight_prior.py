"""Where the shared weights start, so that a new store predicts well from its first day."""

from typing import NamedTuple

import numpy as np

from tutortrace.serving.model.features import estimates as column
from tutortrace.serving.model.live.kernels.evidence import FIRST_PRACTICE_WEIGHT, WEIGHTS
from tutortrace.serving.model.live.kernels.recall import (
    CARD_SCHEDULE,
    RECALL_WEIGHTS,
    SKILL_SCHEDULE,
)
from tutortrace.serving.model.live.kernels.students import ITEM

# Logs differ most in what an earlier answer to the same item means. More variance than this would
# let two answers move other students' predictions by over 0.1.
PRACTICE_VARIANCE, SAME_ITEM_VARIANCE, RECALL_VARIANCE = 0.01, 0.08, 0.1
TIME_VARIANCE = 0.0005  # the columns for time away reach 4 after a summer
SHIFT_VARIANCE = 0.015  # three lapses then move a newcomer's first gap by under 15%

# The practice weights' means over eight public logs, which docs/figures.md credits. The benchmark
# `live` fits them. After the item's four, there is a row for each scope.
# fmt: off
MEANS = np.array([
    -0.17, 0.15, 0.02, 0.05,
    0.07, 0.17, -0.22, 0.14, 0.11, 0.11, -0.02, -0.3, -0.01, -0.01, 0,
    0.34, 0.04, 0.87, -0.14, -0.18, 0.41, 0.24, 0.19, -0.02, -0.12, -0.06,
    0.11, 0.3, -0.22, -0.06, 0.06, -0.01, 0.01, -0.37, 0, -0.01, -0.09,
    0.16, 0.05, -0.04, 0.09, -0.07, 0.11, 0.01, -0.68, 0, -0.04, -0.02,
])
# fmt: on


class WeightPrior(NamedTuple):
    """Of the practice weights, and then the recall weights."""

    mean: np.ndarray
    variance: np.ndarray


FLAT_PRIOR = WeightPrior(  # that of bundles up to format 3
    np.zeros(WEIGHTS + RECALL_WEIGHTS), np.repeat([0.02, 0.1], [WEIGHTS, RECALL_WEIGHTS])
)


def first_day_prior(means: np.ndarray = MEANS) -> WeightPrior:
    variance = np.repeat([PRACTICE_VARIANCE, RECALL_VARIANCE], [WEIGHTS, RECALL_WEIGHTS])
    by_scope = variance[FIRST_PRACTICE_WEIGHT:WEIGHTS].reshape(column.SCOPES, column.SCOPE_WIDTH)
    by_scope[ITEM] = SAME_ITEM_VARIANCE
    by_scope[:, [column.LOG_SECONDS_AWAY, column.LOG_HOURS_AWAY]] = TIME_VARIANCE
    variance[WEIGHTS:][[CARD_SCHEDULE, SKILL_SCHEDULE]] = SHIFT_VARIANCE
    return WeightPrior(np.pad(means, (0, RECALL_WEIGHTS)), variance)
