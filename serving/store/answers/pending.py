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
        """Counts the new answers that go before one of the student's, or end before this moment.

        A replay takes a group at the moment of its last answer.
        """
        ends = {sent.answer.group_id: sent.moment for sent in self.new if sent.answer.group_id}
        return sum(
            sent.moment < self.student.last_moment
            or ends.get(sent.answer.group_id or "", sent.moment) < before
            for sent in self.new
        )
