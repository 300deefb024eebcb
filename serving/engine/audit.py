"""Compares the store's sums and counts with its answers, and makes up the difference.

Every writer adds differences, so one that is found in a snapshot is still right after later writes.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import sqlalchemy as sa

from tutortrace.schemas.stored import Outcome, summable_credit
from tutortrace.schemas.tables import NEVER, UNTIMED, answers, item_evidence, state, students
from tutortrace.serving.engine.sums import evidence_of, right_answers
from tutortrace.serving.engine.unit_of_work import unit_of_work
from tutortrace.serving.model.features.history import numbered
from tutortrace.serving.model.live.evidence import WeightEvidence
from tutortrace.serving.store import sql, status
from tutortrace.serving.store.answers.recording import OUTCOME_COLUMNS
from tutortrace.serving.store.database import Database
from tutortrace.serving.store.derived import counts, evidence, unfolded

AT_ONCE = 20_000  # answers
ITEM_SUMS = "answers", "right_answers", "precision", "shift", "voided"
_ADD_TO_STUDENT = (
    "UPDATE students SET answers = answers + ?, rights = rights + ?, revision = revision + 1, "
    "last_moment = CASE WHEN last_moment < ? THEN ? ELSE last_moment END WHERE id = ?"
)


@dataclass
class Shortfall:
    """What the store lacks, by its answers."""

    revision: int  # of the catalogue, which a repair raises so that no other repeats it
    answers: int = 0
    unestimated: int = 0
    items: dict[str, np.ndarray] = field(default_factory=dict)  # of the `ITEM_SUMS`
    weights: WeightEvidence = field(default_factory=WeightEvidence)
    students: list[tuple[float, ...]] = field(default_factory=list)  # for `_ADD_TO_STUDENT`
    hours: Counter[counts.Hours] = field(default_factory=Counter)

    @property
    def problems(self) -> list[str]:
        found = {
            "Answers without an estimate": self.unestimated,
            "Items whose sums are wrong": len(self.items),
            "Students whose counts are wrong": len(self.students),
            "Hours whose counts are wrong": sum(map(bool, self.hours.values())),
        }
        lines = [f"{name}: {count:,}." for name, count in found.items() if count]
        return lines + ["The sums behind the shared weights are wrong."] * self.has_wrong_weights

    @property
    def has_wrong_weights(self) -> bool:
        return bool(self.weights.sums.any())


def audit(database: Database) -> Shortfall:
    """Reads every answer, in one snapshot."""
    with database.read() as connection:
        shortfall = Shortfall(status.read(connection).catalogue_revision)
        stored = connection.execute(sa.select(*item_evidence.c["item_id", *ITEM_SUMS]))
        items = {item_id: -np.array(sums, np.int64) for item_id, *sums in stored}
        shortfall.hours.subtract(counts.folded(connection))
        is_folded = answers.c.moment < sa.func.coalesce(students.c.unfolded_from, NEVER)
        shortfall.answers = len(latest := unfolded.everyone(connection))
        credit = defaultdict[int, float](float)  # by student
        for outcome in latest:
            credit[outcome.student] += summable_credit(outcome)
        for shard in evidence.newer_shards(connection, {}):
            shortfall.weights -= WeightEvidence.from_bytes(shard.weights, NEVER)
        query = sa.select(*OUTCOME_COLUMNS, answers.c.void).join(students).where(is_folded)
        for rows in connection.execute(query.execution_options(yield_per=AT_ONCE)).partitions():
            numbers = numbered([row.item_id for row in rows])
            counted = [Outcome._make(row[:-1]) for row in rows if not row.void]
            sums, rights = evidence_of(counted, numbers), right_answers(counted, numbers)
            for outcome in counted:
                credit[outcome.student] += summable_credit(outcome)
            shortfall.hours.update(counts.of(counted))
            voided = Counter(row.item_id for row in rows if row.void)
            for item_id, right, (count, precision, shift, _) in zip(
                numbers, rights, sums.items.tolist(), strict=True
            ):
                item_sums = np.array([count, right, precision, shift, voided[item_id]], np.int64)
                items[item_id] = items.get(item_id, 0) + item_sums
            shortfall.weights += WeightEvidence(sums.weights.sums)
            shortfall.answers += len(rows)
            shortfall.unestimated += sum(not outcome.estimate for outcome in counted)
        shortfall.items = {item_id: sums for item_id, sums in items.items() if sums.any()}
        shortfall.students = _miscounted_students(connection, credit)
    return shortfall


def _miscounted_students(
    connection: sa.Connection, credit: Mapping[int, float]
) -> list[tuple[float, ...]]:
    more_answers = sa.func.count(answers.c.id) - students.c.answers
    last = sa.func.coalesce(sa.func.max(answers.c.moment), UNTIMED)
    query = (
        sa.select(more_answers, last, *students.c["id", "rights", "last_moment"])
        .outerjoin_from(students, answers, (answers.c.student == students.c.id) & ~answers.c.void)
        .group_by(students.c.id)
    )
    return [
        (count, credit[number] - rights, moment, moment, number)
        for count, moment, number, rights, stored in connection.execute(
            query.order_by(students.c.id)
        )
        if count or credit[number] != rights or moment > stored
    ]


def repair(database: Database) -> None:
    """Makes the sums and counts those of the answers, with the estimates that these have."""
    while replace(lacking := audit(database), unestimated=0).problems:
        with suppress(_OutdatedError), unit_of_work(database) as work:
            connection, unchanged = work.connection, state.c.last_revision == lacking.revision
            sql.execute_many(connection, _ADD_TO_STUDENT, lacking.students)
            raised = state.update().where(unchanged).values(last_revision=lacking.revision + 1)
            if not connection.execute(raised).rowcount:
                raise _OutdatedError
            shard = evidence.take_shard(connection)
            total = WeightEvidence.from_bytes(shard.weights, NEVER) + lacking.weights
            changes = [
                evidence.ItemChange(item_id, count, rights, precision, shift, NEVER, voided)
                for item_id, sums in lacking.items.items()
                for count, rights, precision, shift, voided in [sums.tolist()]
            ]
            evidence.save(connection, shard._replace(weights=total.to_bytes()), changes)
            counts.add(connection, shard.id, lacking.hours)
            return


class _OutdatedError(Exception):
    """Another repair may have made up the same difference."""
