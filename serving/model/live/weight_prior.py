"""Where the shared weights start, so that a new store predicts well from its first day."""

from typing import NamedTuple

import numpy as np

from tutortrace.serving.model.features import estimates as column
from tutortrace.serving.model.live.kernels.evidence import FIRST_PRACTICE_WEIGHT, WEIGHTS
from tutortrace.serving.model.live.kernels.recall import CARD_SCHEDULE, RECALL_WEIGHTS

PRACTICE_VARIANCE, RECALL_VARIANCE = 0.02, 0.1
# The columns for time away reach 4 after a summer, so two answers must hardly move their weights.
TIME_VARIANCE = 0.0005
SCHEDULE_VARIANCE = 0.015  # three lapses then move a newcomer's first gap by under 15%

# The practice weights' means over eight public logs, which docs/figures.md credits. The benchmark
# `live` fits them. After the item's four, there is a row for each scope.
# fmt: off
MEANS = np.array([
    -0.17, 0.15, 0.01, 0.04,
    0.06, 0.18, -0.22, 0.13, 0.12, 0.1, -0.01, -0.3, -0.02, -0.02, 0,
    0.13, 0.23, 0.84, -0.29, -0.07, 0.27, 0.27, 0.23, 0.28, -0.3, -0.01,
    0.13, 0.28, -0.21, -0.05, 0.06, -0.01, 0, -0.39, -0.06, 0.04, -0.1,
    0.15, 0.05, -0.04, 0.08, -0.09, 0.12, 0.01, -0.67, 0.05, -0.06, -0.03,
])
# fmt: on


class WeightPrior(NamedTuple):
    """Of the practice weights, and then the recall weights."""

    mean: np.ndarray
    variance: np.ndarray


FLAT_PRIOR = WeightPrior(  # that of bundles up to format 3
    np.zeros(WEIGHTS + RECALL_WEIGHTS),
    np.repeat([PRACTICE_VARIANCE, RECALL_VARIANCE], [WEIGHTS, RECALL_WEIGHTS]),
)


def first_day_prior(means: np.ndarray = MEANS) -> WeightPrior:
    variance = FLAT_PRIOR.variance.copy()
    by_scope = variance[FIRST_PRACTICE_WEIGHT:WEIGHTS].reshape(column.SCOPES, column.SCOPE_WIDTH)
    by_scope[:, [column.LOG_SECONDS_AWAY, column.LOG_HOURS_AWAY]] = TIME_VARIANCE
    variance[WEIGHTS + CARD_SCHEDULE :] = SCHEDULE_VARIANCE
    return WeightPrior(np.pad(means, (0, RECALL_WEIGHTS)), variance)
