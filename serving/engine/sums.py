"""Adds answers' evidence to the store's sums, and takes it back."""

from collections.abc import Mapping, Sequence

import numpy as np
import sqlalchemy as sa

from tutortrace.schemas.stored import Outcome, credit_of
from tutortrace.serving.model.features import estimates
from tutortrace.serving.model.features.history import numbered
from tutortrace.serving.model.live.evidence import Evidence, WeightEvidence
from tutortrace.serving.store.database import Database
from tutortrace.serving.store.derived import counts, evidence, unfolded

FOLDED_STUDENTS = 500  # in one transaction
FOLD_LOCK_SECONDS = 0.2  # a fold that waits for an item's row holds up its students' posts


def evidence_of(outcomes: Sequence[Outcome], numbers: Mapping[str, int]) -> Evidence:
    """`numbers` gives each item's place in the result."""
    item = np.array([numbers[outcome.item_id] for outcome in outcomes], np.int64)
    moment = np.array([outcome.moment for outcome in outcomes], np.float64)
    stored = estimates.unpack([outcome.estimate for outcome in outcomes])
    correct = np.array([outcome.correct for outcome in outcomes], bool)
    credit = np.array([credit_of(one.correct, one.score, one.hints) for one in outcomes])
    credit = estimates.learned_outcomes(stored, correct, credit)
    return Evidence.of(len(numbers), item, credit, moment, stored)


def right_answers(outcomes: Sequence[Outcome], numbers: Mapping[str, int]) -> np.ndarray:
    rights = [numbers[outcome.item_id] for outcome in outcomes if outcome.correct]
    return np.bincount(np.array(rights, np.int64), minlength=len(numbers))


def update_sums(
    connection: sa.Connection,
    added: Sequence[Outcome],
    removed: Sequence[Outcome] = (),
    voided: Mapping[str, int] = {},
) -> None:
    """`voided` says, by item, how many more void answers there are."""
    numbers = numbered([*(outcome.item_id for outcome in (*added, *removed)), *voided])
    net = evidence_of(added, numbers) - evidence_of(removed, numbers)
    rights = right_answers(added, numbers) - right_answers(removed, numbers)
    shard = evidence.take_shard(connection)
    total = WeightEvidence.from_bytes(shard.weights, shard.first_moment) + net.weights
    last_moment = max([shard.last_moment, *(outcome.moment for outcome in added)])
    shard = evidence.Shard(
        shard.id, shard.version, total.to_bytes(), total.first_moment, last_moment
    )
    by_item = zip(numbers, rights.tolist(), net.items.tolist(), strict=True)
    changes = [
        evidence.ItemChange(item_id, count, right, precision, shift, first, voided.get(item_id, 0))
        for item_id, right, (count, precision, shift, first) in by_item
    ]
    evidence.save(connection, shard, changes)
    by_hour = counts.of(added)
    by_hour.subtract(counts.of(removed))
    counts.add(connection, shard.id, by_hour)


def fold(database: Database) -> None:
    """Adds to the sums the answers that any worker has appended without doing so."""
    with database.connect() as connection:
        has_more = unfolded.exist(connection)
    while has_more:
        with database.write(FOLD_LOCK_SECONDS) as connection:
            students = unfolded.lock_students(connection, FOLDED_STUDENTS)
            if students:
                update_sums(connection, unfolded.take(connection, students))
        has_more = len(students) == FOLDED_STUDENTS
