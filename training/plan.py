"""Which answers a run trains on, validates on, and holds out."""

from dataclasses import dataclass, replace

import numpy as np

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.logs.cohort import Cohort
from tutortrace.serving.model.inference.bundle import Bundle
from tutortrace.serving.service.evaluation.learned import learned_answers
from tutortrace.training.data.periods import later_period, period_before
from tutortrace.training.data.split import Split
from tutortrace.training.settings import TrainSettings
from tutortrace.training.temporal_calibration import calibration_period

USUAL_LATER_SHARE = TrainSettings.model_fields["later_share"].default


@dataclass(frozen=True, kw_only=True)
class Plan:
    split: Split
    later_from: int | None  # the answers after this moment only judge the model
    period: tuple[int, int] | None  # the answers just before those only calibrate or validate it
    by_time: bool = False  # all students train, `period` validates, and the later answers test

    @classmethod
    def of(cls, split: Split, settings: TrainSettings, parent: Bundle | None = None) -> "Plan":
        """A refresh of a `parent` learns from all students, if there are times to hold out by."""
        if parent:
            everyone = Split(split.whole, split.whole, split.whole)
            later_from = later_period(everyone, settings.later_share)
            if period := period_before(everyone, settings.later_share, later_from):
                later_from = _after_parent(period[1], parent, split.whole)
                return cls(split=split, later_from=later_from, period=period, by_time=True)
            split = _with_new_test_students(split, parent)
        later_from = later_period(split, settings.later_share)
        period = calibration_period(split, settings, later_from)
        return cls(split=split, later_from=later_from, period=period)

    @property
    def training(self) -> Cohort:
        return self.split.whole if self.by_time else self.split.training

    @property
    def fitted_until(self) -> int | None:
        return self.period[0] if self.period else self.later_from

    @property
    def validation(self) -> Cohort:
        if self.by_time and self.period:
            return replace(self.split.whole.active_after(self.period[0]), before=self.period[1] + 1)
        return self.split.validation

    @property
    def is_tested_by_student(self) -> bool:
        """Whether other students are the best test that the log allows, as it is without times."""
        return self.later_from is None and later_period(self.split, USUAL_LATER_SHARE) is None


def _after_parent(moment: int, parent: Bundle, cohort: Cohort) -> int:
    """Moves the later period's start past the answers that the parent's network has learned."""
    later = cohort.active_after(moment)
    is_learned = learned_answers(parent, later, moment, by_network=True)
    if not is_learned.any():
        return moment
    moments = later.timestamps()
    last = moments[moments > moment][is_learned].max()
    if last == moments.max():
        raise TutorTraceError(
            "The model of --from has learned the latest of these answers, so a refresh could not "
            "be tested. Give newer answers, or train without --from."
        )
    return int(last)


def _with_new_test_students(split: Split, parent: Bundle) -> Split:
    test = split.test
    (student,) = test.columns("student")
    known = np.unique(student[learned_answers(parent, test, by_network=True)])
    if len(known) == len(test.students):
        raise TutorTraceError(
            "The model of --from has learned all the test students, and there is no later period "
            "to test a refresh on. Train without --from."
        )
    return replace(
        split,
        test=replace(test, students=np.setdiff1d(test.students, known)),
        training=replace(split.training, students=np.union1d(split.training.students, known))
        if test.log is split.training.log
        else split.training,
    )
