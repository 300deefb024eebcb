"""The live model's arithmetic, compiled. The same loop serves one answer and a whole log.

    logit = easiness of the item + ability of the student + weights . practice

Every answer adds *evidence* on its item's easiness and on the weights: a precision, and a precision
times a mean. Evidence is a fixed-point integer that depends only on the answer's outcome and its
estimate, so it adds up in any order and can be taken back exactly. Abilities are Gaussian beliefs,
filtered along each student's own answers.

It is all in one file because numba's cache notices changes only in a function's own file.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from tutortrace.serving.features import estimates as column
from tutortrace.serving.features.estimates import SCALE
from tutortrace.serving.features.tokens import SHORT_LAG_MS

compiled = njit(cache=True)
# Letting other threads run costs more than a short kernel does, so only a replay does so.
compiled_for_long_runs = njit(cache=True, nogil=True)

UNIT = 2.0**28  # fixed-point units in 1 of evidence
WEIGHTS = 4 + column.SCOPES * column.SCOPE_WIDTH

# Prior variances, in squared logits. Accuracy hardly depends on them, because the weights include
# one on each ability and on the easiness, and so rescale them to the data.
OVERALL_VARIANCE, SKILL_VARIANCE, FEATURE_VARIANCE, ITEM_VARIANCE = 1.0, 0.3, 0.1, 0.7
WEIGHT_VARIANCE = 0.02
# By scope: the prior variance of an ability, and what each answer adds, as students change.
OVERALL, ITEM, TOPIC, SKILL = range(4)
ABILITY_PRIOR, ABILITY_DRIFT = (0.4, 0.3, 0.05, 0.3), (5e-4, 1e-2, 5e-4, 4e-3)
FULL_ATTEMPTS = 3  # of one student at one item; later ones teach the weights less and less

OVERALL_KEY, NO_KEY = np.uint64(1), np.uint64(0)
EVERY_ITEM = 0  # the tag that all items have

ITEM_ROW = np.dtype(
    [
        ("key", np.uint64),  # these two name scopes in a student's beliefs
        ("topic_key", np.uint64),
        ("links", np.int64),  # where its skills begin in the table of links; its features follow
        ("skills", np.int64),
        ("features", np.int64),
        ("answers", np.int64),  # these four are as in the store
        ("precision", np.int64),
        ("shift", np.int64),
        ("first_moment", np.int64),
        ("prior_answers", np.int64),  # these three come from a bundle
        ("prior_precision", np.int64),
        ("prior_shift", np.int64),
    ]
)
LINK = np.dtype([("tag", np.int64), ("value", np.float64)])  # NaN unless the tag is a number
# A tag is a skill, a category or a numeric feature. Its sums run over its items: w is the weight
# of an item, e the easiness that its own answers show, and x its value.
TAG = np.dtype(
    [("key", np.uint64), *((name, np.float64) for name in ("w", "we", "wx", "wxx", "wex"))]
)
BELIEF = np.dtype(
    [
        ("last_time", np.float64),  # 0 if unknown
        ("last_answer", np.int32),  # its number among all the student's answers
        *((name, np.float32) for name in ("wins", "losses", "ability", "variance", "outcome")),
        *((name, np.float32) for name in ("surprise", "lasting_surprise", "last_surprise")),
    ]
)


class ItemTables(NamedTuple):
    items: np.ndarray
    links: np.ndarray
    tags: np.ndarray
    prior_until: int  # the moment of the last answer behind the prior; below any without a prior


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
    timestamp: np.ndarray
    shown: np.ndarray


# Items


@compiled
def _pooled_evidence(tables: ItemTables, row: int) -> tuple[float, float]:
    """Returns the store's evidence on an item, with what the bundle's prior adds to it.

    If the store has answers from the prior's time, they may be the same ones, and the prior only
    makes up for those that the store lacks.
    """
    item, share = tables.items[row], 1.0
    if item["prior_answers"] and item["first_moment"] <= tables.prior_until:
        share = max(0.0, 1 - item["answers"] / item["prior_answers"])
    precision = item["precision"] + share * item["prior_precision"]
    return precision / UNIT, (item["shift"] + share * item["prior_shift"]) / UNIT


@compiled
def _weight_in_tags(tables: ItemTables, row: int) -> tuple[float, float]:
    """Returns w and w * e. However many answers an item has, it counts as one item."""
    precision, shift = _pooled_evidence(tables, row)
    return precision / (1 + ITEM_VARIANCE * precision), shift / (1 + ITEM_VARIANCE * precision)


@compiled
def _add_to_tags(tables: ItemTables, row: int, sign: float) -> None:
    w, we = _weight_in_tags(tables, row)
    item = tables.items[row]
    tables.tags[EVERY_ITEM]["w"] += sign * w
    tables.tags[EVERY_ITEM]["we"] += sign * we
    for link in tables.links[item["links"] : item["links"] + item["skills"] + item["features"]]:
        tag, x = tables.tags[link["tag"]], link["value"]
        tag["w"] += sign * w
        tag["we"] += sign * we
        if not math.isnan(x):
            tag["wx"] += sign * w * x
            tag["wxx"] += sign * w * x * x
            tag["wex"] += sign * we * x


@compiled
def replace_items(tables: ItemTables, rows: np.ndarray, items: np.ndarray) -> None:
    """Sets rows of the item table, and keeps the tags' sums in step."""
    for number, row in enumerate(rows):
        _add_to_tags(tables, row, -1.0)
        tables.items[row] = items[number]
        _add_to_tags(tables, row, 1.0)


@compiled
def _feature_effect(tag: np.void, x: float, w: float, we: float, overall: float) -> float:
    """Returns what the other items with this feature say, beyond the overall easiness."""
    weight, total = tag["w"] - w, tag["we"] - we
    if math.isnan(x):
        return (total - weight * overall) / (weight + 1 / FEATURE_VARIANCE)
    if weight < 1e-6:
        return 0.0
    mean = (tag["wx"] - w * x) / weight
    variance = (tag["wxx"] - w * x * x) / weight - mean * mean
    if variance < 1e-6:
        return 0.0
    spread = math.sqrt(variance)
    slope = (tag["wex"] - we * x - mean * total) / spread / (weight + 1 / FEATURE_VARIANCE)
    return slope * min(max((x - mean) / spread, -3.0), 3.0)


@compiled
def _fixed(value: float) -> int:
    return round(min(max(value * SCALE, -32767.0), 32767.0))


@compiled
def _estimate_item(tables: ItemTables, row: int, estimate: np.ndarray) -> None:
    """An item starts from the other items of its skills and features, then follows its answers."""
    item, everyone = tables.items[row], tables.tags[EVERY_ITEM]
    w, we = _weight_in_tags(tables, row)
    discount = ITEM_VARIANCE / (ITEM_VARIANCE + SKILL_VARIANCE)
    overall_precision = 1 / OVERALL_VARIANCE + discount * (everyone["w"] - w)
    overall = discount * (everyone["we"] - we) / overall_precision
    mean, variance = overall, ITEM_VARIANCE + 1 / overall_precision
    skills, features = item["skills"], item["features"]
    for number in range(skills + features):
        link = tables.links[item["links"] + number]
        tag = tables.tags[link["tag"]]
        if number < skills:
            precision = tag["w"] - w + 1 / SKILL_VARIANCE
            mean += (tag["we"] - we - (tag["w"] - w) * overall) / precision / skills
            variance += 1 / precision / skills**2
        else:  # features tend to say the same thing, so their effects do not simply add up
            mean += _feature_effect(tag, link["value"], w, we, overall) / math.sqrt(features)
    precision, shift = _pooled_evidence(tables, row)
    posterior_variance = 1 / (1 / variance + precision)
    easiness = posterior_variance * (mean / variance + shift)
    estimate[column.EASINESS] = _fixed(easiness)
    estimate[column.EASINESS_VARIANCE] = _fixed(posterior_variance)
    estimate[column.RELATIVE_EASINESS] = _fixed(easiness - overall)


@compiled
def estimate_items(tables: ItemTables, rows: np.ndarray) -> np.ndarray:
    """Returns the shared part of an estimate for each item, without the practice effect."""
    shared = np.zeros((len(rows), column.SHARED_WIDTH), np.int16)
    for number, row in enumerate(rows):
        _estimate_item(tables, row, shared[number])
    return shared


# Students


@compiled
def _scope(tables: ItemTables, row: int, number: int) -> tuple[int, np.uint64, float]:
    """Returns the kind, the key and the share of one of an item's 3 + skills scopes."""
    item = tables.items[row]
    if number >= SKILL:
        link = tables.links[item["links"] + number - SKILL]
        return SKILL, tables.tags[link["tag"]]["key"], 1 / item["skills"]
    key = OVERALL_KEY if number == OVERALL else item["key"] if number == ITEM else item["topic_key"]
    return number, key, 1.0


@compiled
def _find(students: Students, student: int, key: np.uint64) -> int:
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
            key = _scope(tables, row, number)[1]
            if key != NO_KEY:
                keys[count] = key
                count += 1
    return keys[:count]


@compiled
def widen(keys: np.ndarray, beliefs: np.ndarray, more: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Merges further keys into one student's, each with a blank belief."""
    merged = np.empty(len(keys) + len(more), np.uint64)
    values = np.zeros(len(merged), beliefs.dtype)
    count = taken = 0
    for key in np.sort(more):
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
def sum_for_new_keys(
    keys: np.ndarray, earlier: np.ndarray, table_keys: np.ndarray, table_values: np.ndarray
) -> int:
    """Sums a table's values for the `keys` that are not among the `earlier`. All are sorted."""
    total = passed = 0
    for key in keys:
        if passed < len(earlier) and earlier[passed] == key:
            passed += 1
            continue
        place = np.searchsorted(table_keys, key)
        if place < len(table_keys) and table_keys[place] == key:
            total += table_values[place]
    return total


@compiled
def _estimate_student(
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
    now, answers, attempt = 0.0, 0.0, 1.0
    for number in range(SKILL + tables.items[row]["skills"]):
        kind, key, share = _scope(tables, row, number)
        position = _find(students, student, key)
        tries = 0.0
        if position >= 0:
            tries = students.beliefs[position]["wins"] + students.beliefs[position]["losses"]
        if not tries:
            if key != NO_KEY:
                values[column.ABILITY_VARIANCE] += share**2 * ABILITY_PRIOR[kind]
            continue
        belief = students.beliefs[position]
        if kind == OVERALL:
            # A short pause may be mostly this answer's own duration, so it does not count.
            answers, now = tries, belief["last_time"]
            if shown - now >= SHORT_LAG_MS:
                now = shown
        if kind == ITEM:
            attempt += tries
        away = max(now - belief["last_time"], 0.0) / 1000 if belief["last_time"] else 0.0
        values[column.ABILITY] += share * belief["ability"]
        values[column.ABILITY_VARIANCE] += share**2 * belief["variance"]
        own = values[column.PRACTICE + kind * column.SCOPE_WIDTH :]
        own[column.SEEN] += share  # each is scaled to a spread near 1
        own[column.LOG_WINS] += share * math.log1p(np.float64(belief["wins"])) / 2
        own[column.LOG_LOSSES] += share * math.log1p(np.float64(belief["losses"])) / 2
        own[column.RECENT_OUTCOME] += share * belief["outcome"]
        own[column.RECENT_SURPRISE] += share * 3 * belief["surprise"]
        own[column.LASTING_SURPRISE] += share * 8 * belief["lasting_surprise"]
        own[column.LAST_SURPRISE] += share * belief["last_surprise"]
        own[column.SCOPE_ABILITY] += share * belief["ability"]
        own[column.LOG_SECONDS_AWAY] += share * math.log1p(away) / 6
        own[column.LOG_HOURS_AWAY] += share * math.log1p(away / 3600) / 2
        own[column.LOG_ANSWERS_SINCE] += share * math.log1p(answers - belief["last_answer"]) / 3
    for place in range(column.ABILITY, column.ATTEMPT):
        estimate[place] = _fixed(values[place])
    estimate[column.ATTEMPT] = min(attempt, 32767.0)


@compiled
def _learn_student(
    tables: ItemTables, students: Students, rows: Rows, row: int, estimate: np.ndarray
) -> None:
    surprise, curvature = _surprise(estimate, rows.correct[row])
    variance = (
        float(estimate[column.ABILITY_VARIANCE]) + estimate[column.EASINESS_VARIANCE]
    ) / SCALE
    item, answers = rows.item[row], 0
    for number in range(SKILL + tables.items[item]["skills"]):
        kind, key, share = _scope(tables, item, number)
        if key == NO_KEY:
            continue
        belief = students.beliefs[_find(students, rows.student[row], key)]
        if not belief["wins"] + belief["losses"]:
            belief["variance"] = ABILITY_PRIOR[kind]
        gain = belief["variance"] * share / (1 + curvature * variance)
        belief["ability"] += gain * surprise
        belief["variance"] += ABILITY_DRIFT[kind] - gain * belief["variance"] * share * curvature
        if rows.correct[row]:
            belief["wins"] += 1
        else:
            belief["losses"] += 1
        belief["outcome"] += 0.4 * ((1 if rows.correct[row] else -1) - belief["outcome"])
        belief["surprise"] += 0.2 * (surprise - belief["surprise"])
        belief["lasting_surprise"] += 0.03 * (surprise - belief["lasting_surprise"])
        belief["last_surprise"] = surprise
        if kind == OVERALL:
            answers = int(belief["wins"] + belief["losses"])
        belief["last_answer"] = answers
        if rows.timestamp[row] > belief["last_time"]:
            belief["last_time"] = rows.timestamp[row]


# Evidence


@compiled
def _surprise(estimate: np.ndarray, correct: bool) -> tuple[float, float]:
    """Returns the slope and the curvature of the answer's log-likelihood."""
    probability = 1 / (1 + math.exp(-estimate[column.LOGIT] / SCALE))
    return (1.0 if correct else 0.0) - probability, probability * (1 - probability)


@compiled
def _regressors(estimate: np.ndarray, x: np.ndarray) -> None:
    """Fills in what the weights multiply."""
    x[0] = 1
    x[1] = estimate[column.RELATIVE_EASINESS] / SCALE
    x[2] = 2 * estimate[column.EASINESS_VARIANCE] / SCALE
    x[3] = x[1] * x[2]
    for number in range(4, WEIGHTS):
        x[number] = estimate[column.PRACTICE + number - 4] / SCALE


@compiled
def _item_evidence(estimate: np.ndarray, correct: bool) -> tuple[int, int]:
    """Attempt k weighs 1 / k^2, so that all of one student's weigh less than two students do."""
    if not estimate[column.ATTEMPT]:
        return 0, 0
    surprise, curvature = _surprise(estimate, correct)
    noise = 1 + curvature * estimate[column.ABILITY_VARIANCE] / SCALE
    weight = UNIT / float(estimate[column.ATTEMPT]) ** 2 / noise
    shift = curvature * estimate[column.EASINESS] / SCALE + surprise
    return round(weight * curvature), round(weight * shift)


@compiled
def _weight_evidence(estimate: np.ndarray, correct: bool) -> tuple[float, float]:
    """An answer that the prior may hold teaches nothing: its easiness could know its outcome."""
    if not estimate[column.ATTEMPT] or estimate[column.BEFORE_PRIOR]:
        return 0.0, 0.0
    surprise, curvature = _surprise(estimate, correct)
    variance = (
        float(estimate[column.ABILITY_VARIANCE]) + estimate[column.EASINESS_VARIANCE]
    ) / SCALE
    weight = min(1.0, FULL_ATTEMPTS / estimate[column.ATTEMPT]) / (1 + curvature * variance)
    shift = curvature * estimate[column.PRACTICE_EFFECT] / SCALE + surprise
    return weight * curvature, weight * shift


@compiled
def evidence(estimates: np.ndarray, correct: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each answer's evidence on its item, (answers, 2), and their sum on the weights.

    The latter is the upper triangle of the precision matrix by rows, then the shift, then a count.
    """
    on_items, x = np.zeros((len(estimates), 2), np.int64), np.empty(WEIGHTS)
    on_weights = np.zeros(WEIGHTS * (WEIGHTS + 3) // 2 + 1, np.int64)
    for row, estimate in enumerate(estimates):
        on_items[row, 0], on_items[row, 1] = _item_evidence(estimate, correct[row])
        precision, shift = _weight_evidence(estimate, correct[row])
        if not precision:
            continue
        _regressors(estimate, x)
        start = 0
        for i in range(WEIGHTS):
            if x[i]:
                for j in range(i, WEIGHTS):
                    on_weights[start + j - i] += np.int64(UNIT * precision * x[i] * x[j])
                on_weights[i - WEIGHTS - 1] += np.int64(UNIT * shift * x[i])
            start += WEIGHTS - i
        on_weights[-1] += 1
    return on_items, on_weights


@compiled
def solve_weights(sums: np.ndarray) -> np.ndarray:
    """Returns the weights that a sum of `evidence` gives, by Gaussian elimination.

    The precision is symmetric and positive definite, so its upper triangle needs no pivoting.
    """
    rows, start = np.empty((WEIGHTS, WEIGHTS + 1)), 0  # the last column is the shift
    for i in range(WEIGHTS):
        for j in range(i, WEIGHTS):
            rows[i, j] = sums[start + j - i] / UNIT
        rows[i, i] += 1 / WEIGHT_VARIANCE
        rows[i, WEIGHTS] = sums[i - WEIGHTS - 1] / UNIT
        start += WEIGHTS - i
    for pivot in range(WEIGHTS):
        for i in range(pivot + 1, WEIGHTS):
            factor, source, target = (
                rows[pivot, i] / rows[pivot, pivot],
                rows[pivot, i:],
                rows[i, i:],
            )
            for j in range(len(target)):
                target[j] -= factor * source[j]
    weights = np.empty(WEIGHTS)
    for i in range(WEIGHTS - 1, -1, -1):
        rest = rows[i, WEIGHTS]
        for j in range(i + 1, WEIGHTS):
            rest -= rows[i, j] * weights[j]
        weights[i] = rest / rows[i, i]
    return weights


@compiled
def _learn_shared(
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
    item, moment = tables.items[rows.item[row]], rows.timestamp[row]
    precision, shift = _item_evidence(estimate, rows.correct[row])
    _add_to_tags(tables, rows.item[row], -1.0)
    item["answers"] += 1
    item["precision"] += precision
    item["shift"] += shift
    item["first_moment"] = min(item["first_moment"], -1 if math.isnan(moment) else int(moment))
    _add_to_tags(tables, rows.item[row], 1.0)

    curvature, slope = _weight_evidence(estimate, rows.correct[row])
    if not curvature:
        return
    _regressors(estimate, x)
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


# Predicting and learning


@compiled
def _combine(estimate: np.ndarray, weights: np.ndarray, x: np.ndarray) -> None:
    """Sets the logit. Without weights, the estimate's own practice effect stays."""
    if len(weights):
        _regressors(estimate, x)
        effect = 0.0
        for number in range(WEIGHTS):
            effect += weights[number] * x[number]
        estimate[column.PRACTICE_EFFECT] = _fixed(effect)
    logit = float(estimate[column.EASINESS]) + estimate[column.ABILITY]
    estimate[column.LOGIT] = _fixed((logit + estimate[column.PRACTICE_EFFECT]) / SCALE)


@compiled
def predict(
    tables: ItemTables, student: Students, items: np.ndarray, shown: float, weights: np.ndarray
) -> np.ndarray:
    """Returns the estimate of one student for each item."""
    estimates = np.zeros((len(items), column.WIDTH), np.int16)
    values, x = np.empty(column.WIDTH), np.empty(WEIGHTS)
    for number, row in enumerate(items):
        _estimate_item(tables, row, estimates[number])
        _estimate_student(tables, student, 0, row, shown, values, estimates[number])
        _combine(estimates[number], weights, x)
    return estimates


@compiled
def follow_one(
    tables: ItemTables,
    keys: np.ndarray,
    beliefs: np.ndarray,
    item: int,
    correct: bool,
    timestamp: float,
    shown: float,
    estimate: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Returns a student's keys and beliefs after a lone answer, as `replay` would leave them."""
    items = np.full(1, item, np.int32)
    keys, beliefs = widen(keys, beliefs, scope_keys(tables, items))
    student = Students(np.array([0, len(keys)]), keys, beliefs)
    first = np.zeros(1, np.int32)
    rows = Rows(first, items, np.full(1, correct), np.full(1, timestamp), np.full(1, shown))
    values = np.empty(column.WIDTH)
    _estimate_student(tables, student, 0, items[0], shown, values, estimate)
    _combine(estimate, values[:0], values)
    _learn_student(tables, student, rows, 0, estimate)
    return keys, beliefs


@compiled_for_long_runs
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
    the shared part of each estimate is taken as given; weights then replace its practice effect.
    """
    if not len(group_starts):
        return
    group = np.zeros(((group_ends - group_starts).max(), column.WIDTH), np.int16)
    values, x, gain = np.empty(column.WIDTH), np.empty(WEIGHTS), np.empty(WEIGHTS)
    for number, start in enumerate(group_starts):
        for row in range(start, group_ends[number]):
            estimate, item = group[row - start], rows.item[row]
            if len(covariance):
                _estimate_item(tables, item, estimate)
            else:
                for place in range(column.SHARED_WIDTH):
                    estimate[place] = estimates[row, place]
            student, shown = rows.student[row], rows.shown[row]
            _estimate_student(tables, students, student, item, shown, values, estimate)
            _combine(estimate, weights, x)
            moment = -1 if math.isnan(rows.timestamp[row]) else rows.timestamp[row]
            estimate[column.BEFORE_PRIOR] = moment <= tables.prior_until
        for row in range(start, group_ends[number]):
            estimate = group[row - start]
            _learn_student(tables, students, rows, row, estimate)
            if len(covariance):
                _learn_shared(tables, rows, row, estimate, weights, covariance, x, gain)
            for place in range(estimates.shape[1]):
                estimates[row, place] = estimate[place]
