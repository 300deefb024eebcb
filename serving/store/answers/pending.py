"""What is to become of the answers that were sent for one student."""

from dataclasses import dataclass, field
from typing import Any

from tutortrace.schemas.stored import Rejection, Submission
from tutortrace.serving.store.students.rows import StudentRow


@dataclass
class PendingAnswers:
    """Stored answers are named by their numbers."""

    student: StudentRow  # as it was before them
    new: list[Submission] = field(default_factory=list)  # in history order
    duplicates: int = 0
    rejected: list[Rejection] = field(default_factory=list)
    repeated: list[int] = field(default_factory=list)  # those that were sent again, changed or not
    changed: dict[int, dict[str, Any]] = field(default_factory=dict)  # the fields that differ now
    named: dict[int, str] = field(default_factory=dict)  # the event_id of those that lacked one

    @property
    def is_late(self) -> bool:
        """Whether a new answer goes before a stored one."""
        return bool(self.new) and self.new[0].moment < self.student.last_moment

    def count_late(self, before: int) -> int:
        """Counts the new answers that go before this moment, or before one of the student's."""
        before = max(before, self.student.last_moment)
        return sum(sent.moment < before for sent in self.new)
