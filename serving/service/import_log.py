"""Puts a log into the store, or says what that would do."""

import gc
import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from tutortrace.schemas import clock, tables
from tutortrace.schemas.errors import ConflictError
from tutortrace.schemas.stored import Batches
from tutortrace.serving.engine.checkpointing import renew_long_histories
from tutortrace.serving.engine.recording import record
from tutortrace.serving.engine.undoing import undo_import
from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.model.live.prior import LivePrior
from tutortrace.serving.service.alignment import Alignment
from tutortrace.serving.service.import_portions import Portion, portions
from tutortrace.serving.service.import_replay import ImportReplay
from tutortrace.serving.service.import_transactions import ImportTransactions
from tutortrace.serving.store import status
from tutortrace.serving.store.answers import imports
from tutortrace.serving.store.answers.deduplication import Sender, deduplicate
from tutortrace.serving.store.answers.matching import Zones
from tutortrace.serving.store.answers.pending import PendingAnswers
from tutortrace.serving.store.answers.recording import Importing
from tutortrace.serving.store.database import Database
from tutortrace.serving.store.derived import backlog
from tutortrace.serving.store.students import classes
from tutortrace.serving.store.students.tombstones import ERASED

TRANSACTION = 5000  # answers; few enough that a live service's writes hardly wait
EMPTY_STORE_FACTOR = 10  # times as many into a store without students, where nobody is practising


class ImportClass(NamedTuple):
    """The class that an import's students join."""

    number: int
    by_teacher: bool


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


class LogImport:
    """Making one compares the log with the store, and raises at a conflict. It writes nothing."""

    @_without_collector()
    def __init__(
        self,
        database: Database,
        log: Log,
        student_ids: list[str],
        append: bool,
        into: ImportClass | None,
        alignment: Alignment,
    ) -> None:
        """`student_ids` are the log's, as they are stored."""
        self._database, self._log, self._student_ids = database, log, student_ids
        self._append, self._into, self._alignment = append, into, alignment
        self._digest, self._arrival = _digest(log, into), clock.now()
        ((latest,),) = log.db.execute("SELECT coalesce(max(timestamp), 0) FROM answers").fetchall()
        self._is_adjusted = bool(alignment) or latest > self._arrival
        with database.read() as connection:
            self._is_occupied = connection.scalar(sa.select(sa.exists(tables.students.select())))
            has_erasures = status.read(connection).erasures
            self._zones = Zones(log.time_zone, imports.time_zones(connection))
            earlier = self._digest and imports.with_digest(connection, self._digest)
        self._refused: set[int] = set()
        self._passed_over = 0
        self._new: np.ndarray | None = None  # the positions of the new answers, unless all are
        self._expected = Counter(stored=len(log))
        if self._is_occupied or has_erasures:
            self._compare()
        known = self._expected.total() - self._expected["stored"] + len(self._refused)
        if earlier and self._expected["stored"] and known < earlier.stored and not append:
            raise ConflictError(
                f"{log.path} is the file of import {earlier.id}, but is now read with other ids or "
                "times, so its answers would count twice. Undo that import if it was read "
                "wrongly, or give --append to keep both.",
                code="read_differently",
            )

    def _compare(self) -> None:
        self._expected.clear()
        problems, places = dict[int, str](), [np.zeros(0, np.int64)]
        for portion in self._portions(TRANSACTION):
            with self._database.read() as connection:
                now = status.read(connection, portion.batches)
                pending = deduplicate(connection, now, portion.batches, self._sender(portion))
            self._expected += _counts(pending)
            problems |= _problems(pending)
            places.append(np.array([s.place for p in pending.values() for s in p.new], np.int64))
        self._log.refuse(problems)
        self._passed_over = len(self._log) - self._expected.total() - len(problems)
        self._refused, self._new = set(problems), np.sort(np.concatenate(places))

    def _portions(self, size: int) -> Iterator[Portion]:
        cut = portions(self._database, self._log, self._student_ids, size, self._append)
        if not self._is_adjusted:
            return cut
        return (p for one in cut if (p := one.aligned(self._alignment, self._arrival)).batches)

    def _sender(self, portion: Portion) -> Sender:
        log, into = self._log, self._into
        return Sender(
            dict.fromkeys(portion.batches, (into.number,)) if into and into.by_teacher else {},
            portion.in_sequence,
            corrects=True,
            # Answers that were only numbered as they were read may well be further attempts.
            corrects_untimed=bool(log.quiz) or not log.options.number_untimed,
            zones=self._zones,
        )

    def preview(self) -> dict[str, int]:
        return self._report(self._expected)

    @_without_collector()
    def store(
        self,
        store_items: Callable[[set[str]], None],
        prior: LivePrior,
        show: Callable[[float, str], None],
    ) -> dict[str, int]:
        """A failure on the way takes back what was stored.

        The new answers are replayed by time before any is stored, so that the live model learns
        them as it would have if they had been posted. `store_items` comes last, and is given the
        items all of whose answers were rejected.
        """
        database, log, into = self._database, self._log, self._into
        learned = ImportReplay(database, log, prior, self._student_ids, self._new)
        with database.write() as connection:
            last_number = imports.last_answer_number(connection)
            import_id = imports.begin(
                connection,
                log.sheet.path.name,
                class_number=into and into.number,
                by_teacher=into and into.by_teacher,
                time_zone=log.time_zone,
                digest=self._digest,
            )
        counts, touched, done = Counter[str](), set[int](), 0
        unanswered = set(log.item_ids) - {i.item_id for file in log.item_files for i in file.items}
        try:
            with ImportTransactions(database, last_number) as transactions:
                for portion in self._portions(
                    TRANSACTION * (1 if self._is_occupied else EMPTY_STORE_FACTOR)
                ):
                    importing = Importing(import_id, learned.arrivals(portion.batches, last_number))
                    pending = self._store_portion(transactions, portion, learned, importing)
                    counts += _counts(pending)
                    touched |= {p.student.id for p in pending.values() if p.new or p.changed}
                    unanswered -= _taken_items(portion.batches, pending)
                    log.refuse(
                        {n: why for n, why in _problems(pending).items() if n not in self._refused}
                    )
                    done += sum(map(len, portion.batches.values()))
                    del portion, importing, pending
                    gc.collect(0)  # the libraries' few cycles
                    show(done / len(log), f"{counts['stored']:,} stored")
            store_items(unanswered)
        except BaseException:
            undo_import(database, import_id)
            raise
        with database.write() as connection:
            imports.finish(
                connection, import_id, stored=counts["stored"], changed=counts["changed"]
            )
            # Marks are mostly changed question by question, and the replay took the file as is.
            if counts["changed"] or (counts["stored"] and self._is_adjusted):
                backlog.request_replay(connection)
        del learned
        renew_long_histories(database, sorted(touched))
        return self._report(counts) | {"import_id": import_id}

    def _store_portion(
        self,
        transactions: ImportTransactions,
        portion: Portion,
        learned: ImportReplay,
        importing: Importing,
    ) -> dict[str, PendingAnswers]:
        batches, estimates = portion.batches, learned.estimates(portion.students, portion.batches)
        with transactions.portion(list(batches), sum(map(len, batches.values()))) as work:
            sender, catalogue = self._sender(portion), learned.catalogue
            pending = record(
                work, batches, sender, estimates, catalogue, learned.late_before, importing
            )
            if self._into:
                taken = [name for name, p in pending.items() if p.new or p.repeated]
                classes.add(work.connection, self._into.number, taken, importing.import_id)
        return pending

    def _report(self, counts: Counter[str]) -> dict[str, int]:
        log = self._log
        log.erased = counts["erased"]
        return {
            "stored": counts["stored"],
            "changed": counts["changed"],
            "duplicates": counts["duplicates"] + log.duplicates + self._passed_over,
            "skipped": log.skipped + log.erased,
            "ignored": log.ignored,
            "students": len(log.student_ids),
            "items": len({item.item_id for item in log.item_updates}),
        }


def _digest(log: Log, into: ImportClass | None) -> bytes | None:
    """Is the same for two readings of the same answers. A folder has none."""
    if not log.path.is_file():
        return None
    with log.path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(json.dumps([log.options.sheet, log.options.where, log.quiz, into]).encode())
    return digest.digest()


def _counts(pending: Mapping[str, PendingAnswers]) -> Counter[str]:
    return Counter(
        stored=sum(len(answers.new) for answers in pending.values()),
        changed=sum(len(answers.changed) for answers in pending.values()),
        duplicates=sum(answers.duplicates for answers in pending.values()),
        erased=sum(r.code == ERASED for answers in pending.values() for r in answers.rejected),
    )


def _problems(pending: Mapping[str, PendingAnswers]) -> dict[int, str]:
    rejected = (rejection for answers in pending.values() for rejection in answers.rejected)
    return {place: detail for place, code, detail in rejected if code != ERASED}


def _taken_items(batches: Batches, pending: Mapping[str, PendingAnswers]) -> set[str]:
    """Returns the items of the answers that were not rejected."""
    rejected = {r.place for answers in pending.values() for r in answers.rejected}
    return {
        s.answer.item_id for batch in batches.values() for s in batch if s.place not in rejected
    }
