"""Three small logistic regressions on memory, whose weights all students share.

One corrects the chance of a card, which is an item without skills, once the student has met it.
The others calibrate FSRS's forgetting curve for the schedule of cards, and for that of skills.
Each weight is a departure from a default, so that all start at 0.
"""

import math

import numpy as np

from tutortrace.serving.model.features import estimates as column
from tutortrace.serving.model.features.estimates import SCALE
from tutortrace.serving.model.live.kernels.compiling import compiled
from tutortrace.serving.model.live.kernels.items import to_fixed
from tutortrace.serving.model.live.kernels.memory import LOGIT_AT_STABILITY, SPACED_DAYS
from tutortrace.serving.model.live.kernels.students import SKILL

# Places among the weights. The first ones multiply the item's memory columns, in their order.
CARD_COLUMNS = column.SKILL_SPACED - column.MEMORY
INTERCEPT, RECALL, SAME_DAY = range(3)
UNPAUSED, CARD_SCHEDULE, SKILL_SCHEDULE = CARD_COLUMNS, CARD_COLUMNS + 1, CARD_COLUMNS + 3
RECALL_WEIGHTS = SKILL_SCHEDULE + 2  # a schedule has a shift and a slope
INTERCEPT_SCALE, SHIFT_SCALE, SLOPE_SCALE = 2.0, 1.5, 0.3  # scale these weights' priors

# By default: FSRS's share of a card's logit, and what a last answer that was wrong adds to it.
FSRS_SHARE, AFTER_FAILURE = 0.45, -0.4
LEAST_RECALL_WEIGHT = 0.02  # keeps the chance falling with time
SKILL_LOGIT = math.log(0.7 / 0.3)  # of a known skill once its stability has passed, by default
KNOWN = 0.7  # a skill counts as known from this recent outcome, on a scale of -1 to 1
_SKILL_OUTCOME = column.PRACTICE + SKILL * column.SCOPE_WIDTH + column.RECENT_OUTCOME


@compiled
def _card_regressors(estimate: np.ndarray, x: np.ndarray) -> float:
    """Fills `x` with the regressors, and returns the logit that weights of 0 would give."""
    x[:] = 0
    for number in range(CARD_COLUMNS):
        x[number] = estimate[column.MEMORY + number] / SCALE
    x[INTERCEPT] = INTERCEPT_SCALE
    x[UNPAUSED] = estimate[column.UNPAUSED_LOGIT] / SCALE - LOGIT_AT_STABILITY
    blend = FSRS_SHARE * x[RECALL] + (1 - FSRS_SHARE) * x[UNPAUSED]
    return LOGIT_AT_STABILITY + blend + AFTER_FAILURE * estimate[column.LAST_AGAIN] / SCALE


@compiled
def apply_memory(estimate: np.ndarray, weights: np.ndarray, x: np.ndarray) -> None:
    """Sets the memory effect and the schedule's calibration. Time only lowers a card's chance."""
    first = CARD_SCHEDULE if estimate[column.IS_CARD] else SKILL_SCHEDULE
    estimate[column.SCHEDULE_SHIFT] = to_fixed(SHIFT_SCALE * weights[first])
    estimate[column.SCHEDULE_SLOPE] = to_fixed(SLOPE_SCALE * weights[first + 1])
    estimate[column.MEMORY_EFFECT] = 0
    if estimate[column.IS_CARD] and estimate[column.REVIEWED]:
        logit = _card_regressors(estimate, x)
        for number in range(UNPAUSED + 1):
            weight = weights[number]
            if number == RECALL:
                weight = max(weight, LEAST_RECALL_WEIGHT - FSRS_SHARE)
            logit += x[number] * (max(weight, 0.0) if number == SAME_DAY else weight)
        estimate[column.MEMORY_EFFECT] = to_fixed(logit - estimate[column.LOGIT] / SCALE)


@compiled
def card_observation(estimate: np.ndarray, x: np.ndarray) -> tuple[bool, float, float]:
    """Returns whether the regression applies, and its default and predicted logits. Fills `x`."""
    if not (estimate[column.IS_CARD] and estimate[column.REVIEWED]):
        return False, 0.0, 0.0
    predicted = (float(estimate[column.LOGIT]) + estimate[column.MEMORY_EFFECT]) / SCALE
    return True, _card_regressors(estimate, x), predicted


@compiled
def schedule_observation(estimate: np.ndarray, x: np.ndarray) -> tuple[bool, float, float]:
    """Like `card_observation`. It applies only to a spaced review of a card or a known skill."""
    if estimate[column.IS_CARD]:
        applies = estimate[column.REVIEWED] and estimate[column.SAME_DAY] / SCALE <= 1 - SPACED_DAYS
        first, place, default = CARD_SCHEDULE, column.RECALL_LOGIT, LOGIT_AT_STABILITY
    else:
        is_known = estimate[_SKILL_OUTCOME] / SCALE >= KNOWN
        applies = is_known and estimate[column.SKILL_SPACED] == SCALE
        first, place, default = SKILL_SCHEDULE, column.SKILL_RECALL_LOGIT, SKILL_LOGIT
    recall = estimate[place] / SCALE
    if not applies:
        return False, 0.0, 0.0
    x[:] = 0
    x[first], x[first + 1] = SHIFT_SCALE, SLOPE_SCALE * recall
    effect = (estimate[column.SCHEDULE_SHIFT] + estimate[column.SCHEDULE_SLOPE] * recall) / SCALE
    return True, default + recall, default + recall + effect
