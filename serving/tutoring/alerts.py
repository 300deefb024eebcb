"""Alerts that the latest answers differ from what the earlier ones predict.

An alert needs a change that is both large and statistically significant. A student's answers are
correlated, so standard errors are clustered by student.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tutortrace.schemas.quality import Alert
from tutortrace.schemas.stored import credit_of
from tutortrace.serving.model.catalogue import Catalogue
from tutortrace.serving.model.features import estimates
from tutortrace.serving.model.features.history import numbered
from tutortrace.serving.model.inference.metrics import measure

READ = 20_000  # how many of the latest answers are read
WINDOWS = 200, 1000, 5000  # sizes of the recent window, which is compared with the rest
MIN_STUDENTS, STANDARD_ERRORS = 5, 4.0
LOST_AUC, MISCALIBRATION, SHARE_CORRECT, SHARE_UNKNOWN = 0.15, 0.12, 0.25, 0.2  # thresholds


class Arrivals(NamedTuple):
    """The latest answers as columns, newest first."""

    student: np.ndarray
    item: np.ndarray
    correct: np.ndarray
    credit: np.ndarray
    probability: np.ndarray  # the live model's, on arrival
    unknown: np.ndarray  # whether the item is not in the catalogue

    @classmethod
    def of(cls, rows: Sequence[Any], catalogue: Catalogue) -> "Arrivals":
        """The rows are those of `recent.arrivals`."""
        columns = zip(*rows, strict=True) if rows else [()] * 6
        student, item_ids, correct, scores, hints, packed = columns
        unknown = {item_id: item_id not in catalogue for item_id in set(item_ids)}
        return cls(
            np.array(student),
            np.array([*map(numbered(item_ids).get, item_ids)], int),
            np.array(correct, float),
            np.array([*map(credit_of, correct, scores, hints)]),
            estimates.probability(estimates.unpack(packed)).astype(float),
            np.array([unknown[item_id] for item_id in item_ids], float),
        )

    def part(self, rows: slice) -> "Arrivals":
        return Arrivals(*(column[rows] for column in self))


def alerts(arrivals: Arrivals, trained_auc: float | None) -> list[Alert]:
    """Returns at most one alert of each code.

    `trained_auc` is the expected AUC while there are too few earlier answers to measure one.
    """
    details: dict[str, str] = {}
    for size in WINDOWS:
        recent, earlier = arrivals.part(slice(size)), arrivals.part(slice(size, None))
        if len(recent.correct) >= WINDOWS[0] and len(set(recent.student)) >= MIN_STUDENTS:
            has_earlier = len(earlier.correct) >= WINDOWS[0]
            for code, text in _findings(recent, earlier if has_earlier else None, trained_auc):
                details.setdefault(code, f"In the latest {len(recent.correct):,} answers, {text}")
    return [Alert(code=code, detail=detail) for code, detail in details.items()]


def _findings(
    recent: Arrivals, earlier: Arrivals | None, trained_auc: float | None
) -> Iterator[tuple[str, str]]:
    def differs(
        values: np.ndarray, expected: float, threshold: float, *groupings: np.ndarray
    ) -> bool:
        error = max(_clustered_error(values, groups) for groups in (recent.student, *groupings))
        return bool(abs(values.mean() - expected) > max(threshold, STANDARD_ERRORS * error))

    share, predicted = recent.correct.mean(), recent.probability.mean()
    expected = measure(earlier.correct, earlier.probability).auc if earlier else trained_auc
    # Leave new items out of the AUC: the model cannot rank their first answers yet.
    is_seen = np.isin(recent.item, earlier.item) if earlier else np.ones(len(recent.item), bool)
    if (
        is_seen.any()
        and (auc := measure(recent.correct[is_seen], recent.probability[is_seen]).auc) is not None
    ):
        rights, items = recent.correct[is_seen].sum(), len(set(recent.item[is_seen]))
        # An AUC's standard error is about that of the mean of n uniform ranks, 1 / sqrt(12 n).
        margin = STANDARD_ERRORS / np.sqrt(12 * min(rights, is_seen.sum() - rights, items))
        if auc < max(0.5 - margin, (expected or 0) - max(LOST_AUC, margin)):
            yield "accuracy", f"AUC is {auc:.2f}, where {expected or 0.5:.2f} or more was expected."
    if differs(recent.credit - recent.probability, 0, MISCALIBRATION):
        credit = recent.credit.mean()
        yield "calibration", f"the mean mark is {credit:.0%}, where {predicted:.0%} was predicted."
    before = earlier.correct.mean() if earlier else share
    if differs(recent.correct, before, SHARE_CORRECT, recent.item):  # a quiz may just be easy
        yield "share_correct", f"{share:.0%} are right, against {before:.0%} before."
    if earlier:
        now, before = recent.unknown.mean(), earlier.unknown.mean()
        if now > before and differs(recent.unknown, before, SHARE_UNKNOWN):
            text = f"{now:.0%} are to items that the catalogue lacks, against {before:.0%} before."
            yield "unknown_items", text


def _clustered_error(values: np.ndarray, groups: np.ndarray) -> float:
    """Returns the standard error of the mean, where the values of one group are correlated."""
    sums = np.bincount(np.unique(groups, return_inverse=True)[1], values - values.mean())
    return float(np.sqrt((sums**2).sum() * len(sums) / max(len(sums) - 1, 1)) / len(values))
