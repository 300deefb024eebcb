"""An item's easiness, from its own answers and from the other items of its skills and features."""

import math
from typing import NamedTuple

import numpy as np

from tutortrace.serving.model.features import estimates as column
from tutortrace.serving.model.features.estimates import SCALE
from tutortrace.serving.model.live.kernels.compiling import compiled

UNIT = 2.0**28  # fixed-point units in 1 of evidence

# Prior variances, in squared logits. Accuracy hardly depends on them, because the weights include
# one on each ability and on the easiness, and so rescale them to the data.
OVERALL_VARIANCE, SKILL_VARIANCE, FEATURE_VARIANCE, ITEM_VARIANCE = 1.0, 0.3, 0.1, 0.7
EVERY_ITEM, WITH_SKILLS = 0, 1  # the tags that all items have, and all that have a skill

ITEM_ROW = np.dtype(
    [
        ("key", np.uint64),  # these three name scopes in a student's beliefs
        ("course_key", np.uint64),
        ("topic_key", np.uint64),
        ("links", np.int64),  # where its skills begin in the table of links; its features follow
        ("skills", np.int64),
        ("features", np.int64),
        ("answers", np.int64),  # these five are as in the store
        ("precision", np.int64),
        ("shift", np.int64),
        ("first_moment", np.int64),
        ("voided", np.int64),
        ("prior_is_void", np.int64),  # 1 if the item's answers were voided after the bundle's time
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


class ItemTables(NamedTuple):
    items: np.ndarray
    links: np.ndarray
    tags: np.ndarray
    prior_until: int  # the moment of the last answer behind the prior; below any without a prior
    is_legacy: bool  # as `LivePrior` has it


@compiled
def _pooled_evidence(tables: ItemTables, row: int) -> tuple[float, float]:
    """Returns the store's evidence on an item, with what the bundle's prior adds to it.

    If the store has answers from the prior's time, they may be the same ones, and the prior only
    makes up for those that the store lacks. It does not lack those that it has voided.
    """
    item, share = tables.items[row], 1.0
    if item["prior_answers"] and item["first_moment"] <= tables.prior_until:
        share = max(0.0, 1 - (item["answers"] + item["voided"]) / item["prior_answers"])
    if item["prior_is_void"]:
        share = 0.0
    precision = item["precision"] + share * item["prior_precision"]
    return precision / UNIT, (item["shift"] + share * item["prior_shift"]) / UNIT


@compiled
def _weight_in_tags(tables: ItemTables, row: int) -> tuple[float, float]:
    """Returns w and w * e. However many answers an item has, it counts as one item."""
    precision, shift = _pooled_evidence(tables, row)
    return precision / (1 + ITEM_VARIANCE * precision), shift / (1 + ITEM_VARIANCE * precision)


@compiled
def add_to_tags(tables: ItemTables, row: int, sign: float) -> None:
    w, we = _weight_in_tags(tables, row)
    item = tables.items[row]
    for number in range(1 + (WITH_SKILLS if item["skills"] else EVERY_ITEM)):
        tables.tags[number]["w"] += sign * w
        tables.tags[number]["we"] += sign * we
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
        add_to_tags(tables, row, -1.0)
        tables.items[row] = items[number]
        add_to_tags(tables, row, 1.0)


@compiled
def _feature_effect(tag: np.void, x: float, w: float, we: float, overall: float) -> float:
    """Returns a feature's effect on easiness, estimated from the other items that have it."""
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
def to_fixed(value: float) -> int:
    return round(min(max(value * SCALE, -32767.0), 32767.0))


@compiled
def estimate_item(tables: ItemTables, row: int, estimate: np.ndarray) -> None:
    """Fills in an item's easiness. Its skills and features give the prior for its answers."""
    item = tables.items[row]
    # Anyone can send ids without end, so these have no say in the easiness of a course's items.
    all_items = tables.tags[WITH_SKILLS if item["skills"] and not tables.is_legacy else EVERY_ITEM]
    w, we = _weight_in_tags(tables, row)
    discount = ITEM_VARIANCE / (ITEM_VARIANCE + SKILL_VARIANCE)
    overall_precision = 1 / OVERALL_VARIANCE + discount * (all_items["w"] - w)
    overall = discount * (all_items["we"] - we) / overall_precision
    mean, variance = overall, ITEM_VARIANCE + 1 / overall_precision
    skills, features, others, margin = item["skills"], item["features"], 0.0, 0.0
    for number in range(skills + features):
        link = tables.links[item["links"] + number]
        tag = tables.tags[link["tag"]]
        if number < skills:
            precision = tag["w"] - w + 1 / SKILL_VARIANCE
            mean += (tag["we"] - we - (tag["w"] - w) * overall) / precision / skills
            variance += 1 / precision / skills**2
            others += ITEM_VARIANCE * (tag["w"] - w) / skills  # effective number of other items
            rest_w, rest_we = tag["w"] - w, tag["we"] - we
            margin += ITEM_VARIANCE * (we * rest_w - w * rest_we) / (rest_w + 1) / skills
        else:  # features tend to say the same thing, so their effects do not simply add up
            mean += _feature_effect(tag, link["value"], w, we, overall) / math.sqrt(features)
    precision, shift = _pooled_evidence(tables, row)
    posterior_variance = 1 / (1 / variance + precision)
    easiness = posterior_variance * (mean / variance + shift)
    estimate[column.EASINESS] = to_fixed(easiness)
    estimate[column.EASINESS_VARIANCE] = to_fixed(posterior_variance)
    estimate[column.RELATIVE_EASINESS] = to_fixed(easiness - overall)
    estimate[column.EASINESS_MARGIN] = to_fixed(margin)
    estimate[column.SKILL_EASINESS] = to_fixed((mean - easiness) * others / (others + 1))


@compiled
def estimate_items(tables: ItemTables, rows: np.ndarray) -> np.ndarray:
    """Returns the shared part of an estimate for each item, without the practice effect."""
    shared = np.zeros((len(rows), column.SHARED_WIDTH), np.int16)
    for number, row in enumerate(rows):
        estimate_item(tables, row, shared[number])
    return shared


@compiled
def add_evidence(tables: ItemTables, rows: np.ndarray, evidence: np.ndarray) -> None:
    for number, row in enumerate(rows):
        item, added = tables.items[row], evidence[number]
        add_to_tags(tables, row, -1.0)
        item["answers"] += added["answers"]
        item["precision"] += added["precision"]
        item["shift"] += added["shift"]
        item["first_moment"] = min(item["first_moment"], added["first_moment"])
        add_to_tags(tables, row, 1.0)
