"""What a student has shown in each skill, and when each skill and card is next due.

A level is a weighted mean of the student's own marks in the skill, and of nothing else. So equal
marks give equal levels, more marks never give a lower one, and nobody else's answers move it.
Beside it stands what a status also needs, such as how easy the items were.
"""

import math
from typing import NamedTuple

import numpy as np

from tutortrace.serving.model.features import estimates as column
from tutortrace.serving.model.features.estimates import SCALE
from tutortrace.serving.model.live.kernels import memory
from tutortrace.serving.model.live.kernels.compiling import compiled
from tutortrace.serving.model.live.kernels.items import ItemTables
from tutortrace.serving.model.live.kernels.recall import SKILL_LOGIT
from tutortrace.serving.model.live.kernels.students import ITEM, SKILL, scope_of, widen

# Five answers give 0.90, 0.76, 0.62, 0.47, 0.33 and 0.19 for five right down to none.
FIRST_LEVEL, FIRST_WEIGHT = 0.66, 2.0
MOST_WEIGHT = 6.0  # caps the weight of earlier answers, so that a level follows learning
# An item's kth answer weighs 1 / k, but more once time or other items of the skill came between.
LEAST_WEIGHT, SPACED_WEIGHT, SPACING_ANSWERS = 0.25, 0.8, 5
OCCASION_MS = 3_600_000  # between two answers that count as separate occasions
BREAK_ANSWERS = 3  # this many answers in other skills end a run in one skill
GUESS, SLIP, MOST_LOG_ODDS = 0.25, 0.15, 8.0  # for the odds that the skill is known
RIGHT_LOG_ODDS, WRONG_LOG_ODDS = math.log((1 - SLIP) / GUESS), math.log(SLIP / (1 - GUESS))
STEADY_MARKS, STEADY_CREDIT = 10, 0.5  # so many running, of at least this, make a level reliable
# A right answer that took less is taken for a guess, unless this many before it were right too.
GUESS_MS, SURE_STREAK = 1000, 7
WHOLE_QUIZ = 5  # a group with so many passes and no failure is neither guessed nor too easy
RELEARNING_MS = 600_000  # after which a forgotten card comes back
_ITEM_ABILITY = column.PRACTICE + ITEM * column.SCOPE_WIDTH + column.SCOPE_ABILITY
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # odd; it keeps the keys of (a, b) and (b, a) apart


class Thresholds(NamedTuple):
    """The settings that a state depends on."""

    review: float  # the least level of a mastered skill, and the least credit that passes
    retention: float


class Level(NamedTuple):
    level: float
    weight: float
    best: float  # since the level was last under the review threshold
    steady_best: float  # likewise, among the levels that had `STEADY_MARKS` behind them
    steady: int  # marks of `STEADY_CREDIT` or more, since the last answer or group with a lower one
    alone: float  # the level on the items that have no other skill, starting from 0
    alone_weight: float
    log_odds: float  # of the skill being known, from these answers alone
    attempts: int
    passes: int
    streak: int  # passes since the last answer or group that had a failure
    items: int
    items_passed: int
    least_margin: float  # the lowest `EASINESS_MARGIN` among the items passed
    occasions: int  # separate occasions with a pass
    last_occasion: int  # these two are moments, or 0 if unknown
    last_time: int
    last_answer: int  # its number among all the student's answers
    run: int  # answers since the last break from this skill
    stability: float
    difficulty: float
    passed_at: int  # the moment of the last answer or group that passed
    gap: int  # milliseconds from then to the next review
    due_by: int  # the review's moment at the latest, after a failure since then; or else 0
    chance: float  # of success on the skill's typical item, as known just after the last answer


LEVEL = np.dtype([*Level.__annotations__.items()])
# A student's attempts at one item within one skill. `last_attempt` counts the skill's answers.
REPEAT = np.dtype(
    [("last_time", np.int64), *((n, np.int32) for n in ("attempts", "last_attempt", "passed"))]
)
CARD = np.dtype([("review_at", np.int64), ("last_time", np.int64), ("is_rated", np.int64)])


class AdvancedLevels(NamedTuple):
    """A student's levels and repeats after some answers, each with its sorted keys."""

    keys: np.ndarray
    levels: np.ndarray
    repeat_keys: np.ndarray
    repeats: np.ndarray
    trace_keys: np.ndarray  # one for each skill of each group, in the order of the answers
    trace: np.ndarray  # that skill's level just after that group


@compiled
def advance_levels(
    tables: ItemTables,
    keys: np.ndarray,
    levels: np.ndarray,
    repeat_keys: np.ndarray,
    repeats: np.ndarray,
    answers: np.ndarray,
    thresholds: Thresholds,
) -> AdvancedLevels:
    """Applies whole groups of `ANSWER_RECORD`s to a student's levels and repeats."""
    total = tables.items["skills"][answers["item"]].sum()
    rows, group_ends = np.empty(total, np.int64), np.empty(len(answers), np.int64)
    skill_keys, pair_keys, count = np.empty(total, np.uint64), np.empty(total, np.uint64), 0
    for row in range(len(answers)):
        item = answers[row]["item"]
        for number in range(tables.items[item]["skills"]):
            rows[count], skill_keys[count] = row, scope_of(tables, item, SKILL + number)[1]
            pair_keys[count] = skill_keys[count] * _MIXER + tables.items[item]["key"]
            count += 1
    for row in range(len(answers) - 1, -1, -1):
        is_last = row == len(answers) - 1 or answers[row + 1]["starts_group"]
        group_ends[row] = row if is_last else group_ends[row + 1]
    keys, levels = widen(keys, levels, skill_keys)
    repeat_keys, repeats = widen(repeat_keys, repeats, pair_keys)
    pairs, done = np.searchsorted(repeat_keys, pair_keys), np.zeros(total, np.bool_)
    trace_keys, trace, count = np.empty(total, np.uint64), np.empty(total, levels.dtype), 0
    for first in range(total):
        if done[first]:
            continue
        members, last = [first], group_ends[rows[first]]
        for other in range(first + 1, total):
            if rows[other] > last:
                break
            if skill_keys[other] == skill_keys[first]:
                members.append(other)
                done[other] = True
        level, group = levels[np.searchsorted(keys, skill_keys[first])], [rows[m] for m in members]
        _count_run(tables, level, answers, group, last)
        of_group = [pairs[m] for m in members]
        _count_passes(level, repeats, of_group, answers, group, thresholds)
        credit = _add_marks(tables, level, repeats, of_group, answers, group, thresholds)
        _schedule(level, answers, group, credit, thresholds)
        _estimate_chance(level, answers, group)
        trace_keys[count], trace[count] = skill_keys[first], level
        count += 1
    return AdvancedLevels(keys, levels, repeat_keys, repeats, trace_keys[:count], trace[:count])


@compiled
def _last_moment(answers: np.ndarray, group: list[int]) -> int:
    moment = answers[group[-1]]["timestamp"]
    return 0 if math.isnan(moment) else int(moment)


@compiled
def _count_run(
    tables: ItemTables, level: np.void, answers: np.ndarray, group: list[int], last: int
) -> None:
    """An item that may have been asked for another skill's sake ends no rest from this one."""
    away = answers[last]["number"] - len(group) - level["last_answer"]
    is_alone = tables.items[answers[group[0]]["item"]]["skills"] == 1
    if away >= BREAK_ANSWERS and (is_alone or away >= level["run"]):
        level["run"] = 0
    level["run"] += len(group)
    level["last_answer"] = answers[last]["number"]


@compiled
def _mean(
    earlier: float, earlier_weight: float, marks: float, weight: float
) -> tuple[float, float]:
    """Returns a weighted mean after more marks, and the weight that it then has."""
    mean = (earlier_weight * earlier + marks) / (earlier_weight + weight)
    # It is rounded, or the order of a sum would show in the last digits.
    return round(mean, 9), min(earlier_weight + weight, MOST_WEIGHT)


@compiled
def _count_passes(
    level: np.void,
    repeats: np.ndarray,
    pairs: list[int],
    answers: np.ndarray,
    group: list[int],
    thresholds: Thresholds,
) -> None:
    """Counts what a status needs beside the level: passes, their items, and runs of them."""
    passes, lowest, has_evidence = 0, 1.0, False
    for row in group:
        lowest = min(lowest, answers[row]["credit"])
    is_whole_quiz = len(group) >= WHOLE_QUIZ and lowest >= thresholds.review
    for place, row in enumerate(group):
        answer, repeat = answers[row], repeats[pairs[place]]
        if answer["credit"] < thresholds.review:
            continue
        passes += 1
        if 0 < answer["elapsed"] < GUESS_MS and level["streak"] < SURE_STREAK and not is_whole_quiz:
            continue
        margin = answer["estimate"][column.EASINESS_MARGIN] / SCALE
        if not level["items_passed"] or margin < level["least_margin"]:
            level["least_margin"] = margin
        level["items_passed"] += not repeat["passed"]
        repeat["passed"], has_evidence = 1, True
    level["passes"] += passes
    level["streak"] = level["streak"] + passes if passes == len(group) else 0
    level["steady"] = level["steady"] + len(group) if lowest >= STEADY_CREDIT else 0
    if is_whole_quiz:
        level["least_margin"] = min(level["least_margin"], 0.0)
    moment = _last_moment(answers, group)
    if has_evidence and (not moment or moment - level["last_occasion"] >= OCCASION_MS):
        level["occasions"] += 1
        level["last_occasion"] = moment


@compiled
def _add_marks(
    tables: ItemTables,
    level: np.void,
    repeats: np.ndarray,
    pairs: list[int],
    answers: np.ndarray,
    group: list[int],
    thresholds: Thresholds,
) -> float:
    """Takes a group's answers in the skill as one, whatever their order. Returns their credit."""
    moment, earlier = _last_moment(answers, group), level["attempts"]
    weight = marks = alone_weight = alone_marks = 0.0
    for place, pair in enumerate(pairs):
        repeat, copies = repeats[pair], pairs.count(pair)
        if pairs.index(pair) != place:
            continue
        spacing = min((earlier - repeat["last_attempt"]) / SPACING_ANSWERS, 1.0)
        if moment - repeat["last_time"] >= OCCASION_MS:
            spacing = 1.0
        item_weight = 0.0
        for copy in range(copies):
            least = max(LEAST_WEIGHT, 0.0 if copy else SPACED_WEIGHT * spacing)
            item_weight += max(1 / (repeat["attempts"] + copy + 1), least)
        level["items"] += not repeat["attempts"]
        repeat["attempts"] += copies
        repeat["last_attempt"], repeat["last_time"] = earlier + len(group), moment
        item_marks = 0.0
        for other in range(place, len(pairs)):
            if pairs[other] == pair:
                item_marks += item_weight / copies * answers[group[other]]["credit"]
        weight, marks = weight + item_weight, marks + item_marks
        if tables.items[answers[group[place]]["item"]]["skills"] == 1:
            alone_weight, alone_marks = alone_weight + item_weight, alone_marks + item_marks
    if not earlier:
        level["level"] = FIRST_LEVEL
        level["weight"] = level["alone_weight"] = FIRST_WEIGHT
    level["alone"], level["alone_weight"] = _mean(
        level["alone"], level["alone_weight"], alone_marks, alone_weight
    )
    mean, level["weight"] = _mean(level["level"], level["weight"], marks, weight)
    # A wrong answer to an item of several skills may be another skill's fault.
    level["level"] = max(mean, min(level["level"], level["alone"]))
    if level["steady"] >= STEADY_MARKS:
        level["steady_best"] = max(level["steady_best"], level["level"])
    level["best"] = max(level["best"], level["level"])
    if level["level"] < thresholds.review:
        level["best"] = level["steady_best"] = 0.0
    log_odds = level["log_odds"] + marks * RIGHT_LOG_ODDS + (weight - marks) * WRONG_LOG_ODDS
    level["log_odds"] = min(max(log_odds, -MOST_LOG_ODDS), MOST_LOG_ODDS)
    level["attempts"] += len(group)
    return marks / weight


@compiled
def _schedule(
    level: np.void, answers: np.ndarray, group: list[int], credit: float, thresholds: Thresholds
) -> None:
    """Updates the skill's memory and its review, which a failure never puts off.

    Only a failure after a spaced gap is a lapse.
    """
    moment = _last_moment(answers, group)
    if not moment:
        return
    days, rating = (moment - level["last_time"]) / memory.DAY_MS, 0.0
    for row in group:
        rating += memory.rating_of(True, answers[row]["rating"]) / len(group)
    grade = round(rating) if credit >= thresholds.review else memory.AGAIN
    if not level["stability"]:
        level["stability"], level["difficulty"] = memory.first_memory(round(rating))
    elif grade != memory.AGAIN or days >= memory.SPACED_DAYS:
        earlier = level["stability"], level["difficulty"]
        level["stability"], level["difficulty"] = memory.next_memory(*earlier, days, grade)
    estimate = answers[group[0]]["estimate"]
    shift, slope = estimate[column.SCHEDULE_SHIFT] / SCALE, estimate[column.SCHEDULE_SLOPE] / SCALE
    gap = memory.gap_ms(level["stability"], thresholds.review, SKILL_LOGIT + shift, slope)
    if grade != memory.AGAIN:
        level["passed_at"], level["gap"], level["due_by"] = moment, gap, 0
    elif not level["due_by"] or moment + gap < level["due_by"]:
        level["due_by"] = moment + gap
    level["last_time"] = moment


@compiled
def _estimate_chance(level: np.void, answers: np.ndarray, group: list[int]) -> None:
    """Sets the chance of success to the live model's, shifted to fit the group's answers.

    A group with no right answer never raises it, and one with no wrong answer never lowers it.
    """
    count = len(group)
    skill_logit = variance = marks = step = 0.0
    for row in group:
        estimate = answers[row]["estimate"]
        typical = float(estimate[column.LOGIT]) + estimate[column.SKILL_EASINESS]
        skill_logit += (typical - estimate[_ITEM_ABILITY]) / SCALE / count
        variance += max(estimate[column.ABILITY_VARIANCE], 1) / SCALE / count
        marks += answers[row]["credit"]
    for _ in range(8):  # Newton's method, with steps short enough not to overshoot
        slope, curvature = marks - step / variance, 1 / variance
        for row in group:
            expected = 1 / (1 + math.exp(-answers[row]["estimate"][column.LOGIT] / SCALE - step))
            slope, curvature = slope - expected, curvature + expected * (1 - expected)
        step += min(max(slope / curvature, -1.0), 1.0)
    chance = 1 / (1 + math.exp(-skill_logit - step))
    if level["attempts"] > count and marks == 0:
        chance = min(chance, level["chance"])
    elif level["attempts"] > count and marks == count:
        chance = max(chance, level["chance"])
    level["chance"] = chance


@compiled
def advance_cards(
    tables: ItemTables,
    keys: np.ndarray,
    cards: np.ndarray,
    belief_keys: np.ndarray,
    beliefs: np.ndarray,
    answers: np.ndarray,
    thresholds: Thresholds,
) -> tuple[np.ndarray, np.ndarray]:
    """Schedules the cards among the answers, given the beliefs after them."""
    rows = [
        row
        for row in range(len(answers))
        if not tables.items[answers[row]["item"]]["skills"] and answers[row]["timestamp"] > 0
    ]
    if not rows:
        return keys, cards
    answered = np.empty(len(rows), np.uint64)
    for place, row in enumerate(rows):
        answered[place] = tables.items[answers[row]["item"]]["key"]
    keys, cards = widen(keys, cards, answered)
    for place, row in enumerate(rows):
        belief = beliefs[np.searchsorted(belief_keys, answered[place])]
        card, estimate = cards[np.searchsorted(keys, answered[place])], answers[row]["estimate"]
        shift = memory.LOGIT_AT_STABILITY + estimate[column.SCHEDULE_SHIFT] / SCALE
        slope = estimate[column.SCHEDULE_SLOPE] / SCALE
        gap = memory.gap_ms(float(belief["stability"]), thresholds.retention, shift, slope)
        gap = RELEARNING_MS if belief["last_rating"] == memory.AGAIN else gap
        card["is_rated"] |= answers[row]["rating"] > 0
        card["last_time"], card["review_at"] = belief["last_time"], belief["last_time"] + gap
    return keys, cards
