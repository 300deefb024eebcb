"""A student's ability and practice in each scope: a course, an item, a topic and a skill."""

import math
from typing import NamedTuple

import numpy as np

from tutortrace.serving.model.features import estimates as column
from tutortrace.serving.model.features.estimates import SCALE
from tutortrace.serving.model.live.kernels import memory
from tutortrace.serving.model.live.kernels.compiling import compiled
from tutortrace.serving.model.live.kernels.items import ItemTables, to_fixed

# By scope: the prior variance of an ability, and what each answer adds, as students change.
OVERALL, ITEM, TOPIC, SKILL = range(4)
ABILITY_PRIOR, ABILITY_DRIFT = (0.4, 0.3, 0.05, 0.3), (5e-4, 1e-2, 5e-4, 4e-3)
NO_KEY = np.uint64(0)
# A short pause may be mostly the answer's own duration. It counts in full once it is twice as long.
SHORT_PAUSE_MS = 30 * 60_000

# An item whose easiness has more variance than this has had about two students at most.
LITTLE_KNOWN = 0.5
# A student's nth answer to such items teaches the practice weights this / n. The second is lower,
# since anyone can make up ids, while a real course may have many items that are seldom seen.
FULL_WITH_SKILLS, FULL_WITHOUT_SKILLS = 1000, 50

# The weight of the latest answer in each of the three moving averages.
OUTCOME_RATE, SURPRISE_RATE, LASTING_RATE = 0.4, 0.2, 0.03
# These give each column of an estimate a spread near 1. The first two multiply, the rest divide.
SURPRISE_SCALE, LASTING_SCALE = 3, 8
COUNT_SCALE, SECONDS_SCALE, HOURS_SCALE, ANSWERS_SCALE = 2, 6, 2, 3

BELIEF = np.dtype(
    [
        ("last_time", np.float64),  # 0 if unknown
        ("last_answer", np.int32),  # its number among the student's answers in the course
        *((name, np.float32) for name in ("wins", "losses", "ability", "variance", "outcome")),
        *((name, np.float32) for name in ("surprise", "lasting_surprise", "last_surprise")),
        ("little_known", np.int32),  # in a course's scope, its answers to items of that kind
        # The rest is memory. In a course's scope, `duration` is the student's usual one.
        *((name, np.float32) for name in ("stability", "difficulty", "duration", "last_duration")),
        *((name, np.int16) for name in ("reviews", "lapses", "repeats")),
        *((name, np.int8) for name in ("first_rating", "last_rating", "last_review_failed")),
    ]
)


class Students(NamedTuple):
    """Each student's beliefs lie from their start to the next one's, sorted by key."""

    starts: np.ndarray
    keys: np.ndarray
    beliefs: np.ndarray


class Rows(NamedTuple):
    """Answers. Times are milliseconds, and NaN where they are unknown."""

    student: np.ndarray
    item: np.ndarray
    correct: np.ndarray
    credit: np.ndarray
    timestamp: np.ndarray
    shown: np.ndarray
    elapsed: np.ndarray
    rating: np.ndarray


@compiled
def surprise_of(estimate: np.ndarray, credit: float) -> tuple[float, float]:
    """Returns the slope and the curvature of the answer's log-likelihood."""
    probability = 1 / (1 + math.exp(-estimate[column.LOGIT] / SCALE))
    return credit - probability, probability * (1 - probability)


@compiled
def is_little_known(estimate: np.ndarray) -> bool:
    return bool(estimate[column.EASINESS_VARIANCE] > LITTLE_KNOWN * SCALE)


@compiled
def scope_of(tables: ItemTables, row: int, number: int) -> tuple[int, np.uint64, float]:
    """Returns the kind, the key and the share of one of an item's 3 + skills scopes."""
    item = tables.items[row]
    if number >= SKILL:
        link = tables.links[item["links"] + number - SKILL]
        return SKILL, tables.tags[link["tag"]]["key"], 1 / item["skills"]
    return number, (item["course_key"], item["key"], item["topic_key"])[number], 1.0


@compiled
def find_belief(students: Students, student: int, key: np.uint64) -> int:
    """Returns the position of a belief, or -1."""
    start, end = students.starts[student], students.starts[student + 1]
    position = start + np.searchsorted(students.keys[start:end], key)
    return position if position < end and students.keys[position] == key else -1


@compiled
def scope_keys(tables: ItemTables, rows: np.ndarray) -> np.ndarray:
    """Returns the keys of all the scopes of these items, with repeats."""
    keys, count = np.empty(SKILL * len(rows) + tables.items["skills"][rows].sum(), np.uint64), 0
    for row in rows:
        for number in range(SKILL + tables.items[row]["skills"]):
            key = scope_of(tables, row, number)[1]
            if key != NO_KEY:
                keys[count] = key
                count += 1
    return keys[:count]


@compiled
def widen(
    keys: np.ndarray, beliefs: np.ndarray, new_keys: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns copies of a student's sorted keys and records, with zeros for each new key."""
    merged = np.empty(len(keys) + len(new_keys), np.uint64)
    values = np.zeros(len(merged), beliefs.dtype)
    count = taken = 0
    for key in np.sort(new_keys):
        while taken < len(keys) and keys[taken] <= key:
            merged[count], values[count] = keys[taken], beliefs[taken]
            count, taken = count + 1, taken + 1
        if not count or merged[count - 1] != key:
            merged[count] = key
            count += 1
    for rest in range(taken, len(keys)):
        merged[count], values[count] = keys[rest], beliefs[rest]
        count += 1
    return merged[:count].copy(), values[:count].copy()


@compiled
def _add_time_away(values: np.ndarray, kind: int, share: float, seconds: float) -> None:
    if share:
        scope = values[column.PRACTICE + kind * column.SCOPE_WIDTH :]
        scope[column.LOG_SECONDS_AWAY] += share * math.log1p(seconds) / SECONDS_SCALE
        scope[column.LOG_HOURS_AWAY] += share * math.log1p(seconds / 3600) / HOURS_SCALE


@compiled
def _add_memory(values: np.ndarray, kind: int, share: float, belief: np.void, days: float) -> None:
    """The columns are centred on what is typical of flashcards, with a spread near 1."""
    if kind != ITEM and kind != SKILL:
        return
    recall = memory.recall_logit(max(days, 1.0), belief["stability"])
    if kind == SKILL:
        values[column.SKILL_SPACED] += share * min(days, 1.0)
        values[column.SKILL_RECALL_LOGIT] += share * min(days, 1.0) * recall
        return
    values[column.REVIEWED] = 1
    values[column.RECALL_LOGIT] = recall
    values[column.SAME_DAY] = max(1 - days, 0.0)
    values[column.LOG_STABILITY] = (math.log(belief["stability"]) - 3) / 2
    values[column.DIFFICULTY] = (belief["difficulty"] - 5) / 4
    values[column.FIRST_RATING] = belief["first_rating"] - memory.GOOD
    values[column.LAST_AGAIN] = belief["last_rating"] == memory.AGAIN
    values[column.LAST_HARD] = belief["last_rating"] == memory.HARD
    values[column.LAST_EASY] = belief["last_rating"] == memory.EASY
    values[column.LOG_REVIEWS] = math.log1p(belief["reviews"]) - 1
    values[column.LOG_LAPSES] = math.log1p(belief["lapses"])
    values[column.LAST_REVIEW_FAILED] = belief["last_review_failed"]
    values[column.LOG_REPEATS] = math.log1p(belief["repeats"])
    values[column.LAST_DURATION] = belief["last_duration"]
    values[column.RECENT_DURATION] = belief["duration"]


@compiled
def estimate_student(
    tables: ItemTables,
    students: Students,
    student: int,
    row: int,
    shown: float,
    values: np.ndarray,
    estimate: np.ndarray,
) -> None:
    """Fills in the student's columns of an estimate. `values` is working space."""
    values[:] = 0
    now, pause, pause_share, answers, attempt = 0.0, 0.0, 0.0, 0.0, 1.0
    influence = 1.0
    for number in range(SKILL + tables.items[row]["skills"]):
        kind, key, share = scope_of(tables, row, number)
        position = find_belief(students, student, key)
        tries = 0.0
        if position >= 0:
            tries = round(students.beliefs[position]["wins"] + students.beliefs[position]["losses"])
        if not tries:
            if key != NO_KEY:
                values[column.ABILITY_VARIANCE] += share**2 * ABILITY_PRIOR[kind]
            continue
        belief = students.beliefs[position]
        if kind == OVERALL:
            answers, now = tries, belief["last_time"]
            full = FULL_WITH_SKILLS if tables.items[row]["skills"] else FULL_WITHOUT_SKILLS
            if is_little_known(estimate) and belief["little_known"] > full:
                influence = full / belief["little_known"]
            if shown - now > SHORT_PAUSE_MS:
                pause = (shown - now) / 1000
                pause_share = min((shown - now) / SHORT_PAUSE_MS - 1, 1.0)
        if kind == ITEM:
            attempt += tries
        if belief["last_time"]:
            away = max(now - belief["last_time"], 0.0) / 1000
            _add_time_away(values, kind, share * (1 - pause_share), away)
            _add_time_away(values, kind, share * pause_share, away + pause)
            _add_memory(values, kind, share, belief, (away + pause_share * pause) / 86_400)
        values[column.ABILITY] += share * belief["ability"]
        values[column.ABILITY_VARIANCE] += share**2 * belief["variance"]
        scope = values[column.PRACTICE + kind * column.SCOPE_WIDTH :]
        scope[column.SEEN] += share
        scope[column.LOG_WINS] += share * math.log1p(np.float64(belief["wins"])) / COUNT_SCALE
        scope[column.LOG_LOSSES] += share * math.log1p(np.float64(belief["losses"])) / COUNT_SCALE
        scope[column.RECENT_OUTCOME] += share * belief["outcome"]
        scope[column.RECENT_SURPRISE] += share * SURPRISE_SCALE * belief["surprise"]
        scope[column.LASTING_SURPRISE] += share * LASTING_SCALE * belief["lasting_surprise"]
        scope[column.LAST_SURPRISE] += share * belief["last_surprise"]
        scope[column.SCOPE_ABILITY] += share * belief["ability"]
        since = answers - belief["last_answer"]
        scope[column.LOG_ANSWERS_SINCE] += share * math.log1p(since) / ANSWERS_SCALE
    for place in range(column.ABILITY, column.ATTEMPT):
        estimate[place] = to_fixed(values[place])
    estimate[column.ATTEMPT] = min(attempt, 32767.0)
    estimate[column.IS_CARD] = tables.items[row]["skills"] == 0
    estimate[column.INFLUENCE] = max(to_fixed(influence), 1)
