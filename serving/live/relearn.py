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
from tutortrace.serving.live import ledger, resuming
from tutortrace.serving.live.model import LiveModel
from tutortrace.serving.live.prior import LivePrior
from tutortrace.serving.live.replay import BLANK, LearningReplay
from tutortrace.serving.live.students import follow
from tutortrace.serving.store import histories, recording, tallies
from tutortrace.serving.store.catalogue import CatalogueSnapshot
from tutortrace.serving.store.database import Database

TRANSACTION = 5000  # answers; few enough that a live service's writes hardly wait


def pending(database: Database) -> bool:
    """Whether an upgrade has left answers to learn."""
    with database.read() as connection:
        return bool(connection.scalar(sa.select(tables.state.c.relearn_pending)))


def relearn(
    database: Database, prior: LivePrior, show: Callable[[float, str], None] = lambda *_: None
) -> int:
    """Returns the number of answers replayed.

    One snapshot is replayed in memory. Then each transaction replaces a few students' estimates
    and their evidence together, so a kill or a concurrent write leaves the store consistent.
    """
    with database.read() as connection:
        model = LiveModel(prior, list(CatalogueSnapshot().refreshed(connection).items.values()))
        item_ids = [row[0] for row in tallies.evidence(connection)]
        numbers = {item_id: number for number, item_id in enumerate(item_ids)}
        sizes = histories.sizes(connection)
        ranges = list(_student_ranges(sizes))
        seen: list[tuple[np.ndarray, np.ndarray]] = []

        def snapshot() -> Iterator[History]:
            for first, last in ranges:
                history = _history(histories.of_students(connection, first, last), numbers)
                seen.append((history.student, history.position))
                yield history

        replay = LearningReplay.of(model, item_ids, snapshot()) if ranges else None

    for done, (span, (student, position)) in enumerate(zip(ranges, seen, strict=True), 1):
        assert replay
        with database.write() as connection:
            _replace(connection, model, span, position, replay.shared(student))
        show(done / len(ranges), "")
    _correct_first_moments(database, prior)
    resuming.take_snapshots(database, [n for n, size in sizes if size >= resuming.LONG])
    with database.write() as connection:
        connection.execute(tables.state.update().values(relearn_pending=False))
    return sum(len(student) for student, _ in seen)


def _student_ranges(sizes: Sequence[Any]) -> Iterator[tuple[int, int]]:
    first, answers = None, 0
    for student, size in sizes:
        first, answers = first or student, answers + size
        if answers >= TRANSACTION or student == sizes[-1][0]:
            yield first, student
            first, answers = None, 0


def _history(rows: Sequence[Any], numbers: dict[str, int]) -> History:
    """Positions are the answers' row numbers, and students keep theirs."""
    by_student = groupby(rows, key=lambda row: row[0])
    own = [[StoredAnswer._make(row[2:]) for row in answers] for _, answers in by_student]
    history = History.joined([History.of_stored(answers, numbers) for answers in own])
    student, position = np.array([row[:2] for row in rows], np.int64).T
    return replace(history, student=student, position=position)


def _replace(
    connection: sa.Connection,
    model: LiveModel,
    span: tuple[int, int],
    replayed: np.ndarray,
    shared: np.ndarray,
) -> None:
    """An answer that came since the snapshot keeps the shared part of its estimate."""
    recording.revise_range(connection, *span)
    rows = histories.of_students(connection, *span)
    if not rows:
        return
    numbers = numbered([row.item_id for row in rows])
    history = _history(rows, numbers)
    _, now, then = np.intersect1d(history.position, replayed, return_indices=True)
    given = history.estimates[:, : estimates.SHARED_WIDTH].copy()
    given[now] = shared[then]
    item_rows, before = model.items.add(list(numbers)), [BLANK] * len(np.unique(history.student))
    new, _ = follow(model.items.tables, history, item_rows, given, before)
    changed = np.flatnonzero((new != history.estimates).any(axis=1)).tolist()
    if not changed:
        return
    packed, old = estimates.pack(new[changed]), [rows[row] for row in changed]
    recording.set_estimates(connection, [row.id for row in old], packed)
    removed = [Outcome(a.item_id, a.correct, a.timestamp or UNTIMED, a.estimate) for a in old]
    added = [outcome._replace(estimate=e) for outcome, e in zip(removed, packed, strict=True)]
    ledger.apply(connection, recording.Change(added, removed))


def _correct_first_moments(database: Database, prior: LivePrior) -> None:
    with database.read() as connection:
        too_early = tallies.first_moments_too_early(connection)
    with database.write() as connection:
        # Only answers from after the prior's time teach the weights now.
        tallies.set_first_moments(connection, too_early, prior.until + 1)
