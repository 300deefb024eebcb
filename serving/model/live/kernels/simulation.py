"""Plays out a student's next answers, each drawn from the chance that the earlier ones leave."""

import math

import numpy as np

from tutortrace.serving.model.features import estimates as column
from tutortrace.serving.model.features.estimates import SCALE
from tutortrace.serving.model.live.kernels.compiling import compiled, compiled_without_gil
from tutortrace.serving.model.live.kernels.items import ItemTables, estimate_item
from tutortrace.serving.model.live.kernels.learning import learn_group
from tutortrace.serving.model.live.kernels.replay import complete_estimate
from tutortrace.serving.model.live.kernels.students import Rows, Students


@compiled
def drawn_credit(draw: float, chance: float, partial_share: float) -> float:
    """Returns 1, 0, or with probability `partial_share` the chance. Its mean is the chance."""
    right = (1 - partial_share) * chance
    return 1.0 if draw < right else chance if draw < right + partial_share else 0.0


@compiled_without_gil
def simulate(
    tables: ItemTables,
    student: Students,
    items: np.ndarray,
    shown: float,
    weights: np.ndarray,
    draws: np.ndarray,
    partial_share: float,
) -> np.ndarray:
    """Returns the logit before each answer of each run. `draws` is uniform, (runs, items).

    The student must have a belief for every scope of the items, and is left unchanged.
    """
    count, logits = len(items), np.empty_like(draws)
    moments, unknown = np.full(count, shown), np.full(count, math.nan, np.float32)
    marks = np.zeros(count, np.bool_), np.zeros(count, np.float32)
    rows = Rows(np.zeros(count, np.int32), items, *marks, moments, moments, unknown, unknown)
    estimates, scratch = np.zeros((count, column.WIDTH), np.int16), np.empty(column.WIDTH)
    for place, row in enumerate(items):
        estimate_item(tables, row, estimates[place])
    for run in range(len(draws)):
        copy = Students(student.starts, student.keys, student.beliefs.copy())
        for place, row in enumerate(items):
            estimate = estimates[place]
            complete_estimate(tables, copy, np.int32(0), row, shown, weights, scratch, estimate)
            logit = (float(estimate[column.LOGIT]) + estimate[column.MEMORY_EFFECT]) / SCALE
            credit = drawn_credit(draws[run, place], 1 / (1 + math.exp(-logit)), partial_share)
            logits[run, place], rows.credit[place], rows.correct[place] = logit, credit, credit == 1
            learn_group(tables, copy, rows, place, estimates[place : place + 1])
    return logits
