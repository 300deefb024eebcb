"""Makes the store's live model that of a replay of its answers, while the service runs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import sqlalchemy as sa

from tutortrace.schemas import tables
from tutortrace.schemas.stored import StoredAnswer
from tutortrace.serving.engine.audit import repair
from tutortrace.serving.engine.checkpointing import renew_long_histories
from tutortrace.serving.engine.unit_of_work import unit_of_work
from tutortrace.serving.model.features import estimates
from tutortrace.serving.model.features.history import NO_GROUP, History, numbered
from tutortrace.serving.model.live.beliefs import NO_BELIEFS, complete_estimates
from tutortrace.serving.model.live.model import LiveModel
from tutortrace.serving.model.live.prior import LivePrior
from tutortrace.serving.model.live.replay import LearningReplay
from tutortrace.serving.store.answers import histories
from tutortrace.serving.store.database import Database
from tutortrace.serving.store.derived import backlog, checkpoints, evidence, unfolded
from tutortrace.serving.store.items import catalogue
from tutortrace.serving.store.sql import in_chunks
from tutortrace.serving.store.students import rows

TRANSACTION_ANSWERS = 5000  # few enough that a live service's writes hardly wait

Show = Callable[[float, str], None]  # is told the share that is done, between transactions


def is_pending(database: Database) -> bool:
    """Whether an upgrade has left answers to learn."""
    with database.read() as connection:
        return bool(connection.scalar(sa.select(tables.state.c.relearn_pending)))


def relearn(
    database: Database, promoted_prior: Callable[[], LivePrior], show: Show = lambda *_: None
) -> int:
    """Also mends wrong sums and checkpoints. Returns the number of answers replayed."""
    repair(database)
    with database.read() as connection:
        numbers = [number for number, _, _ in rows.with_answers(connection)]
    for chunk in in_chunks(numbers):
        with database.write() as connection:
            checkpoints.discard(connection, chunk)
    replayed = replay_store(database, promoted_prior, show)
    renew_long_histories(database, numbers)
    with database.write() as connection:
        connection.execute(tables.state.update().values(relearn_pending=False))
    return replayed


def replay_store(
    database: Database, promoted_prior: Callable[[], LivePrior], show: Show, tolerance: float = 0
) -> int:
    """Gives each student a replay's estimates, unless none is further off than `tolerance`.

    One snapshot is replayed in memory. Then each transaction replaces some answers' estimates and
    their evidence together, so a kill or a concurrent write leaves the store consistent, and a
    second run writes only what the first did not.
    """
    with database.read() as connection:
        drift, unsettled = backlog.read(connection).drift, backlog.unsettled_students(connection)
    prior = promoted_prior()  # only now, so that a later promotion stays in the backlog
    with database.read() as connection:
        items = catalogue.changed_since(connection, 0)
        model = LiveModel(prior, [entry.item for entry in items])
        catalogued = model.rows.find(entry.item.item_id for entry in items)
        model.set_voided_at(catalogued, np.array([entry.voided_at for entry in items]))
        answered = [row[0] for row in evidence.on_items(connection)]
        numbers = numbered([*answered, *(o.item_id for o in unfolded.everyone(connection))])
        item_ids, parts = list(numbers), list(_parts(rows.with_answers(connection)))
        seen: list[tuple[np.ndarray, np.ndarray]] = []

        def snapshot() -> Iterator[History]:
            for part in parts:
                history, answer_numbers = _history(connection, part, numbers, History.of)
                seen.append((history.student, answer_numbers))
                yield history

        replay = LearningReplay.of(model, item_ids, snapshot(), shared_only=True) if parts else None

    renewed: set[int] = set()
    for done, (part, (student, replayed)) in enumerate(zip(parts, seen, strict=True), 1):
        assert replay
        with database.read() as connection:
            history, answer_numbers = _history(connection, part, numbers, History.of_stored)
        # An answer that has come since the snapshot keeps the shared part of its estimate.
        _, now, then = np.intersect1d(answer_numbers, replayed, return_indices=True)
        shared = history.estimates[:, : estimates.SHARED_WIDTH].copy()
        shared[now] = replay.shared(student)[then]
        new = _completed(model, history, list(numbers), shared)
        renewed |= _store(database, part, history, answer_numbers, new, tolerance)
        show(done / len(parts), "")
    _correct_first_moments(database, prior)
    renew_long_histories(database, sorted(renewed))
    _mark_settled(database, unsettled, is_drift=False)
    with database.write() as connection:
        backlog.mark_replayed(connection, drift)
    return sum(len(student) for student, _ in seen)


def replay_unsettled(database: Database, model: LiveModel, show: Show) -> None:
    """Renews what the estimates of the students with changes say of the students themselves.

    What those changes mean for items and for other students is left to a replay of the store.
    """
    with database.read() as connection:
        unsettled = backlog.unsettled_students(connection)
    for done, (number, student_id, count) in enumerate(unsettled, 1):
        numbers: dict[str, int] = {}
        part = {number: student_id}
        with database.read() as connection:
            history, answer_numbers = _history(connection, part, numbers, History.of_stored)
        private = model.private_copy(list(numbers))
        new = _completed(private, history, list(numbers), history.estimates)
        renewed = _store(database, part, history, answer_numbers, new, 0)
        renew_long_histories(database, sorted(renewed))
        _mark_settled(database, [(number, student_id, count)], is_drift=True)
        show(done / len(unsettled), "")


def _mark_settled(
    database: Database, unsettled: Sequence[tuple[int, str, int]], is_drift: bool
) -> None:
    for chunk in in_chunks(unsettled):
        with unit_of_work(database, [student_id for _, student_id, _ in chunk]) as work:
            backlog.mark_settled(work.connection, {number: count for number, _, count in chunk})
            backlog.add_drift(work.connection, is_drift * sum(count for _, _, count in chunk))


def _store(
    database: Database,
    part: dict[int, str],
    history: History,
    answer_numbers: np.ndarray,
    new: np.ndarray,
    tolerance: float,
) -> set[int]:
    """Replaces the estimates of the students who need it, and returns their numbers."""
    moved = np.abs(new.astype(np.int32) - history.estimates)
    is_far = (moved > tolerance * estimates.SCALE).any(axis=1)
    is_far |= moved[:, estimates.ATTEMPT : estimates.INFLUENCE].any(axis=1)
    students = set(history.student[is_far].tolist()) & part.keys()
    changed = np.flatnonzero(moved.any(axis=1) & np.isin(history.student, list(students)))
    for start in range(0, len(changed), TRANSACTION_ANSWERS):
        chunk = changed[start : start + TRANSACTION_ANSWERS]
        keys = zip(history.student[chunk].tolist(), answer_numbers[chunk].tolist(), strict=True)
        with unit_of_work(database, [part[number] for number in students]) as work:
            work.replace_estimates(dict(zip(keys, estimates.pack(new[chunk]), strict=True)))
    return students


def _parts(students: Sequence[tuple[int, str, int]]) -> Iterator[dict[int, str]]:
    """Yields the ids of one transaction's students, by their numbers."""
    part, answers = {}, 0
    for number, student_id, size in students:
        part[number], answers = student_id, answers + size
        if answers >= TRANSACTION_ANSWERS or number == students[-1][0]:
            yield part
            part, answers = {}, 0


def _history(
    connection: sa.Connection,
    part: dict[int, str],
    numbers: dict[str, int],
    convert: Callable[[Sequence[StoredAnswer], dict[str, int]], History],
) -> tuple[History, np.ndarray]:
    """Also returns the answers' numbers. Students keep theirs, and new items are numbered."""
    pieces, students, answer_numbers = [convert([], numbers)], [], []
    for piece in histories.of_students(connection, min(part), max(part)):
        for answer in piece.answers:
            numbers.setdefault(answer.item_id, len(numbers))
        # A group may go on in the next piece, so its number must follow from its id.
        groups = [NO_GROUP if a.group_id is None else abs(hash(a.group_id)) for a in piece.answers]
        converted = convert(piece.answers, numbers)
        pieces.append(replace(converted, group=np.array(groups), position=np.array(piece.arrivals)))
        students += piece.students
        answer_numbers += piece.numbers
    history = replace(History.joined(pieces), student=np.array(students, np.int64))
    return history, np.array(answer_numbers, np.int64)


def _completed(
    model: LiveModel, history: History, item_ids: list[str], shared: np.ndarray
) -> np.ndarray:
    if not len(history):
        return history.estimates
    item_rows, before = model.rows.add(item_ids), [NO_BELIEFS] * len(np.unique(history.student))
    return complete_estimates(model.items.tables, history, item_rows, shared, before)


def _correct_first_moments(database: Database, prior: LivePrior) -> None:
    with database.read() as connection:
        too_early = evidence.first_moments_too_early(connection)
    with unit_of_work(database) as work:
        # Only answers from after the prior's time teach the weights now.
        evidence.set_first_moments(work.connection, too_early, prior.until + 1)
