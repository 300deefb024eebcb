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
def _set_logit(estimate: np.ndarray, weights: np.ndarray, x: np.ndarray) -> None:
    """Sets the logit. If `weights` is empty, the estimate keeps its stored practice effect."""
    if len(weights):
        regressors(estimate, x)
        effect = 0.0
        for number in range(WEIGHTS):
            effect += weights[number] * x[number]
        estimate[column.PRACTICE_EFFECT] = to_fixed(effect)
    logit = float(estimate[column.EASINESS]) + estimate[column.ABILITY]
    estimate[column.LOGIT] = to_fixed((logit + estimate[column.PRACTICE_EFFECT]) / SCALE)


@compiled
def complete_estimate(
    tables: ItemTables,
    students: Students,
    student: Any,
    row: int,
    shown: float,
    weights: np.ndarray,
    scratch: np.ndarray,
    estimate: np.ndarray,
) -> None:
    """Fills in all but the item's columns. If `weights` is empty, the shared columns all stay."""
    if len(weights) and not tables.items[row]["skills"]:
        estimate_student(tables, students, student, row, math.nan, scratch, estimate)
        _set_logit(estimate, weights, scratch)
        estimate[column.UNPAUSED_LOGIT] = estimate[column.LOGIT]
    estimate_student(tables, students, student, row, shown, scratch, estimate)
    _set_logit(estimate, weights, scratch)
    if len(weights):
        apply_memory(estimate, weights[WEIGHTS:], scratch[:RECALL_WEIGHTS])


@compiled
def predict(
    tables: ItemTables, student: Students, items: np.ndarray, shown: float, weights: np.ndarray
) -> np.ndarray:
    """Returns the estimate of one student for each item."""
    estimates = np.zeros((len(items), column.WIDTH), np.int16)
    scratch = np.empty(column.WIDTH)
    first = np.int32(0)  # a replay's type, or `complete_estimate` would be compiled twice
    for number, row in enumerate(items):
        estimate_item(tables, row, estimates[number])
        complete_estimate(tables, student, first, row, shown, weights, scratch, estimates[number])
    return estimates


@compiled_without_gil
def _replay(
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

    Both modes share this loop so that it compiles once. For students alone, `covariance` is empty.
    """
    if not len(group_starts):
        return
    group = np.zeros(((group_ends - group_starts).max(), column.WIDTH), np.int16)
    scratch, gain = np.empty(column.WIDTH), np.empty(WEIGHTS)
    for number, start in enumerate(group_starts):
        for row in range(start, group_ends[number]):
            estimate, item = group[row - start], rows.item[row]
            if len(covariance):
                estimate_item(tables, item, estimate)
            else:
                for place in range(column.SHARED_WIDTH):
                    estimate[place] = estimates[row, place]
            student, shown = rows.student[row], rows.shown[row]
            complete_estimate(tables, students, student, item, shown, weights, scratch, estimate)
            moment = -1 if math.isnan(rows.timestamp[row]) else rows.timestamp[row]
            estimate[column.BEFORE_PRIOR] = moment <= tables.prior_until
        learn_group(tables, students, rows, start, group[: group_ends[number] - start])
        for row in range(start, group_ends[number]):
            estimate = group[row - start]
            if len(covariance):
                learn_shared(tables, rows, row, estimate, weights, covariance, scratch, gain)
            for place in range(estimates.shape[1]):
                estimates[row, place] = estimate[place]


def replay_all(
    tables: ItemTables,
    students: Students,
    rows: Rows,
    groups: tuple[np.ndarray, np.ndarray],
    estimates: np.ndarray,
    weights: np.ndarray,
    covariance: np.ndarray,
) -> None:
    """Fills in `estimates`. The students, the items and the weights all learn, in place."""
    _replay(tables, students, rows, *groups, estimates, weights, covariance)


def replay_students(
    tables: ItemTables,
    students: Students,
    rows: Rows,
    groups: tuple[np.ndarray, np.ndarray],
    estimates: np.ndarray,
    weights: np.ndarray | None,
) -> None:
    """Completes `estimates` from their shared columns. Only the students learn.

    With `weights`, the practice and memory effects among those columns are computed again.
    """
    weights = np.zeros(0) if weights is None else weights
    _replay(tables, students, rows, *groups, estimates, weights, np.zeros((0, 0)))


@compiled
def advance_beliefs(
    tables: ItemTables, keys: np.ndarray, beliefs: np.ndarray, answers: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns one student's keys and beliefs after whole groups of `ANSWER_RECORD`s."""
    items, count = answers["item"].copy(), len(answers)
    keys, beliefs = widen(keys, beliefs, scope_keys(tables, items))
    times = answers["timestamp"].copy(), answers["shown"].copy()
    details = answers["elapsed"].astype(np.float32), answers["rating"].astype(np.float32)
    marks = answers["correct"] > 0, answers["credit"].astype(np.float32)
    rows = Rows(np.zeros(count, np.int32), items, *marks, *times, *details)
    starts = np.flatnonzero(answers["starts_group"])
    estimates = np.empty((count, column.SHARED_WIDTH), np.int16)
    ends = np.full(len(starts), count)
    for number in range(1, len(starts)):
        ends[number - 1] = starts[number]
    for row in range(count):
        for place in range(column.SHARED_WIDTH):
            estimates[row, place] = answers[row]["estimate"][place]
    student = Students(np.array([0, len(keys)]), keys, beliefs)
    _replay(tables, student, rows, starts, ends, estimates, np.zeros(0), np.zeros((0, 0)))
    return keys, beliefs
