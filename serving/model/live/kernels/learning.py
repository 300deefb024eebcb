"""What a group of answers teaches about its student. The order within the group plays no part."""

import math

import numpy as np

from tutortrace.serving.model.features import estimates as column
from tutortrace.serving.model.features.estimates import SCALE
from tutortrace.serving.model.live.kernels import memory
from tutortrace.serving.model.live.kernels.compiling import compiled
from tutortrace.serving.model.live.kernels.items import ITEM_VARIANCE, ItemTables
from tutortrace.serving.model.live.kernels.students import (
    ABILITY_DRIFT,
    ABILITY_PRIOR,
    ITEM,
    LASTING_RATE,
    OUTCOME_RATE,
    OVERALL,
    SKILL,
    SURPRISE_RATE,
    Rows,
    Students,
    find_belief,
    is_little_known,
    scope_of,
    surprise_of,
)

USUAL_DURATION_RATE, DURATION_RATE = 0.02, 0.4  # the latest answer's weight in a moving average
LONGEST_SECONDS = 120.0  # a longer answer was interrupted
MOST_PRACTICE = 3  # a group counts as at most this many answers, since it gives no feedback
RECALLED = 0.7  # the credit from which an answer that is not `correct` is no lapse
MOST_COUNTED = 30_000  # reviews, lapses or repeats


@compiled
def learn_group(
    tables: ItemTables, students: Students, rows: Rows, start: int, estimates: np.ndarray
) -> None:
    """Learns the rows from `start` on, one for each estimate.

    Abilities are updated answer by answer, each from the prediction that the earlier ones leave.
    Counts and moving averages take the group's mean.
    """
    count, skills = len(estimates), 0
    for row in range(start, start + count):
        skills = max(skills, tables.items[rows.item[row]]["skills"])
    positions = np.full((count, SKILL + skills), -1)  # of each answer's beliefs
    before, surprises = np.empty((count, 2)), np.empty(count)
    for place in range(count):
        item = rows.item[start + place]
        for number in range(SKILL + tables.items[item]["skills"]):
            kind, key, _ = scope_of(tables, item, number)
            position = find_belief(students, rows.student[start], key)
            positions[place, number] = position
            if position >= 0 and not students.beliefs[position]["variance"]:
                students.beliefs[position]["variance"] = ABILITY_PRIOR[kind]
        before[place, 0], before[place, 1] = _ability(tables, students, item, positions[place])
    order = _mixed_order(tables, rows, start, count)
    for turn, place in enumerate(order):
        row, estimate = start + place, estimates[place]
        ability, variance = _ability(tables, students, rows.item[row], positions[place])
        logit = estimate[column.LOGIT] / SCALE + (ability - before[place, 0])
        logit += _easiness_learned(rows.credit[start:], estimates, positions, order[:turn], place)
        stated = float(estimate[column.ABILITY_VARIANCE]) + estimate[column.EASINESS_VARIANCE]
        variance = stated / SCALE + (variance - before[place, 1])
        surprises[place] = _learn_answer(
            tables, students, rows, row, positions[place], logit, variance
        )
        if is_little_known(estimate) and not tables.is_legacy:
            students.beliefs[positions[place, OVERALL]]["little_known"] += 1
    _add_practice(students, positions, rows.credit[start : start + count], surprises)


@compiled
def _easiness_learned(
    credit: np.ndarray,
    estimates: np.ndarray,
    positions: np.ndarray,
    earlier: np.ndarray,
    place: int,
) -> float:
    """Returns how far the `earlier` answers move a new item's easiness, through its first skill.

    The student's ability must not explain the same surprise a second time.
    """
    variance = estimates[place, column.EASINESS_VARIANCE] / SCALE - ITEM_VARIANCE
    if variance <= 0:
        return 0.0
    shift = precision = 0.0
    for other in earlier:
        if positions.shape[1] == SKILL or positions[other, SKILL] == positions[place, SKILL]:
            surprise, curvature = surprise_of(estimates[other], credit[other])
            shift, precision = shift + surprise, precision + curvature
    return shift / (1 / variance + precision)


@compiled
def _ability(
    tables: ItemTables, students: Students, item: int, positions: np.ndarray
) -> tuple[float, float]:
    """Returns the student's ability on the item, and its variance."""
    ability = variance = 0.0
    for number, position in enumerate(positions):
        if position >= 0:
            share = scope_of(tables, item, number)[2]
            ability += share * students.beliefs[position]["ability"]
            variance += share**2 * students.beliefs[position]["variance"]
    return ability, variance


@compiled
def _sort_key(tables: ItemTables, rows: Rows, row: int) -> tuple[np.uint64, float]:
    return tables.items[rows.item[row]]["key"], rows.credit[row]


@compiled
def _places_by_key(
    tables: ItemTables, rows: Rows, start: int, count: int, is_right: bool
) -> np.ndarray:
    """Returns the group's places that have this outcome, sorted by item key and then by credit.

    It is an insertion sort, which compiles much faster than numpy's.
    """
    places, size = np.empty(count, np.int64), 0
    for place in range(count):
        if (rows.credit[start + place] >= 0.5) == is_right:
            key, at = _sort_key(tables, rows, start + place), size
            while at and _sort_key(tables, rows, start + places[at - 1]) > key:
                places[at], at = places[at - 1], at - 1
            places[at], size = place, size + 1
    return places[:size]


@compiled
def _mixed_order(tables: ItemTables, rows: Rows, start: int, count: int) -> np.ndarray:
    """Returns a group's places with right and wrong answers evenly mixed, each kind by item key."""
    rights, wrongs = (
        _places_by_key(tables, rows, start, count, True),
        _places_by_key(tables, rows, start, count, False),
    )
    order, rights_taken = np.empty(count, np.int64), 0
    for turn in range(count):
        is_right = 2 * rights_taken * count + count <= 2 * (turn + 1) * len(rights)
        order[turn] = rights[rights_taken] if is_right else wrongs[turn - rights_taken]
        rights_taken += is_right
    return order


@compiled
def _learn_answer(
    tables: ItemTables,
    students: Students,
    rows: Rows,
    row: int,
    positions: np.ndarray,
    logit: float,
    variance: float,
) -> float:
    """Updates all but the counts and the moving averages. Returns the answer's surprise."""
    chance = 1 / (1 + math.exp(-logit))
    surprise, curvature = rows.credit[row] - chance, chance * (1 - chance)
    course, moment = students.beliefs[positions[OVERALL]], rows.timestamp[row]
    is_recalled = rows.credit[row] >= RECALLED or (rows.correct[row] and rows.credit[row] > 0)
    rating = memory.rating_of(is_recalled, rows.rating[row])
    for number, position in enumerate(positions):
        if position < 0:
            continue
        kind, _, share = scope_of(tables, rows.item[row], number)
        belief = students.beliefs[position]
        gain = belief["variance"] * share / (1 + curvature * variance)
        belief["ability"] += gain * surprise
        belief["variance"] += ABILITY_DRIFT[kind] - gain * belief["variance"] * share * curvature
        if moment > 0 and kind in (ITEM, SKILL):
            _update_memory(belief, kind, moment, rating, tables.is_legacy)
        if moment > belief["last_time"]:
            belief["last_time"] = moment
    _learn_duration(course, students.beliefs[positions[ITEM]], rows.elapsed[row])
    return surprise


@compiled
def _update_memory(belief: np.void, kind: int, moment: float, rating: int, is_legacy: bool) -> None:
    days = max(moment - belief["last_time"], 0.0) / memory.DAY_MS
    is_spaced, failed = days >= memory.SPACED_DAYS, rating == memory.AGAIN
    if not belief["stability"]:
        belief["first_rating"] = rating
        first = rating if kind == ITEM else memory.GOOD
        belief["stability"], belief["difficulty"] = memory.first_memory(first)
        is_spaced = False
    # Within one sitting, a card's repeated failure is not a lapse, and nor is a skill's failure.
    elif is_spaced or not failed or (kind == ITEM and belief["last_rating"] != memory.AGAIN):
        earlier = float(belief["stability"]), float(belief["difficulty"])
        belief["stability"], belief["difficulty"] = memory.next_memory(*earlier, days, rating)
        if failed and not (is_spaced or is_legacy):
            belief["stability"] = memory.after_same_day_lapse(earlier[0])
    belief["last_rating"] = rating
    belief["repeats"] = 0 if is_spaced else min(belief["repeats"] + 1, MOST_COUNTED)
    if is_spaced:
        belief["reviews"] = min(belief["reviews"] + 1, MOST_COUNTED)
        belief["lapses"] = min(belief["lapses"] + failed, MOST_COUNTED)
        belief["last_review_failed"] = failed


@compiled
def _learn_duration(course: np.void, item: np.void, milliseconds: float) -> None:
    item["last_duration"] = 0
    if milliseconds > 0:
        duration = math.log1p(min(milliseconds / 1000, LONGEST_SECONDS))
        rate = USUAL_DURATION_RATE if course["duration"] else 1.0
        course["duration"] += rate * (duration - course["duration"])
        item["last_duration"] = duration - course["duration"]
    item["duration"] += DURATION_RATE * (item["last_duration"] - item["duration"])


@compiled
def _add_practice(
    students: Students, positions: np.ndarray, credit: np.ndarray, surprises: np.ndarray
) -> None:
    """Updates each scope's counts and moving averages, a course before the scopes within it.

    Overwrites `positions` with -1.
    """
    courses = positions[:, OVERALL].copy()
    for first in range(len(positions)):
        for position in positions[first]:
            if position < 0:
                continue
            count, wins, surprise = 0, 0.0, 0.0
            for place in range(first, len(positions)):
                for number in range(positions.shape[1]):
                    if positions[place, number] == position:
                        positions[place, number] = -1
                        count, surprise = count + 1, surprise + surprises[place]
                        wins += credit[place]
            belief, course = students.beliefs[position], students.beliefs[courses[first]]
            share, surprise, practice = wins / count, surprise / count, min(count, MOST_PRACTICE)
            belief["wins"] += practice * share
            belief["losses"] += practice * (1 - share)
            belief["last_answer"] = round(course["wins"] + course["losses"])
            belief["last_surprise"] = surprise
            for _ in range(practice):
                belief["outcome"] += OUTCOME_RATE * (2 * share - 1 - belief["outcome"])
                belief["surprise"] += SURPRISE_RATE * (surprise - belief["surprise"])
                belief["lasting_surprise"] += LASTING_RATE * (surprise - belief["lasting_surprise"])
