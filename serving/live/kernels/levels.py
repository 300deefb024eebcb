"""A student's level in each skill, filtered along their answers in that skill.

    logit of a right answer = level + easiness of the item

The beliefs share every answer's evidence among all of a student's skills, which is best for
predicting. A status must not move when another skill is practised, so it has this filter of its
own. It reads the live model only at an answer in the skill, through that answer's estimate.
"""

import math
from typing import NamedTuple

import numpy as np

from tutortrace.serving.features.estimates import EASINESS, LOGIT, SCALE
from tutortrace.serving.live.kernels.compiling import compiled
from tutortrace.serving.live.kernels.items import ItemTables
from tutortrace.serving.live.kernels.students import SKILL, scope_of, widen

# Variances, in squared logits: before the first answer, and added by each answer. The level expects
# more change than is usual, so that a status follows a run of answers promptly.
PRIOR_VARIANCE, DRIFT = 0.8, 0.08
PULL = 0.3  # toward what the live model expected of an answer, before that answer is counted
SLACK = 0.85  # logits that a level may fall from its best before that is forgotten
RECENCY = 0.25  # the weight of the latest answer in the recent share of right ones


class Level(NamedTuple):
    level: float
    variance: float
    best: float  # lets a mastered skill survive one slip
    recent: float
    attempts: int
    rights: int
    last_time: int  # these two are 0 if unknown
    last_right_time: int  # a failed review must not restart the forgetting
    last_answer: int  # its number among all the student's answers


LEVEL = np.dtype([*Level.__annotations__.items()])


@compiled
def advance_levels(
    tables: ItemTables, keys: np.ndarray, levels: np.ndarray, answers: np.ndarray, earlier: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns a student's keys and levels after `ANSWER_RECORD`s that follow `earlier` answers."""
    touched = [
        (row, scope_of(tables, answers[row]["item"], SKILL + number)[1])
        for row in range(len(answers))
        for number in range(tables.items[answers[row]["item"]]["skills"])
    ]
    keys, levels = widen(keys, levels, np.array([key for _, key in touched], np.uint64))
    for row, key in touched:
        own = levels[np.searchsorted(keys, key)]
        _update(own, answers[row])
        own["last_answer"] = earlier + row + 1
    return keys, levels


@compiled
def _update(own: np.void, answer: np.void) -> None:
    easiness, correct = answer["estimate"][EASINESS] / SCALE, answer["correct"]
    expected_level = answer["estimate"][LOGIT] / SCALE - easiness
    if not own["attempts"]:
        own["level"], own["best"] = expected_level, -math.inf
        own["variance"], own["recent"] = PRIOR_VARIANCE, 0.5
    level = own["level"] + PULL * (expected_level - own["level"])
    expected = 1 / (1 + math.exp(-level - easiness))
    variance = own["variance"] / (1 + own["variance"] * expected * (1 - expected))
    own["level"] = level + variance * (correct - expected)
    own["variance"] = min(variance + DRIFT, PRIOR_VARIANCE)
    if not 0 < own["best"] - own["level"] < SLACK:
        own["best"] = own["level"]
    own["recent"] += RECENCY * (correct - own["recent"])
    own["attempts"] += 1
    moment = 0 if math.isnan(answer["timestamp"]) else int(answer["timestamp"])
    own["last_time"] = moment or own["last_time"]
    if correct:
        own["rights"] += 1
        own["last_right_time"] = moment
