"""An item's discrimination, time and flags, from its latest answers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tutortrace.schemas.tutoring import Flag, ItemStatistics
from tutortrace.serving.features import estimates
from tutortrace.serving.features.estimates import ATTEMPT, EASINESS, LOGIT, SCALE

SAMPLE = 1000  # latest answers of an item
MIN_ANSWERS = 30  # answers behind any flag
MIN_PAIRS = 10  # behind a correlation
MIN_OTHERS = 3  # answers that say how good a student is
SUSPECT = -1.3  # the correlation, in standard errors, below which a key is suspect
TOO_EASY, TOO_HARD = 0.95, 0.2  # shares of right answers
DRIFT_LOGITS, DRIFT_ERRORS = 1.0, 4.0  # a change must be this large, and this certain


class Difficulty(NamedTuple):
    logits: float
    variance: float
    easiness: float  # the live model's, on the scale of the stored estimates


@dataclass(frozen=True)
class ItemSample:
    """Newest first. All but `elapsed` are of first attempts only."""

    elapsed: np.ndarray
    correct: np.ndarray
    level: np.ndarray  # the live model's logit on arrival, less the item's easiness
    others: np.ndarray  # the number of the student's other answers
    others_right: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[Any]) -> "ItemSample":
        outcomes, times, packed, answers, rights = zip(*rows, strict=True) if rows else [()] * 5
        stored = estimates.unpack(packed)
        first, correct = stored[:, ATTEMPT] <= 1, np.array(outcomes, float)
        level = stored[:, LOGIT] / SCALE - stored[:, EASINESS] / SCALE
        columns = correct, level, np.array(answers) - 1, np.array(rights) - correct
        elapsed = np.array([time for time in times if time is not None])
        return cls(elapsed, *(values[first] for values in columns))

    def correlation(self) -> tuple[float | None, int]:
        """Returns that with the students' share of right answers elsewhere, and its pairs."""
        known = self.others >= MIN_OTHERS
        correct, share = self.correct[known], self.others_right[known] / self.others[known]
        if len(correct) < MIN_PAIRS or not (np.ptp(correct) and np.ptp(share)):
            return None, len(correct)
        return float(np.corrcoef(correct, share)[0, 1]), len(correct)

    def drifted(self, easiness: float, answers: int) -> bool:
        """Whether the latest half, quarter or eighth differs from what came before."""
        for count in (len(self.correct) // parts for parts in (2, 4, 8)):
            if count < MIN_ANSWERS:
                break
            new, new_variance = _easiness(self.correct[:count], self.level[:count])
            earlier = [_easiness(self.correct[count:], self.level[count:])]
            if answers > 2 * SAMPLE:  # the change may be older than the whole sample
                earlier.append((easiness, 0.0))
            for old, variance in earlier:
                error = math.sqrt(new_variance + variance)
                if abs(new - old) > max(DRIFT_LOGITS, DRIFT_ERRORS * error):
                    return True
        return False


def statistics(
    item_id: str, answers: int, rights: int, estimate: Difficulty, sample: ItemSample
) -> ItemStatistics:
    share = rights / answers if answers else None
    correlation, pairs = sample.correlation()
    flags: list[Flag] = []
    if (
        correlation is not None
        and pairs >= MIN_ANSWERS
        and correlation * math.sqrt(pairs) < SUSPECT
    ):
        flags.append("suspect_key")
    if share is not None and answers >= MIN_ANSWERS and not TOO_HARD <= share <= TOO_EASY:
        flags.append("too_easy" if share > TOO_EASY else "too_hard")
    if sample.drifted(estimate.easiness, answers):
        flags.append("drifted")
    return ItemStatistics(
        item_id=item_id,
        answers=answers,
        share_correct=share,
        difficulty=estimate.logits,
        difficulty_error=math.sqrt(max(estimate.variance, 1 / SCALE)),
        discrimination=correlation,
        median_elapsed_ms=round(np.median(sample.elapsed)) if len(sample.elapsed) else None,
        flags=flags,
    )


def _easiness(correct: np.ndarray, level: np.ndarray) -> tuple[float, float]:
    """Returns the easiness that these answers show and its variance, by Newton's method."""
    easiness, prior = 0.0, 0.1  # a weak pull toward 0 keeps it finite when all answers agree
    for _ in range(8):
        expected = 1 / (1 + np.exp(-level - easiness))
        precision = prior + float(expected @ (1 - expected))
        step = (float((correct - expected).sum()) - prior * easiness) / precision
        easiness += min(max(step, -1.0), 1.0)
    return easiness, 1 / precision
