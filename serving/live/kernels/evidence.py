"""What an answer teaches about its item, and about the weights that all students share."""

import math

import numpy as np

from tutortrace.serving.features import estimates as column
from tutortrace.serving.features.estimates import SCALE
from tutortrace.serving.live.kernels.compiling import compiled
from tutortrace.serving.live.kernels.items import UNIT, ItemTables, add_to_tags
from tutortrace.serving.live.kernels.students import Rows, surprise_of

RELATIVE_EASINESS_WEIGHT, FIRST_PRACTICE_WEIGHT = 1, 4  # places among the weights
WEIGHTS = FIRST_PRACTICE_WEIGHT + column.SCOPES * column.SCOPE_WIDTH
WEIGHT_VARIANCE = 0.02  # of the prior
FULL_ATTEMPTS = 3  # of one student at one item; later ones teach the weights less and less


@compiled
def regressors(estimate: np.ndarray, x: np.ndarray) -> None:
    """Fills in what the weights multiply."""
    x[0] = 1
    x[1] = estimate[column.RELATIVE_EASINESS] / SCALE
    x[2] = 2 * estimate[column.EASINESS_VARIANCE] / SCALE
    x[3] = x[1] * x[2]
    for number in range(FIRST_PRACTICE_WEIGHT, WEIGHTS):
        x[number] = estimate[column.PRACTICE + number - FIRST_PRACTICE_WEIGHT] / SCALE


@compiled
def _add_to_item(item: np.void, estimate: np.ndarray, correct: bool, moment: float) -> None:
    """Attempt k weighs 1 / k^2, so that all of one student's weigh less than two students do."""
    item["answers"] += 1
    item["first_moment"] = min(item["first_moment"], -1 if math.isnan(moment) else int(moment))
    if not estimate[column.ATTEMPT]:
        return
    surprise, curvature = surprise_of(estimate, correct)
    noise = 1 + curvature * estimate[column.ABILITY_VARIANCE] / SCALE
    weight = UNIT / float(estimate[column.ATTEMPT]) ** 2 / noise
    shift = curvature * estimate[column.EASINESS] / SCALE + surprise
    item["precision"] += round(weight * curvature)
    item["shift"] += round(weight * shift)


@compiled
def _weight_evidence(estimate: np.ndarray, correct: bool) -> tuple[float, float]:
    """An answer that the prior may hold teaches nothing: its easiness could know its outcome."""
    if not estimate[column.ATTEMPT] or estimate[column.BEFORE_PRIOR]:
        return 0.0, 0.0
    surprise, curvature = surprise_of(estimate, correct)
    variance = (
        float(estimate[column.ABILITY_VARIANCE]) + estimate[column.EASINESS_VARIANCE]
    ) / SCALE
    weight = min(1.0, FULL_ATTEMPTS / estimate[column.ATTEMPT]) / (1 + curvature * variance)
    shift = curvature * estimate[column.PRACTICE_EFFECT] / SCALE + surprise
    return weight * curvature, weight * shift


@compiled
def sum_evidence(
    estimates: np.ndarray,
    correct: np.ndarray,
    item: np.ndarray,
    moment: np.ndarray,
    on_items: np.ndarray,
) -> tuple[np.ndarray, float]:
    """Adds each answer's evidence to its item's. Returns their sum on the weights, and its moment.

    That sum is the upper triangle of the precision matrix by rows, then the shift, then a count.
    """
    on_weights, x = np.zeros(WEIGHTS * (WEIGHTS + 3) // 2 + 1, np.int64), np.empty(WEIGHTS)
    first_moment = math.inf
    for row, estimate in enumerate(estimates):
        _add_to_item(on_items[item[row]], estimate, correct[row], moment[row])
        if not estimate[column.BEFORE_PRIOR]:
            first_moment = min(first_moment, -1 if math.isnan(moment[row]) else moment[row])
        precision, shift = _weight_evidence(estimate, correct[row])
        if not precision:
            continue
        regressors(estimate, x)
        start = 0
        for i in range(WEIGHTS):
            if x[i]:
                for j in range(i, WEIGHTS):
                    on_weights[start + j - i] += np.int64(UNIT * precision * x[i] * x[j])
                on_weights[i - WEIGHTS - 1] += np.int64(UNIT * shift * x[i])
            start += WEIGHTS - i
        on_weights[-1] += 1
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
    """Adds one answer's evidence in memory. The weights follow by the Sherman-Morrison formula."""
    add_to_tags(tables, rows.item[row], -1.0)
    _add_to_item(tables.items[rows.item[row]], estimate, rows.correct[row], rows.timestamp[row])
    add_to_tags(tables, rows.item[row], 1.0)

    curvature, slope = _weight_evidence(estimate, rows.correct[row])
    if not curvature:
        return
    regressors(estimate, x)
    gain[:] = 0
    spread = effect = 0.0
    for i in range(WEIGHTS):
        for j in range(WEIGHTS):
            gain[j] += covariance[i, j] * x[i]
    for i in range(WEIGHTS):
        spread += gain[i] * x[i]
        effect += weights[i] * x[i]
    for i in range(WEIGHTS):
        step = gain[i] / (1 + curvature * spread)
        weights[i] += step * (slope - curvature * effect)
        for j in range(WEIGHTS):
            covariance[i, j] -= curvature * step * gain[j]
