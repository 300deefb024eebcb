"""Cuts a log into the portions that one transaction stores."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from tutortrace.schemas import tables
from tutortrace.schemas.records import Answer
from tutortrace.schemas.stored import Batches, Submission
from tutortrace.serving.files.logs.answer_table import PIECE
from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.service.alignment import Alignment
from tutortrace.serving.store import status
from tutortrace.serving.store.database import Database


class Portion(NamedTuple):
    students: np.ndarray  # their numbers in the log
    batches: Batches
    in_sequence: bool  # as `Sender` has it

    def aligned(self, alignment: Alignment, arrival: int) -> "Portion":
        batches = {
            name: [
                sent._replace(answer=answer).corrected(0, arrival)
                for sent in batch
                if (answer := alignment.apply(name, sent.answer))
            ]
            for name, batch in self.batches.items()
        }
        return self._replace(batches={name: batch for name, batch in batches.items() if batch})


def portions(
    database: Database, log: Log, student_ids: list[str], size: int, append: bool
) -> Iterator[Portion]:
    """Yields whole students, since a repeat is told by its place among a student's answers.

    One with more than a piece of answers is cut where that cannot change.
    """
    rows = log.db.cursor().execute(
        f"SELECT position, {', '.join(Answer._fields)} FROM answers"  # in the table's order
    )

    def take(count: int) -> list[Submission]:
        make = tuple.__new__  # a named tuple's own constructors take twice as long
        return [
            make(Submission, (r[0], make(Answer, r[1:]), False, None))
            for r in rows.fetchmany(count)
        ]

    for students in log.pieces(np.arange(len(student_ids)), size):
        if (length := log.sizes[students[0]]) > max(size, PIECE):  # only the first can be so long
            name, (long, students) = student_ids[students[0]], np.split(students, [1])
            with database.read() as connection:
                is_fresh = status.read(connection, [name]).students[name].is_fresh
            in_sequence = not (append or is_fresh)
            answers = (s for done in range(0, length, size) for s in take(min(size, length - done)))
            for piece in _slices(answers, size, in_sequence):
                yield Portion(long, {name: piece}, in_sequence)
        batches: dict[str, list[Submission]] = {}
        for student in students:  # two spellings of one email address may share a stored id
            batches.setdefault(student_ids[student], []).extend(take(int(log.sizes[student])))
        if batches:
            yield Portion(students, batches, not append)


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
