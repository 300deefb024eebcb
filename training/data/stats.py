"""What the training students' answers say: which items and inputs there are, and how hard."""

from dataclasses import dataclass

import numpy as np

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.inputs import DataProfile, Input, available_inputs
from tutortrace.schemas.records import Item
from tutortrace.serving.files.logs.cohort import Cohort
from tutortrace.serving.model.features.history import History
from tutortrace.serving.model.features.items import FIRST, Statistics, Vocabulary, trim
from tutortrace.training.data.split import hashes

FOLDS = 10
MARGIN_PRIOR = 10.0  # the weight, in answers, of the prior that a student's margin is 0
EXACT_SHARE = 0.95  # of timed answers that must say when they were shown, for exact lags


@dataclass(frozen=True, kw_only=True)
class TrainingStats:
    vocabulary: Vocabulary
    items: list[Item]  # those that training students answered
    item_ids: list[str]  # of the log
    table: np.ndarray  # of those, without statistics
    fold: np.ndarray  # of every student of the log
    sums: np.ndarray  # (folds, item codes, the columns of `Statistics`)
    inputs: tuple[Input, ...]  # those that the data has
    coarse_lag: bool

    @classmethod
    def of(cls, training: Cohort, catalogue: dict[str, Item]) -> "TrainingStats":
        log = training.log
        answers, credit = np.zeros((2, len(log.item_ids)))
        rights = timed = exact = elapsed = explained = 0
        for history in training.histories():
            answers += np.bincount(history.item, minlength=len(answers))
            credit += np.bincount(history.item, history.credit, len(answers))
            rights += history.correct.sum()
            has_time, has_elapsed = ~np.isnan(history.timestamp), ~np.isnan(history.elapsed)
            timed += has_time.sum()
            exact += (has_time & (has_elapsed | ~np.isnan(history.shown_at))).sum()
            elapsed += has_elapsed.sum()
            explained += (~np.isnan(history.explanation)).sum()
        require_both_outcomes(rights, answers.sum(), "training")

        every = [catalogue[item_id] for item_id in log.item_ids]
        items = [every[row] for row in np.flatnonzero(answers)]
        vocabulary = Vocabulary.of(items)
        table = vocabulary.encode(every)
        fold = (hashes(log.student_ids, "fold") * FOLDS).astype(np.int64)
        means = (credit + 4 * credit.sum() / answers.sum()) / (answers + 4)
        sums = np.zeros((FOLDS, vocabulary.size(Input.ITEM), 5))
        for history in training.histories():
            where = fold[history.student], table["item"][history.item]
            np.add.at(sums, where, _terms(history, means))

        coarse_lag = bool(exact < EXACT_SHARE * timed)
        profile = DataProfile(
            tags=frozenset(name for name, values in vocabulary.values.items() if values),
            timestamps=timed > 0,
            durations=elapsed > 0,
            explanations=explained > 0,
            coarse_lag=coarse_lag,
        )
        return cls(
            vocabulary=vocabulary,
            items=items,
            item_ids=log.item_ids,
            table=table,
            fold=fold,
            sums=sums,
            inputs=available_inputs(profile),
            coarse_lag=coarse_lag,
        )

    def statistics(self, without_fold: int | None = None) -> Statistics:
        items = self.sums[np.arange(FOLDS) != without_fold].sum(axis=0)
        tagged = trim(self.table["skills"])
        row, column = np.nonzero(tagged >= FIRST)
        skills = np.zeros((self.vocabulary.size(Input.SKILLS), items.shape[1]))
        np.add.at(skills, tagged[row, column], items[self.table["item"][row]])
        return Statistics(items, skills)


def _terms(history: History, item_means: np.ndarray) -> np.ndarray:
    """What each answer adds to the columns of `Statistics`."""
    _, student, count = np.unique(history.student, return_inverse=True, return_counts=True)
    margin = np.bincount(student, history.credit - item_means[history.item])
    first = np.zeros(len(history))
    first[first_attempts(history)] = 1
    adjusted = history.credit - (margin / (count + MARGIN_PRIOR))[student]
    return np.column_stack(
        [np.ones(len(history)), history.credit, adjusted, first, first * history.credit]
    )


def first_attempts(history: History) -> np.ndarray:
    """The rows where a student meets an item for the first time, ascending."""
    pairs = history.student * (history.item.max() + 1) + history.item
    return np.sort(np.unique(pairs, return_index=True)[1])


def require_both_outcomes(rights: float, answers: float, role: str) -> None:
    if rights in (0, answers):
        raise TutorTraceError(
            f"All {answers:,.0f} answers of the {role} students are "
            f"{'correct' if rights else 'incorrect'}, and a model needs both kinds. "
            "Check the correct column and --pass-mark, or add more students."
        )
