"""Folds by student, and by time."""

from dataclasses import dataclass, replace

import numpy as np

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.logs.answer_table import AnswerTable
from tutortrace.serving.files.logs.cohort import Cohort
from tutortrace.training.data.split import Split, hashes

VALIDATION_PARTS = 8  # with five folds, the paper's 70/10/20


@dataclass(frozen=True)
class Fold:
    split: Split
    since: float | None = None  # test answers before this moment are history, and not scored

    @property
    def after(self) -> int | None:
        """The same bound as `scoring` takes it."""
        return None if self.since is None else int(self.since) - 1

    @property
    def everyone(self) -> Cohort:
        """All the answers that the fold trains, validates or tests on."""
        return replace(self.split.test, students=np.arange(len(self.split.test.log.student_ids)))


def _shuffled(log: AnswerTable, least: int) -> np.ndarray:
    if len(log.student_ids) < least:
        raise TutorTraceError(f"These folds need {least} students; the log has {len(log.sizes)}.")
    return np.argsort(hashes(log.student_ids, "compare"))


def _learners(
    log: AnswerTable, students: np.ndarray, before: float | None, row_by_row: bool
) -> tuple[Cohort, Cohort]:
    """Training and validation."""
    validating = np.arange(len(students)) % VALIDATION_PARTS == 0
    training, validation = (
        Cohort(log, np.sort(students[rows]), before, row_by_row)
        for rows in (~validating, validating)
    )
    return training, validation


def by_student(log: AnswerTable, count: int, *, row_by_row: bool) -> list[Fold]:
    """Every student is tested once."""
    students = _shuffled(log, count + 2)
    fold = np.arange(len(students)) % count
    return [
        Fold(
            Split(
                *_learners(log, students[fold != number], None, row_by_row),
                Cohort(log, np.sort(students[fold == number]), None, row_by_row),
            )
        )
        for number in range(count)
    ]


def by_time(log: AnswerTable, count: int, *, row_by_row: bool) -> list[Fold]:
    """The later half of the answers in equal periods, each predicted from all that came before."""
    shares = np.linspace(0.5, 1, count + 1)[:-1].tolist()
    query = f"SELECT count(*) - count(timestamp), quantile_disc(timestamp, {shares}) FROM answers"
    ((untimed, starts),) = log.db.execute(query).fetchall()
    if untimed:
        raise TutorTraceError(
            f"A split by time needs timestamps, and {untimed:,} answers have none."
        )
    students, folds = _shuffled(log, 2), []
    query = "SELECT student, min(timestamp) AS joined FROM answers GROUP BY 1 ORDER BY 1"
    joined = log.db.execute(query).fetchnumpy()["joined"][students]
    for start, end in zip(starts, [*starts[1:], None], strict=True):
        present = students[np.asarray(joined < start)]
        if len(present) < 2 or start == end:
            raise TutorTraceError(f"The log's times are too few or too alike for {count} periods.")
        everyone = Cohort(log, np.sort(students), end, row_by_row)
        folds.append(Fold(Split(*_learners(log, present, start, row_by_row), everyone), start))
    return folds
