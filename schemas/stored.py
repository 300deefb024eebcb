"""Answers and items on their way into the store, and out of it."""

from collections.abc import Container, Mapping, Sequence
from typing import Literal, NamedTuple

from tutortrace.schemas.records import Answer, Item
from tutortrace.schemas.tables import UNTIMED

SHARED = 0  # the owner of the installation's items; any other owner is a class's number

HALVING_HINTS = 2  # an answer after so many gets half of its credit
CREDIT_STEP = 2.0**-10  # sums of multiples of this are exact, in any order


def credit_of(correct: bool, score: float | None, hints: int | None) -> float:
    """Returns how much an answer shows, from 0 to 1."""
    marks = float(correct) if score is None else score
    return marks * HALVING_HINTS / (HALVING_HINTS + hints) if hints else marks


def summable_credit(answer: "AnyAnswer | Outcome") -> float:
    return round(credit_of(answer.correct, answer.score, answer.hints) / CREDIT_STEP) * CREDIT_STEP


class Submission(NamedTuple):
    place: int  # in the request or the file
    answer: Answer
    stamped: bool = False  # its timestamp is the server's
    sent_moment: int | None = None  # if its times have been corrected

    @property
    def moment(self) -> int:
        return UNTIMED if self.answer.timestamp is None else self.answer.timestamp

    def corrected(self, clock_error: int, arrival: int) -> "Submission":
        """Takes the sender's clock's error off its times, and places it no later than `arrival`."""
        timestamp, shown_at, shift = self.answer.timestamp, self.answer.shown_at, -clock_error
        if timestamp is not None and not self.stamped:
            shift = min(shift, arrival - timestamp)
            timestamp += shift
        shown_at = shown_at and min(shown_at + shift, arrival)
        answer = self.answer._replace(timestamp=timestamp, shown_at=shown_at)
        return (
            self if answer == self.answer else self._replace(answer=answer, sent_moment=self.moment)
        )

    def as_sent(self) -> "Submission":
        """Returns what identifies it. That leaves out a corrected `shown_at`."""
        if self.sent_moment is None:
            return self
        timestamp = None if self.sent_moment == UNTIMED else self.sent_moment
        answer = self.answer._replace(timestamp=timestamp, shown_at=None)
        return Submission(self.place, answer, self.stamped)


Batches = Mapping[str, Sequence[Submission]]  # by student id


class Rejection(NamedTuple):
    place: int
    code: str
    detail: str


class StoredAnswer(NamedTuple):
    """What a prediction reads of an earlier answer."""

    item_id: str
    correct: bool
    timestamp: int | None
    elapsed_ms: int | None
    shown_at: int | None
    saw_explanation: bool | None
    group_id: str | None
    score: float | None
    hints: int | None
    rating: int | None
    estimate: bytes | None  # the live model's, from when the answer arrived

    @classmethod
    def of(cls, answer: Answer, estimate: bytes | None = None) -> "StoredAnswer":
        return cls._make((*answer[:2], *answer[3:8], answer.score, *answer[-2:], estimate))


AnyAnswer = Answer | StoredAnswer


class Outcome(NamedTuple):
    """All that the sums over an answer depend on: its student's counts, and its evidence."""

    student: int
    item_id: str
    correct: bool
    moment: int
    score: float | None
    hints: int | None
    estimate: bytes | None
    received_at: int
    key_id: str | None


class ItemSource(NamedTuple):
    """A file of answers that names or describes items."""

    kind: Literal["log", "quiz"]
    answered_before: Container[str]  # the items that had answers before it


class StoredItem(NamedTuple):
    item: Item
    revision: int  # of the catalogue, when the item last changed
    tag_revision: int  # likewise, when its `tags` last did
    voided_at: int = 0  # when its answers were voided, unless they have been brought back
    owner: int = SHARED
    source: str | None = None  # the kind of `ItemSource`, if nothing else has brought it in
