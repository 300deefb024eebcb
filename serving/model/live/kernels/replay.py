"""Predicting for a student, and learning answers group by group."""

import math
from typing import Any

import numpy as np

from tutortrace.serving.model.features import estimates as column
from tutortrace.serving.model.features.estimates import SCALE
from tutortrace.serving.model.live.kernels.compiling import compiled, compiled_without_gil
from tutortrace.serving.model.live.kernels.evidence import WEIGHTS, learn_shared, regressors
from tutortrace.serving.model.live.kernels.items import ItemTables, estimate_item, to_fixed
from tutortrace.serving.model.live.kernels.learning import learn_group
from tutortrace.serving.model.live.kernels.recall import RECALL_WEIGHTS, apply_memory
from tutortrace.serving.model.live.kernels.students import (
    Rows,
    Students,
    estimate_student,
    scope_keys,
    widen,
)


@compiled
def _combine(estimate: np.ndarray, weights: np.ndarray, x: np.ndarray) -> None:
    """Sets the logit. Without weights, the estimate's own practice effect stays."""
    if len(weights):
        regressors(estimate, x)
        effect = 0.0
        for number in range(WEIGHTS):
            effect += weights[number] * x[number]
        estimate[column.PRACTICE_EFFECT] = to_fixed(effect)
    logit = float(estimate[column.EASINESS]) + estimate[column.ABILITY]
    estimate[column.LOGIT] = to_fixed((logit + estimate[column.PRACTICE_EFFECT]) / SCALE)


@compiled
def _complete(
    tables: ItemTables,
    students: Students,
    student: Any,
    row: int,
    shown: float,
    weights: np.ndarray,
    space: np.ndarray,
    estimate: np.ndarray,
) -> None:
    """Fills in all but the item's part. Without weights, the rest of the shared part stays too."""
    if len(weights) and not tables.items[row]["skills"]:
        estimate_student(tables, students, student, row, math.nan, space, estimate)
        _combine(estimate, weights, space)
        estimate[column.UNPAUSED_LOGIT] = estimate[column.LOGIT]
    elif len(weights):
        estimate[column.UNPAUSED_LOGIT] = 0
    estimate_student(tables, students, student, row, shown, space, estimate)
    _combine(estimate, weights, space)
    if len(weights):
        apply_memory(estimate, weights[WEIGHTS:], space[:RECALL_WEIGHTS])


@compiled
def predict(
    tables: ItemTables, student: Students, items: np.ndarray, shown: float, weights: np.ndarray
) -> np.ndarray:
    """Returns the estimate of one student for each item."""
    estimates = np.zeros((len(items), column.WIDTH), np.int16)
    space = np.empty(column.WIDTH)
    first = np.int32(0)  # as in a replay, or `_complete` would be compiled twice
    for number, row in enumerate(items):
        estimate_item(tables, row, estimates[number])
        _complete(tables, student, first, row, shown, weights, space, estimates[number])
    return estimates


@compiled_without_gil
def replay(
    tables: ItemTables,
    students: Students,
    rows: Rows,
    group_starts: np.ndarray,
    group_ends: np.ndarray,
    estimates: np.ndarray,
    weights: np.ndarray,
    covariance: np.ndarray,
) -> None:
    """Predicts each group whole, then learns it. Fills in as many columns as `estimates` has.

    With a covariance, the items and the weights learn too. Without one, only the students do, and
    the shared part of each estimate is taken as given; weights then replace their own effects.
    """
    if not len(group_starts):
        return
    group = np.zeros(((group_ends - group_starts).max(), column.WIDTH), np.int16)
    space, gain = np.empty(column.WIDTH), np.empty(WEIGHTS)
    for number, start in enumerate(group_starts):
        for row in range(start, group_ends[number]):
            estimate, item = group[row - start], rows.item[row]
            if len(covariance):
                estimate_item(tables, item, estimate)
            else:
                for place in range(column.SHARED_WIDTH):
                    estimate[place] = estimates[row, place]
            student, shown = rows.student[row], rows.shown[row]
            _complete(tables, students, student, item, shown, weights, space, estimate)
            moment = -1 if math.isnan(rows.timestamp[row]) else rows.timestamp[row]
            estimate[column.BEFORE_PRIOR] = moment <= tables.prior_until
        learn_group(tables, students, rows, start, group[: group_ends[number] - start])
        for row in range(start, group_ends[number]):
            estimate = group[row - start]
            if len(covariance):
                learn_shared(tables, rows, row, estimate, weights, covariance, space, gain)
            for place in range(estimates.shape[1]):
                estimates[row, place] = estimate[place]


@compiled
def advance_beliefs(
    tables: ItemTables, keys: np.ndarray, beliefs: np.ndarray, answers: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns one student's keys and beliefs after whole groups of `ANSWER_RECORD`s."""
    items, count = answers["item"].copy(), len(answers)
    keys, beliefs = widen(keys, beliefs, scope_keys(tables, items))
    times = answers["timestamp"].copy(), answers["shown"].copy()
    details = answers["elapsed"].astype(np.float32), answers["rating"].astype(np.float32)
    rows = Rows(np.zeros(count, np.int32), items, answers["correct"] > 0, *times, *details)
    starts = np.flatnonzero(answers["starts_group"])
    estimates = np.empty((count, column.SHARED_WIDTH), np.int16)
    ends = np.full(len(starts), count)
    for number in range(1, len(starts)):
        ends[number - 1] = starts[number]
    for row in range(count):
        for place in range(column.SHARED_WIDTH):
            estimates[row, place] = answers[row]["estimate"][place]
    student = Students(np.array([0, len(keys)]), keys, beliefs)
    replay(tables, student, rows, starts, ends, estimates, np.zeros(0), np.zeros((0, 0)))
    return keys, beliefs
