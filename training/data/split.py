"""Students go to training, validation and test by a hash of their id, and so stay put."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.logs.answer_table import AnswerTable
from tutortrace.serving.files.logs.cohort import Cohort

VALIDATION_SHARE = 0.1
TEST_SHARE = 0.2


@dataclass(frozen=True)
class Split:
    training: Cohort
    validation: Cohort
    test: Cohort

    @property
    def learners(self) -> Cohort:
        """The training and the validation students."""
        students = np.union1d(self.training.students, self.validation.students)
        return replace(self.training, students=students)

    @property
    def whole(self) -> Cohort:
        """All students of the training log, but for any who are in a test file of its own."""
        parts = [c.students for c in vars(self).values() if c.log is self.training.log]
        return Cohort(self.training.log, np.unique(np.concatenate(parts)))


def hashes(student_ids: list[str], purpose: str) -> np.ndarray:
    """A number from 0 to 1 for each student, the same in every run."""
    digests = (hashlib.sha256(f"{purpose}\0{s}".encode()).digest()[:6] for s in student_ids)
    return np.array([int.from_bytes(digest) / 2**48 for digest in digests])


def split_students(log: AnswerTable, test_log: AnswerTable | None = None) -> Split:
    """With a test log, no test share is taken, and its students are kept out of the rest."""
    held_out = set(test_log.student_ids if test_log else [])
    students = np.flatnonzero([student_id not in held_out for student_id in log.student_ids])
    needed = 2 if test_log else 3
    if len(students) < needed:
        raise TutorTraceError(
            f"Training needs at least {needed} students, since models are checked on students "
            f"they have not seen. The log has {len(students)}"
            + (" who are not in the test file too." if test_log else ".")
        )
    draw = hashes(log.student_ids, "split")[students]
    ordered = students[np.argsort(draw)]
    # In a tiny class a share may draw nobody. It then takes the student nearest to it.
    test = 0 if test_log else min(max(1, (draw >= 1 - TEST_SHARE).sum()), len(students) - 2)
    validation = min(max(1, (draw < VALIDATION_SHARE).sum()), len(students) - test - 1)
    parts = np.split(ordered, [validation, len(students) - test])
    validating, training, testing = (Cohort(log, np.sort(part)) for part in parts)
    return Split(training, validating, Cohort.everyone(test_log) if test_log else testing)
