"""Puts a log into the store."""

import gc
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from tutortrace.schemas import clock, tables
from tutortrace.schemas.records import Answer
from tutortrace.schemas.stored import Batches, Submission
from tutortrace.serving.engine.checkpointing import renew_long_histories
from tutortrace.serving.engine.undoing import undo_import
from tutortrace.serving.engine.unit_of_work import unit_of_work
from tutortrace.serving.files.logs.answer_table import PIECE
from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.model.live.prior import NO_PRIOR, LivePrior
from tutortrace.serving.service.import_replay import ImportReplay
from tutortrace.serving.store import status
from tutortrace.serving.store.answers.deduplication import PendingAnswers, deduplicate
from tutortrace.serving.store.database import Database
from tutortrace.serving.store.students import classes
from tutortrace.serving.store.students.tombstones import ERASED

TRANSACTION = 5000  # answers; few enough that a live service's writes hardly wait
EMPTY_STORE_FACTOR = 10  # times as many into a store without students, where nobody is practising
SQLITE_CACHE_KB = 2**17  # the index of answers by item is written all over


@dataclass(frozen=True)
class Imported:
    stored: int
    duplicates: int
    skipped: int
    ignored: int  # rows of a published format that are not answers
    students: int
    items: int
    import_id: int


class ImportClass(NamedTuple):
    """The class that an import's students join."""

    number: int
    by_teacher: bool


class _Portion(NamedTuple):
    """What one transaction stores."""

    students: np.ndarray  # their numbers in the log
    batches: Batches
    in_sequence: bool  # as `deduplicate` takes it


@contextmanager
def _without_collector() -> Iterator[None]:
    """An import's rows form no cycles, yet so many would set the collector off again and again."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@_without_collector()
def import_log(
    database: Database,
    log: Log,
    student_ids: list[str],
    store_items: Callable[[set[str]], None],
    prior: LivePrior = NO_PRIOR,
    *,
    append: bool = False,
    into: ImportClass | None = None,
    show: Callable[[float, str], None] = lambda done, note: None,
) -> Imported:
    """Conflicts are looked for first, and a failure on the way removes what was stored.

    The new answers are replayed by time before any is stored, so that the live model learns them
    as it would have if they had been posted. `student_ids` are the log's, as they are stored.
    `store_items` comes last, and is given the items all of whose answers were rejected.
    """
    with database.read() as connection:
        occupied = connection.scalar(sa.select(sa.exists(tables.students.select())))
        screened = occupied or status.read(connection).erasures
    problems: dict[int, str] = {}
    places: list[np.ndarray] = []
    portions = partial(_portions, database, log, student_ids, append=append)
    for _, batches, in_sequence in portions(TRANSACTION) if screened else ():
        with database.read() as connection:
            pending = deduplicate(
                connection, status.read(connection, batches), batches, in_sequence
            )
        rejected = (r for answers in pending.values() for r in answers.rejected if r.code != ERASED)
        problems |= {rejection.place: rejection.detail for rejection in rejected}
        places.append(
            np.array([sent.place for answers in pending.values() for sent in answers.new], np.int64)
        )
    log.refuse(problems)
    learned = ImportReplay(
        database, log, prior, student_ids, np.concatenate(places) if screened else None
    )

    with database.write() as connection:
        entry = tables.imports.insert().values(
            file=log.sheet.path.name,
            started_at=clock.now(),
            class_number=into and into.number,
            by_teacher=into and into.by_teacher,
        )
        import_id = connection.execute(entry.returning(tables.imports.c.id)).scalar_one()
    stored = duplicates = erased = done = 0
    changed: set[int] = set()
    unanswered = set(log.item_ids) - {i.item_id for file in log.item_files for i in file.items}
    try:
        size = TRANSACTION if occupied else EMPTY_STORE_FACTOR * TRANSACTION
        for students, batches, in_sequence in portions(size):
            estimates = learned.estimates(students, batches)
            with unit_of_work(database, batches) as work:
                if database.file:
                    work.connection.exec_driver_sql(f"PRAGMA cache_size = -{SQLITE_CACHE_KB}")
                senders = dict.fromkeys(batches, (into.number,)) if into and into.by_teacher else {}
                pending = work.record(
                    batches, estimates, learned.catalogue, senders, in_sequence, import_id
                )
                if into:
                    taken = [
                        name
                        for name, answers in pending.items()
                        if answers.new or answers.duplicates
                    ]
                    classes.add(work.connection, into.number, taken, import_id)
            changed |= {answers.student.id for answers in pending.values() if answers.new}
            stored += sum(len(answers.new) for answers in pending.values())
            unanswered -= _taken_items(batches, pending)
            duplicates += sum(answers.duplicates for answers in pending.values())
            refused = [
                r
                for answers in pending.values()
                for r in answers.rejected
                if r.place not in problems
            ]
            erased += sum(r.code == ERASED for r in refused)
            log.refuse({r.place: r.detail for r in refused if r.code != ERASED})
            done += sum(map(len, batches.values()))
            del batches, estimates, pending, work
            gc.collect(0)  # the libraries' few cycles
            show(done / len(log), f"{stored:,} stored")
        store_items(unanswered)
    except BaseException:
        undo_import(database, import_id)
        raise
    with database.write() as connection:
        connection.execute(tables.imports.update().filter_by(id=import_id).values(stored=stored))
    del learned
    log.erased = erased
    renew_long_histories(database, sorted(changed))
    return Imported(
        stored=stored,
        duplicates=duplicates + log.duplicates,
        skipped=log.skipped + erased,
        ignored=log.ignored,
        students=len(log.student_ids),
        items=len({item.item_id for item in log.item_updates}),
        import_id=import_id,
    )


def _taken_items(batches: Batches, pending: Mapping[str, PendingAnswers]) -> set[str]:
    """Returns the items of the answers that were not rejected."""
    rejected = {r.place for answers in pending.values() for r in answers.rejected}
    return {
        s.answer.item_id for batch in batches.values() for s in batch if s.place not in rejected
    }


def _portions(
    database: Database, log: Log, student_ids: list[str], size: int, append: bool
) -> Iterator[_Portion]:
    """Yields whole students, since a repeat is told by its place among a student's answers.

    One with more than a piece of answers is cut where that cannot change.
    """
    rows = log.db.cursor().execute(
        f"SELECT position, {', '.join(Answer._fields)} FROM answers"  # in the table's order
    )

    def take(count: int) -> list[Submission]:
        make = tuple.__new__  # a named tuple's own constructors take twice as long
        return [make(Submission, (r[0], make(Answer, r[1:]), False)) for r in rows.fetchmany(count)]

    for students in log.pieces(np.arange(len(student_ids)), size):
        if (length := log.sizes[students[0]]) > max(size, PIECE):  # only the first can be so long
            name, (long, students) = student_ids[students[0]], np.split(students, [1])
            with database.read() as connection:
                is_fresh = status.read(connection, [name]).students[name].is_fresh
            in_sequence = not (append or is_fresh)
            answers = (s for done in range(0, length, size) for s in take(min(size, length - done)))
            for piece in _slices(answers, size, in_sequence):
                yield _Portion(long, {name: piece}, in_sequence)
        batches: dict[str, list[Submission]] = {}
        for student in students:  # two spellings of one email address may share a stored id
            batches.setdefault(student_ids[student], []).extend(take(int(log.sizes[student])))
        if batches:
            yield _Portion(students, batches, not append)


def _slices(
    answers: Iterable[Submission], size: int, in_sequence: bool
) -> Iterator[list[Submission]]:
    """Keeps together the answers of one moment, and those of a sequence that is compared."""
    piece: list[Submission] = []
    for sent in answers:
        is_free = sent.moment == tables.UNTIMED and not in_sequence
        if len(piece) >= size and (is_free or sent.moment != piece[-1].moment):
            yield piece
            piece = []
        piece.append(sent)
    yield piece
