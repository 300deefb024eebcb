"""A student's latest answers as packed records, ready for the kernels and for `tokenise`."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from tutortrace.schemas.stored import StoredAnswer, credit_of
from tutortrace.serving.model.features import estimates
from tutortrace.serving.model.features.history import NO_GROUP, History, numbered, shown_alone

SPARE = 32  # answers that a window may hold beyond its length, so that few answers shorten it

ANSWER_RECORD = np.dtype(
    [
        ("item", "<i4"),  # a row of the table of items
        ("starts_group", "<i4"),
        ("number", "<i8"),  # among all the student's answers, from 1
        *((name, "<f8") for name in ("correct", "timestamp", "elapsed", "explanation", "rating")),
        ("shown", "<f8"),
        ("credit", "<f8"),
        ("version", estimates.DTYPE),
        ("estimate", estimates.DTYPE, estimates.WIDTH),
    ]
)
_RECORD = struct.Struct(f"<2iq7d{ANSWER_RECORD.itemsize - 72}s")  # packs one far sooner than numpy


def shown_moments(answers: Sequence[StoredAnswer]) -> list[float]:
    """The answers must be whole groups, since a group's answers share the moment it was shown."""
    if len(answers) == 1 or not any(answer.group_id for answer in answers):
        return [*map(shown_alone, answers)]
    return History.of(answers, numbered([answer.item_id for answer in answers])).shown().tolist()


def to_records(
    answers: Sequence[StoredAnswer], item_rows: Sequence[int], earlier: int = 0
) -> np.ndarray:
    """The answers must be whole groups. They follow so many `earlier` ones."""
    packed: list[bytes] = []
    earlier_group = None
    for a, row, shown in zip(answers, item_rows, shown_moments(answers), strict=True):
        credit = credit_of(a.correct, a.score, a.hints)
        given = a.correct, a.timestamp, a.elapsed_ms, a.saw_explanation, a.rating, shown, credit
        values = [math.nan if value is None else value for value in given]
        starts_group, earlier_group = a.group_id is None or a.group_id != earlier_group, a.group_id
        number = earlier + len(packed) + 1
        packed.append(
            _RECORD.pack(row, starts_group, number, *values, a.estimate or estimates.UNLEARNED)
        )
    return np.frombuffer(b"".join(packed), ANSWER_RECORD)


def to_history(records: np.ndarray, student: np.ndarray | None = None) -> History:
    """Each answer's item is its own place, so it needs a table with a row for each answer."""
    places = np.arange(len(records))
    return History(
        student=np.zeros(len(records), np.int64) if student is None else student,
        item=places,
        correct=records["correct"],
        credit=records["credit"],
        timestamp=records["timestamp"],
        elapsed=records["elapsed"],
        shown_at=records["shown"],
        explanation=records["explanation"],
        rating=records["rating"],
        group=np.full(len(records), NO_GROUP),
        position=places,
        estimates=records["estimate"],
    )


@dataclass(frozen=True)
class Window:
    """A student's latest answers in one course."""

    data: bytes = b""  # of `ANSWER_RECORD`s, which as bytes are quick to join and cannot change
    earlier: int = 0  # the number of answers before them
    fits_checkpoint: ClassVar[bool] = True  # whether those two fields are all that it holds

    @property
    def records(self) -> np.ndarray:
        return np.frombuffer(self.data, ANSWER_RECORD)

    @property
    def length(self) -> int:
        return len(self.data) // ANSWER_RECORD.itemsize

    @property
    def answers(self) -> int:
        """The number of all the student's answers in the course."""
        return self.earlier + self.length

    @property
    def nbytes(self) -> int:
        return len(self.data)

    def extended(self, records: np.ndarray, length: int) -> "Window":
        """Returns a window that ends with these records, and keeps at least `length` answers."""
        longer = replace(self, data=self.data + records.tobytes())
        excess = longer.length - length
        return longer if excess < SPARE else longer.without_first(excess)

    def without_first(self, count: int) -> "Window":
        data = self.data[count * ANSWER_RECORD.itemsize :]
        return replace(self, data=data, earlier=self.earlier + count)
