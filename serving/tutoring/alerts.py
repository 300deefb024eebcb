"""Signs that the answers now arriving are not what the earlier ones led one to expect.

An alert needs a change that is both large and far beyond chance. A student's answers tend to agree,
so chance is judged by students and not by answers.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tutortrace.schemas.quality import Alert
from tutortrace.serving.model.catalogue import Catalogue
from tutortrace.serving.model.features import estimates
from tutortrace.serving.model.features.history import numbered
from tutortrace.serving.model.inference.metrics import measure

READ = 20_000  # latest answers
WINDOWS = 200, 1000, 5000  # of them, each compared with all those before it
MIN_STUDENTS, ERRORS = 5, 4.0
LOST_AUC, MISCALIBRATION, SHARE_CORRECT, SHARE_UNKNOWN = 0.15, 0.12, 0.25, 0.2  # least changes


class Arrivals(NamedTuple):
    """Newest first."""

    student: np.ndarray
    item: np.ndarray
    correct: np.ndarray
    probability: np.ndarray  # the live model's, on arrival
    unknown: np.ndarray  # whether the item is not in the catalogue

    @classmethod
    def of(cls, rows: Sequence[Any], catalogue: Catalogue) -> "Arrivals":
        """The rows are those of `recent.arrivals`."""
        student, item_ids, correct, packed = zip(*rows, strict=True) if rows else [()] * 4
        unknown = {item_id: item_id not in catalogue for item_id in set(item_ids)}
        return cls(
            np.array(student),
            np.array([*map(numbered(item_ids).get, item_ids)], int),
            np.array(correct, float),
            estimates.probability(estimates.unpack(packed)).astype(float),
            np.array([unknown[item_id] for item_id in item_ids], float),
        )

    def part(self, rows: slice) -> "Arrivals":
        return Arrivals(*(column[rows] for column in self))


def alerts(arrivals: Arrivals, trained_auc: float | None) -> list[Alert]:
    """Returns at most one of each code. `trained_auc` is expected of the first answers."""
    found: dict[str, str] = {}
    for size in WINDOWS:
        recent, earlier = arrivals.part(slice(size)), arrivals.part(slice(size, None))
        if len(recent.correct) >= WINDOWS[0] and len(set(recent.student)) >= MIN_STUDENTS:
            has_earlier = len(earlier.correct) >= WINDOWS[0]
            for code, text in _findings(recent, earlier if has_earlier else None, trained_auc):
                found.setdefault(code, f"In the latest {len(recent.correct):,} answers, {text}")
    return [Alert(code=code, detail=detail) for code, detail in found.items()]


def _findings(
    recent: Arrivals, earlier: Arrivals | None, trained_auc: float | None
) -> Iterator[tuple[str, str]]:
    def differs(values: np.ndarray, expected: float, least: float, *groupings: np.ndarray) -> bool:
        error = max(_error(values, groups) for groups in (recent.student, *groupings))
        return bool(abs(values.mean() - expected) > max(least, ERRORS * error))

    share, predicted = recent.correct.mean(), recent.probability.mean()
    expected = measure(earlier.correct, earlier.probability).auc if earlier else trained_auc
    # Nothing can be expected of the first answers to new items.
    met = np.isin(recent.item, earlier.item) if earlier else np.ones(len(recent.item), bool)
    if met.any() and (auc := measure(recent.correct[met], recent.probability[met]).auc) is not None:
        rights, items = recent.correct[met].sum(), len(set(recent.item[met]))
        # An AUC's error is about that of the mean of so many ranks.
        margin = ERRORS / np.sqrt(12 * min(rights, met.sum() - rights, items))
        if auc < max(0.5 - margin, (expected or 0) - max(LOST_AUC, margin)):
            yield "accuracy", f"AUC is {auc:.2f}, where {expected or 0.5:.2f} or more was expected."
    if differs(recent.correct - recent.probability, 0, MISCALIBRATION):
        yield "calibration", f"{share:.0%} are right, where {predicted:.0%} were predicted."
    before = earlier.correct.mean() if earlier else share
    if differs(recent.correct, before, SHARE_CORRECT, recent.item):  # a quiz may just be easy
        yield "share_correct", f"{share:.0%} are right, against {before:.0%} before."
    if earlier:
        now, before = recent.unknown.mean(), earlier.unknown.mean()
        if now > before and differs(recent.unknown, before, SHARE_UNKNOWN):
            text = f"{now:.0%} are to items that the catalogue lacks, against {before:.0%} before."
            yield "unknown_items", text


def _error(values: np.ndarray, groups: np.ndarray) -> float:
    """Returns the standard error of their mean, where the values of one group tend to agree."""
    sums = np.bincount(np.unique(groups, return_inverse=True)[1], values - values.mean())
    return float(np.sqrt((sums**2).sum() * len(sums) / max(len(sums) - 1, 1)) / len(values))
