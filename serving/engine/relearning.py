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
from tutortrace.serving.store.derived import checkpoints, evidence, unfolded
from tutortrace.serving.store.items import catalogue
from tutortrace.serving.store.students import rows

TRANSACTION_ANSWERS = 5000  # few enough that a live service's writes hardly wait


def is_pending(database: Database) -> bool:
    """Whether an upgrade has left answers to learn."""
    with database.read() as connection:
        return bool(connection.scalar(sa.select(tables.state.c.relearn_pending)))


def relearn(
    database: Database, prior: LivePrior, show: Callable[[float, str], None] = lambda *_: None
) -> int:
    """Returns the number of answers replayed.

    Wrong sums are mended, and one snapshot is replayed in memory. Then each transaction replaces
    some answers' estimates and their evidence together, so a kill or a concurrent write leaves the
    store consistent, and a second run writes only what the first did not.
    """
    repair(database)
    with database.read() as connection:
        items = catalogue.changed_since(connection, 0)
        model = LiveModel(prior, [entry.item for entry in items])
        catalogued = model.rows.find(entry.item.item_id for entry in items)
        model.set_voided_at(catalogued, np.array([entry.voided_at for entry in items]))
        answered = [row[0] for row in evidence.on_items(connection)]
        numbers = numbered([*answered, *(o.item_id for o in unfolded.everyone(connection))])
        item_ids, students = list(numbers), rows.with_answers(connection)
        parts = list(_parts(students))
        seen: list[tuple[np.ndarray, np.ndarray]] = []

        def snapshot() -> Iterator[History]:
            for part in parts:
                history = _history(connection, part, numbers, History.of)
                seen.append((history.student, history.position))
                yield history

        replay = LearningReplay.of(model, item_ids, snapshot(), shared_only=True) if parts else None

    for done, (part, (student, position)) in enumerate(zip(parts, seen, strict=True), 1):
        assert replay
        with database.read() as connection:
            history = _history(connection, part, numbers, History.of_stored)
        item_rows = model.rows.add(list(numbers))
        new = _new_estimates(model, history, item_rows, position, replay.shared(student))
        is_changed = (new != history.estimates).any(axis=1) & np.isin(history.student, list(part))
        changed = np.flatnonzero(is_changed)
        for chunk in np.split(
            changed, range(TRANSACTION_ANSWERS, len(changed), TRANSACTION_ANSWERS)
        ):
            keys = zip(
                history.student[chunk].tolist(), history.position[chunk].tolist(), strict=True
            )
            with unit_of_work(database, part.values()) as work:
                checkpoints.discard(work.connection, list(part))
                work.replace_estimates(dict(zip(keys, estimates.pack(new[chunk]), strict=True)))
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


def _history(
    connection: sa.Connection,
    part: dict[int, str],
    numbers: dict[str, int],
    convert: Callable[[Sequence[StoredAnswer], dict[str, int]], History],
) -> History:
    """Positions are the answers' row numbers, and students keep theirs. It numbers new items."""
    pieces, students = [convert([], numbers)], []
    for piece in histories.of_students(connection, min(part), max(part)):
        for answer in piece.answers:
            numbers.setdefault(answer.item_id, len(numbers))
        # A group may go on in the next piece, so its number must follow from its id.
        groups = [NO_GROUP if a.group_id is None else abs(hash(a.group_id)) for a in piece.answers]
        converted = convert(piece.answers, numbers)
        pieces.append(replace(converted, group=np.array(groups), position=np.array(piece.numbers)))
        students += piece.students
    return replace(History.joined(pieces), student=np.array(students, np.int64))


def _new_estimates(
    model: LiveModel,
    history: History,
    item_rows: np.ndarray,
    replayed: np.ndarray,
    shared: np.ndarray,
) -> np.ndarray:
    """An answer that came since the snapshot keeps the shared part of its estimate."""
    if not len(history):
        return history.estimates
    _, now, then = np.intersect1d(history.position, replayed, return_indices=True)
    shared_columns = history.estimates[:, : estimates.SHARED_WIDTH].copy()
    shared_columns[now] = shared[then]
    before = [NO_BELIEFS] * len(np.unique(history.student))
    return complete_estimates(model.items.tables, history, item_rows, shared_columns, before)


def _correct_first_moments(database: Database, prior: LivePrior) -> None:
    with database.read() as connection:
        too_early = evidence.first_moments_too_early(connection)
    with unit_of_work(database) as work:
        # Only answers from after the prior's time teach the weights now.
        evidence.set_first_moments(work.connection, too_early, prior.until + 1)
