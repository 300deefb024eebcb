"""Makes the store's live model that of a replay of its answers, while the service runs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
import sqlalchemy as sa

from tutortrace.schemas import tables
from tutortrace.schemas.stored import Outcome, StoredAnswer
from tutortrace.schemas.tables import UNTIMED
from tutortrace.serving.features import estimates
from tutortrace.serving.features.history import History, numbered
from tutortrace.serving.live.beliefs import NO_BELIEFS, complete_estimates
from tutortrace.serving.live.model import LiveModel
from tutortrace.serving.live.prior import LivePrior
from tutortrace.serving.live.replay import LearningReplay
from tutortrace.serving.store.answers import histories
from tutortrace.serving.store.database import Database
from tutortrace.serving.store.derived import evidence, snapshots
from tutortrace.serving.store.items import catalogue
from tutortrace.serving.store.students import rows
from tutortrace.serving.writing.audit import repair
from tutortrace.serving.writing.snapshots import renew_long_histories
from tutortrace.serving.writing.unit_of_work import UnitOfWork, unit_of_work

TRANSACTION_ANSWERS = 5000  # few enough that a live service's writes hardly wait


def is_pending(database: Database) -> bool:
    """Whether an upgrade has left answers to learn."""
    with database.read() as connection:
        return bool(connection.scalar(sa.select(tables.state.c.relearn_pending)))


def relearn(
    database: Database, prior: LivePrior, show: Callable[[float, str], None] = lambda *_: None
) -> int:
    """Returns the number of answers replayed.

    Wrong sums are mended, and one snapshot is replayed in memory. Then each transaction replaces a
    few students' estimates and their evidence together, so a kill or a concurrent write leaves the
    store consistent, and a second run writes only what the first did not.
    """
    repair(database)
    with database.read() as connection:
        items = catalogue.changed_since(connection, 0)
        model = LiveModel(prior, [entry.item for entry in items])
        catalogued = model.rows.find(entry.item.item_id for entry in items)
        model.set_voided_at(catalogued, np.array([entry.voided_at for entry in items]))
        item_ids = [row[0] for row in evidence.on_items(connection)]
        numbers, students = numbered(item_ids), rows.with_answers(connection)
        parts = list(_parts(students))
        seen: list[tuple[np.ndarray, np.ndarray]] = []

        def snapshot() -> Iterator[History]:
            for part in parts:
                history = _history(histories.of_students(connection, min(part), max(part)), numbers)
                seen.append((history.student, history.position))
                yield history

        replay = LearningReplay.of(model, item_ids, snapshot()) if parts else None

    for done, (part, (student, position)) in enumerate(zip(parts, seen, strict=True), 1):
        assert replay
        with database.read() as connection:
            stored = histories.of_students(connection, min(part), max(part))
        stored = [row for row in stored if row.student in part]
        new = _new_estimates(model, stored, position, replay.shared(student))
        with unit_of_work(database, part.values()) as work:
            snapshots.discard(work.connection, list(part))
            if new:
                _replace(work, min(part), max(part), new)
        show(done / len(parts), "")
    _correct_first_moments(database, prior)
    renew_long_histories(database, [number for number, _, _ in students])
    with database.write() as connection:
        connection.execute(tables.state.update().values(relearn_pending=False))
    return sum(len(student) for student, _ in seen)


def _parts(students: Sequence[tuple[int, str, int]]) -> Iterator[dict[int, str]]:
    """Yields the ids of one transaction's students, by their numbers."""
    part, answers = {}, 0
    for number, student_id, size in students:
        part[number], answers = student_id, answers + size
        if answers >= TRANSACTION_ANSWERS or number == students[-1][0]:
            yield part
            part, answers = {}, 0


def _history(stored: Sequence[Any], numbers: dict[str, int]) -> History:
    """Positions are the answers' row numbers, and students keep theirs."""
    by_student = groupby(stored, key=lambda row: row[0])
    own = [[StoredAnswer._make(row[2:]) for row in answers] for _, answers in by_student]
    history = History.joined([History.of_stored(answers, numbers) for answers in own])
    student, position = np.array([row[:2] for row in stored], np.int64).T
    return replace(history, student=student, position=position)


def _new_estimates(
    model: LiveModel, stored: Sequence[Any], replayed: np.ndarray, shared: np.ndarray
) -> dict[tuple[int, int], bytes]:
    """Returns those that differ from the stored ones, by their student's and answer's numbers.

    An answer that came since the snapshot keeps the shared part of its estimate.
    """
    if not stored:
        return {}
    numbers = numbered([row.item_id for row in stored])
    history = _history(stored, numbers)
    _, now, then = np.intersect1d(history.position, replayed, return_indices=True)
    given = history.estimates[:, : estimates.SHARED_WIDTH].copy()
    given[now] = shared[then]
    item_rows = model.rows.add(list(numbers))
    before = [NO_BELIEFS] * len(np.unique(history.student))
    new = complete_estimates(model.items.tables, history, item_rows, given, before)
    changed = np.flatnonzero((new != history.estimates).any(axis=1))
    keys = [(stored[row].student, stored[row].id) for row in changed.tolist()]
    return dict(zip(keys, estimates.pack(new[changed]), strict=True))


def _replace(work: UnitOfWork, first: int, last: int, new: dict[tuple[int, int], bytes]) -> None:
    """Reads the answers again under the lock, since their evidence must be taken back exactly."""
    stored = [a for a in histories.of_students(work.connection, first, last) if a[:2] in new]
    outcomes = {
        a.id: Outcome(a.student, a.item_id, a.correct, a.timestamp or UNTIMED, a.estimate)
        for a in stored
    }
    work.replace_estimates(outcomes, [new[answer[:2]] for answer in stored])


def _correct_first_moments(database: Database, prior: LivePrior) -> None:
    with database.read() as connection:
        too_early = evidence.first_moments_too_early(connection)
    with unit_of_work(database) as work:
        # Only answers from after the prior's time teach the weights now.
        evidence.set_first_moments(work.connection, too_early, prior.until + 1)
