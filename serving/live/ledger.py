"""Writes what a change of the answers means for the live model, in the change's own transaction."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from tutortrace.schemas.stored import Outcome
from tutortrace.serving.features import estimates
from tutortrace.serving.features.history import numbered
from tutortrace.serving.live.evidence import Evidence, WeightEvidence
from tutortrace.serving.store import tallies
from tutortrace.serving.store.recording import Change


class Entry(NamedTuple):
    """The sums that a change leaves in the store."""

    shard: tallies.Shard
    items: Sequence[Sequence[Any]]  # as from `tallies.evidence`


def apply(connection: sa.Connection, change: Change) -> Entry | None:
    """Returns the new sums, unless there are none or too many to be worth carrying."""
    if not any(change):
        return None
    items, weights = _net_sums(change)
    shard = tallies.take_shard(connection)
    total = WeightEvidence.from_bytes(shard.weights, shard.first_moment) + weights
    shard = shard._replace(weights=total.to_bytes(), first_moment=total.first_moment)
    saved = tallies.save(connection, shard, items)
    return None if saved is None else Entry(shard, saved)


def _net_sums(change: Change) -> tuple[list[tallies.ItemChange], WeightEvidence]:
    numbers = numbered([outcome.item_id for outcomes in change for outcome in outcomes])
    evidence, rights = _sums(change.added, numbers)
    if change.removed:
        taken_back, fewer_rights = _sums(change.removed, numbers)
        evidence, rights = evidence - taken_back, rights - fewer_rights
    items = [
        tallies.ItemChange(item_id, answers, right, *rest)
        for item_id, right, (answers, *rest) in zip(
            numbers, rights.tolist(), evidence.items.tolist(), strict=True
        )
    ]
    return items, evidence.weights


def _sums(outcomes: Sequence[Outcome], numbers: dict[str, int]) -> tuple[Evidence, np.ndarray]:
    """Returns the answers' evidence, and each item's right answers."""
    item = np.array([numbers[outcome.item_id] for outcome in outcomes], np.int64)
    correct = np.array([outcome.correct for outcome in outcomes], bool)
    moment = np.array([outcome.moment for outcome in outcomes], np.float64)
    stored = estimates.unpack([outcome.estimate for outcome in outcomes])
    evidence = Evidence.of(len(numbers), item, correct, moment, stored)
    return evidence, np.bincount(item[correct], minlength=len(numbers))
