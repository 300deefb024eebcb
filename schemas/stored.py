"""Answers as the store hands them to the models."""

from typing import NamedTuple

from tutortrace.schemas.records import Answer


class StoredAnswer(NamedTuple):
    """What a prediction reads of an earlier answer."""

    item_id: str
    correct: bool
    timestamp: int | None
    elapsed_ms: int | None
    shown_at: int | None
    saw_explanation: bool | None
    group_id: str | None
    estimate: bytes | None  # the live model's, from when the answer arrived

    @classmethod
    def of(cls, answer: Answer, estimate: bytes | None = None) -> "StoredAnswer":
        return cls._make((*answer[:2], *answer[3:8], estimate))


AnyAnswer = Answer | StoredAnswer


class Outcome(NamedTuple):
    """All that an answer's share of the live model depends on."""

    item_id: str
    correct: bool
    moment: int
    estimate: bytes | None
