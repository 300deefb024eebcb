"""Lines up a file's answers with stored ones that are the same under another item id or time."""

from dataclasses import dataclass, field

from tutortrace.schemas.clock import MINUTE_MS
from tutortrace.schemas.records import Answer

Attempt = tuple[str, int]  # a student's stored id, and the minute of the attempt's end


def attempt_of(student_id: str, moment: int) -> Attempt:
    return student_id, moment // MINUTE_MS * MINUTE_MS


@dataclass
class Alignment:
    """Item ids map from the file's to the stored ones."""

    items: dict[str, str] = field(default_factory=dict)
    items_by_attempt: dict[Attempt, dict[str, str]] = field(default_factory=dict)
    shift: int = 0  # added to every time
    passed_over: set[Attempt] = field(default_factory=set)  # stored under questions of other names
    group_mark: str = ""  # that the `group_id` of an answer in those attempts has

    def __bool__(self) -> bool:
        return bool(self.items or self.items_by_attempt or self.shift or self.passed_over)

    def apply(self, student_id: str, answer: Answer) -> Answer | None:
        """Returns None for an answer that is passed over."""
        if answer.timestamp is None:  # its event_id begins with its item's id
            item_id = self.items.get(answer.item_id, answer.item_id)
            event_id = answer.event_id and answer.event_id.replace(answer.item_id, item_id, 1)
            return answer._replace(item_id=item_id, event_id=event_id)
        attempt = attempt_of(student_id, answer.timestamp)
        if attempt in self.passed_over and self.group_mark in (answer.group_id or ""):
            return None
        items = self.items_by_attempt.get(attempt, self.items)
        return answer._replace(
            item_id=items.get(answer.item_id, answer.item_id),
            timestamp=answer.timestamp + self.shift,
            shown_at=answer.shown_at and answer.shown_at + self.shift,
        )
