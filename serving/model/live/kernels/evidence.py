"""What an answer teaches about its item, and about the weights that all students share."""

import math

import numpy as np

from tutortrace.serving.model.features import estimates as column
from tutortrace.serving.model.features.estimates import SCALE
from tutortrace.serving.model.live.kernels.compiling import compiled
from tutortrace.serving.model.live.kernels.items import UNIT, ItemTables, add_to_tags
from tutortrace.serving.model.live.kernels.memory import SPACED_DAYS
from tutortrace.serving.model.live.kernels.recall import (
    RECALL_WEIGHTS,
    card_observation,
    schedule_observation,
)
from tutortrace.serving.model.live.kernels.students import Rows, surprise_of

RELATIVE_EASINESS_WEIGHT, FIRST_PRACTICE_WEIGHT = 1, 4  # places among the weights
WEIGHTS = FIRST_PRACTICE_WEIGHT + column.SCOPES * column.SCOPE_WIDTH
FULL_ATTEMPTS = 3  # a student's later attempts at an item weigh this / the attempt's number
REPEAT_WEIGHT = 0.1  # of a card's repeat on the same day, relative to a spaced review
# Evidence on the practice weights is the upper triangle of their precision by rows, then their
# shift, then a count of answers. That on the recall weights follows, without a count.
COUNT = WEIGHTS * (WEIGHTS + 3) // 2
SUMS = COUNT + 1 + RECALL_WEIGHTS * (RECALL_WEIGHTS + 3) // 2


@compiled
def regressors(estimate: np.ndarray, x: np.ndarray) -> None:
    """Fills `x` with the inputs that the weights multiply."""
    x[0] = 1
    x[1] = estimate[column.RELATIVE_EASINESS] / SCALE
    x[2] = 2 * estimate[column.EASINESS_VARIANCE] / SCALE
    x[3] = x[1] * x[2]
    for number in range(FIRST_PRACTICE_WEIGHT, WEIGHTS):
        x[number] = estimate[column.PRACTICE + number - FIRST_PRACTICE_WEIGHT] / SCALE


@compiled
def _add_to_item(item: np.void, estimate: np.ndarray, credit: float, moment: float) -> None:
    """Attempt k weighs 1 / k^2, so a student's attempts together weigh less than 2."""
    item["answers"] += 1
    item["first_moment"] = min(item["first_moment"], -1 if math.isnan(moment) else int(moment))
    if not estimate[column.ATTEMPT]:
        return
    surprise, curvature = surprise_of(estimate, credit)
    noise = 1 + curvature * estimate[column.ABILITY_VARIANCE] / SCALE
    weight = UNIT / float(estimate[column.ATTEMPT]) ** 2 / noise
    shift = curvature * estimate[column.EASINESS] / SCALE + surprise
    item["precision"] += round(weight * curvature)
    item["shift"] += round(weight * shift)


@compiled
def _weight_evidence(estimate: np.ndarray, credit: float) -> tuple[float, float]:
    """Returns the precision and the shift that an answer adds to the practice weights.

    Skips the prior's training answers, whose easiness would leak their labels.
    """
    if not estimate[column.ATTEMPT] or estimate[column.BEFORE_PRIOR]:
        return 0.0, 0.0
    surprise, curvature = surprise_of(estimate, credit)
    variance = (
        float(estimate[column.ABILITY_VARIANCE]) + estimate[column.EASINESS_VARIANCE]
    ) / SCALE
    weight = min(1.0, FULL_ATTEMPTS / estimate[column.ATTEMPT]) / (1 + curvature * variance)
    if estimate[column.INFLUENCE]:
        weight *= estimate[column.INFLUENCE] / SCALE
    shift = curvature * estimate[column.PRACTICE_EFFECT] / SCALE + surprise
    return weight * curvature, weight * shift


@compiled
def _recall_evidence(
    estimate: np.ndarray, credit: float, for_schedule: bool, x: np.ndarray
) -> tuple[float, float]:
    """Like `_weight_evidence`, for the recall weights. Also fills `x` with the regressors."""
    if estimate[column.BEFORE_PRIOR]:
        return 0.0, 0.0
    applies, default, logit = (
        schedule_observation(estimate, x) if for_schedule else card_observation(estimate, x)
    )
    if not applies:
        return 0.0, 0.0
    chance, weight = 1 / (1 + math.exp(-logit)), 1.0
    if not for_schedule and estimate[column.SAME_DAY] / SCALE > 1 - SPACED_DAYS:
        weight = REPEAT_WEIGHT * min(1.0, FULL_ATTEMPTS / estimate[column.ATTEMPT])
    curvature = chance * (1 - chance)
    return weight * curvature, weight * (curvature * (logit - default) + credit - chance)


@compiled
def _add_products(sums: np.ndarray, x: np.ndarray, precision: float, shift: float) -> None:
    size, start = len(x), 0
    for i in range(size):
        if x[i]:
            for j in range(i, size):
                sums[start + j - i] += np.int64(UNIT * precision * x[i] * x[j])
            sums[size * (size + 1) // 2 + i] += np.int64(UNIT * shift * x[i])
        start += size - i


@compiled
def sum_evidence(
    estimates: np.ndarray,
    credit: np.ndarray,
    item: np.ndarray,
    moment: np.ndarray,
    on_items: np.ndarray,
) -> tuple[np.ndarray, float]:
    """Adds each answer's evidence to `on_items`.

    Returns the summed evidence on the weights, and the time of the first answer after the prior's.
    """
    on_weights, x, recall_x = np.zeros(SUMS, np.int64), np.empty(WEIGHTS), np.empty(RECALL_WEIGHTS)
    first_moment = math.inf
    for row, estimate in enumerate(estimates):
        _add_to_item(on_items[item[row]], estimate, credit[row], moment[row])
        if not estimate[column.BEFORE_PRIOR]:
            first_moment = min(first_moment, -1 if math.isnan(moment[row]) else moment[row])
        precision, shift = _weight_evidence(estimate, credit[row])
        if precision:
            regressors(estimate, x)
            _add_products(on_weights, x, precision, shift)
            on_weights[COUNT] += 1
        for regression in range(2):
            precision, shift = _recall_evidence(estimate, credit[row], regression == 1, recall_x)
            if precision:
                _add_products(on_weights[COUNT + 1 :], recall_x, precision, shift)
    return on_weights, first_moment


@compiled
def learn_shared(
    tables: ItemTables,
    rows: Rows,
    row: int,
    estimate: np.ndarray,
    weights: np.ndarray,
    covariance: np.ndarray,
    x: np.ndarray,
    gain: np.ndarray,
) -> None:
    """Adds one answer's evidence in memory. `x` and `gain` are working space."""
    add_to_tags(tables, rows.item[row], -1.0)
    _add_to_item(tables.items[rows.item[row]], estimate, rows.credit[row], rows.timestamp[row])
    add_to_tags(tables, rows.item[row], 1.0)

    curvature, slope = _weight_evidence(estimate, rows.credit[row])
    if curvature:
        regressors(estimate, x)
        _update_weights(weights, covariance, 0, x[:WEIGHTS], gain, curvature, slope)
    x = x[:RECALL_WEIGHTS]
    for regression in range(2):
        curvature, slope = _recall_evidence(estimate, rows.credit[row], regression == 1, x)
        if curvature:
            _update_weights(weights, covariance, WEIGHTS, x, gain, curvature, slope)


@compiled
def _update_weights(
    weights: np.ndarray,
    covariance: np.ndarray,
    first: int,
    x: np.ndarray,
    gain: np.ndarray,
    curvature: float,
    slope: float,
) -> None:
    """Updates `len(x)` weights from `first` on, and their covariance (Sherman-Morrison)."""
    gain[:] = 0
    size, spread, effect = len(x), 0.0, 0.0
    for i in range(size):
        row = covariance[first + i, first:]
        for j in range(size):
            gain[j] += row[j] * x[i]
    for i in range(size):
        spread += gain[i] * x[i]
        effect += weights[first + i] * x[i]
    for i in range(size):
        row, step = covariance[first + i, first:], gain[i] / (1 + curvature * spread)
        weights[first + i] += step * (slope - curvature * effect)
        for j in range(size):
            row[j] -= curvature * step * gain[j]
