"""Judges the answers of one class, one key or the store, a window at a time.

An alert needs a change that is both large and statistically significant. The live model soon adapts
to wrong answers, so its own figures cannot end an alert: the answers must be again what they were.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

import numpy as np

WINDOW, LONGEST_WINDOW, MIN_STUDENTS = 200, 1000, 5  # a window grows until it has so many students
KEPT, POOLED = 30, 5  # windows that are remembered, and that are also judged together
STANDARD_ERRORS, AUC_ERRORS, MAD_TO_DEVIATION = 4.5, 3.5, 1.48
GUESSING, BACKWARDS = 0.55, 0.35  # an AUC under these tells next to nothing, or the opposite
RECOVERY_WINDOWS = 3  # sound ones in a row end an alert
FEWEST_OUTCOMES = 10  # right ones, and wrong ones, for an AUC
THRESHOLDS = {"accuracy": 0.15, "calibration": 0.15, "share_correct": 0.25, "unknown_items": 0.2}
OF_MARKS = "accuracy", "calibration", "share_correct"
FIGURES = *THRESHOLDS, "credit", "item_auc", "promised_auc"


class Window(NamedTuple):
    student: np.ndarray
    item: np.ndarray
    correct: np.ndarray
    credit: np.ndarray
    probability: np.ndarray  # the live model's, on arrival
    easiness: np.ndarray  # of the item, likewise
    unknown: np.ndarray  # whether the item is not in the catalogue


class Figure(NamedTuple):
    value: float  # NaN if it is unknown, and so never past a threshold
    variance: float


@dataclass
class Held:
    code: str
    finding: str
    expected: float  # the AUC, mean credit or share that would be sound
    sound_windows: int = 0
    is_acknowledged: bool = False


@dataclass
class Watch:
    # (windows, FIGURES, 2): each one's value and standard error, oldest first. NaN is unknown.
    figures: np.ndarray = field(default_factory=lambda: np.zeros((0, len(FIGURES), 2)))
    held: dict[str, Held] = field(default_factory=dict)

    def judge(
        self, window: Window, trained_auc: float | None, earlier_logits: Callable[[], np.ndarray]
    ) -> None:
        """Raises and ends alerts. `trained_auc` is expected until there are earlier windows.

        `earlier_logits` predicts the window from what was known before the held `accuracy` alert.
        """
        self.figures = np.concatenate([self.figures[1 - KEPT :], [_figures(window)]])
        ringing = {alert.code: alert for alert in self._findings(trained_auc)}
        if any(
            not alert.is_acknowledged and alert.code in OF_MARKS for alert in self.held.values()
        ):
            # A fault may have become usual by now, and its repair would ring as a change.
            for code in ("calibration", "share_correct"):
                if code not in self.held or not self.held[code].is_acknowledged:
                    ringing.pop(code, None)
        ended = set[str]()
        for code, alert in self.held.items():
            if code in ringing:
                alert.sound_windows = 0
            elif alert.is_acknowledged:  # it only keeps the same fault from ringing again
                is_sound = _is_sound(alert, window, earlier_logits) if code == "accuracy" else None
                if is_sound is not False:  # otherwise the model has only adapted to the fault
                    ended.add(code)
                if is_sound:  # or the next fault would be measured against this one
                    self.figures = self.figures[-1:]
            elif (is_sound := _is_sound(alert, window, earlier_logits)) is not None:
                alert.sound_windows = alert.sound_windows + 1 if is_sound else 0
                if alert.sound_windows >= RECOVERY_WINDOWS:
                    # Marks that rank well again are sound, even if the course has grown harder.
                    ended.update(OF_MARKS if code == "accuracy" else [code])
                    self.figures = self.figures[-RECOVERY_WINDOWS:]  # the others hold the fault
        self.held = {code: a for code, a in (ringing | self.held).items() if code not in ended}

    def _findings(self, trained_auc: float | None) -> Iterator[Held]:
        """Yields those of the latest windows together, and then those of the last one alone."""
        for count in (POOLED, 1) if len(self.figures) >= POOLED else (1,):
            latest, earlier = self.figures[-count:], self.figures[:-count]
            means, variances = latest[..., 0].mean(axis=0), (latest[..., 1] ** 2).sum(axis=0)
            now = dict(zip(FIGURES, map(Figure, means, variances / count**2), strict=True))
            usual = dict(zip(FIGURES, map(_usual, earlier.swapaxes(0, 1)), strict=True))
            yield from _lost_accuracy(now, usual["accuracy"], trained_auc)
            yield from _shifts(now, usual)


def window_length(students: list[int]) -> int | None:
    """Returns how many of the next answers make a window, or None if they are too few."""
    seen = set(students[:WINDOW])
    for length in range(WINDOW, len(students) + 1):
        seen.add(students[length - 1])
        if len(seen) >= MIN_STUDENTS or length == LONGEST_WINDOW:
            return length
    return None


def sum_of_known(easiness: np.ndarray, ability: np.ndarray) -> np.ndarray:
    """Returns logits that are NaN only where both parts are."""
    logits = np.nan_to_num(easiness) + np.nan_to_num(ability)
    return np.where(np.isnan(easiness) & np.isnan(ability), np.nan, logits)


def _lost_accuracy(
    now: dict[str, Figure], usual: Figure, trained_auc: float | None
) -> Iterator[Held]:
    auc, by_item = now["accuracy"], now["item_auc"]
    # Items that are chosen to suit each student leave little to rank, and the model knows that.
    before = trained_auc or np.nan if np.isnan(usual.value) else usual.value
    expected = float(np.fmin(before, now["promised_auc"].value))
    lost = max(THRESHOLDS["accuracy"], AUC_ERRORS * np.sqrt(auc.variance + usual.variance))
    # A new topic lowers the AUC too, but leaves it above guessing.
    if auc.value < max(min(expected - lost, GUESSING), 0.5 - AUC_ERRORS * np.sqrt(auc.variance)):
        finding = f"AUC fell to {auc.value:.2f}, where {expected:.2f} was expected"
        yield Held("accuracy", finding, expected)
    # An item's easiness adapts far more slowly than a student's ability.
    elif by_item.value < min(BACKWARDS, 0.5 - AUC_ERRORS * np.sqrt(by_item.variance)):
        yield Held("accuracy", "hard items were got right more often than easy ones", expected)


def _shifts(now: dict[str, Figure], usual: dict[str, Figure]) -> Iterator[Held]:
    def margin(code: str) -> float:
        error = np.sqrt(now[code].variance + usual[code].variance)
        return max(THRESHOLDS[code], STANDARD_ERRORS * error)

    if abs(gap := now["calibration"].value) > margin("calibration"):
        side, credit = "over" if gap > 0 else "under", usual["credit"].value
        finding = f"the mean mark was {100 * abs(gap):.0f} points {side} the predicted one"
        expected = now["credit"].value - gap if np.isnan(credit) else credit
        yield Held("calibration", finding, float(expected))
    share, before = now["share_correct"].value, usual["share_correct"].value
    if abs(share - before) > margin("share_correct"):
        yield Held("share_correct", f"{share:.0%} were right, against {before:.0%} before", before)
    share, before = now["unknown_items"].value, usual["unknown_items"].value
    if share - before > margin("unknown_items"):
        finding = f"{share:.0%} were to items that the catalogue lacks, against {before:.0%} before"
        yield Held("unknown_items", finding, before)


def _usual(earlier: np.ndarray) -> Figure:
    """Returns a figure's median, and the variance that this adds to a comparison with it."""
    if not (known := earlier[~np.isnan(earlier[:, 0])].tolist()):
        return Figure(np.nan, 0.0)
    usual, sampling = median(value for value, _ in known), median(error**2 for _, error in known)
    # Lessons differ by more than chance, and the earlier windows say by how much.
    spread = (MAD_TO_DEVIATION * median(abs(value - usual) for value, _ in known)) ** 2
    return Figure(usual, max(0, spread - sampling) + max(spread, sampling) / len(known))


def _is_sound(alert: Held, window: Window, earlier_logits: Callable[[], np.ndarray]) -> bool | None:
    """Returns None if this window cannot tell."""
    tolerance = THRESHOLDS[alert.code] / 2
    if alert.code == "unknown_items":
        return bool(window.unknown.mean() < alert.expected + tolerance)
    if alert.code != "accuracy":
        marks = window.credit if alert.code == "calibration" else window.correct
        return bool(abs(marks.mean() - alert.expected) < tolerance)
    logits = earlier_logits()
    is_known = ~np.isnan(logits)
    if (earlier := _auc(window.correct[is_known], logits[is_known])) is None:
        return None
    live = _auc(window.correct, window.probability)
    assert live
    expected = max(alert.expected, 0.5 + THRESHOLDS["accuracy"])
    return earlier[0] > (0.5 + expected) / 2 and live[0] > expected - 2 * tolerance


def _figures(window: Window) -> np.ndarray:
    """Answers of one student are correlated, and so are those to one item."""
    students, items = (np.unique(ids, return_inverse=True)[1] for ids in window[:2])

    def error(terms: np.ndarray) -> float:
        return max(_clustered_error(terms, students), _clustered_error(terms, items))

    def ranking(scores: np.ndarray) -> tuple[float, float]:
        if (ranked := _auc(window.correct, scores)) is None:
            return np.nan, np.nan
        # An AUC's standard error is about that of the mean of n uniform ranks, 1 / sqrt(12 n).
        rarer = min(window.correct.sum(), (1 - window.correct).sum())
        return ranked[0], max(error(ranked[1]), 1 / np.sqrt(12 * rarer))

    if students.max() + 1 < MIN_STUDENTS:
        return np.full((len(FIGURES), 2), np.nan)
    surprise, rights = window.credit - window.probability, np.sort(window.probability)
    wrongs_below = np.cumsum(1 - rights) - (1 - rights) / 2
    figures = {
        "accuracy": ranking(window.probability),
        "calibration": (surprise.mean(), error(surprise)),
        "share_correct": (window.correct.mean(), error(window.correct)),
        "unknown_items": (window.unknown.mean(), error(window.unknown)),
        "credit": (window.credit.mean(), 0),
        "item_auc": ranking(window.easiness),
        # The AUC that these probabilities would have if they were true.
        "promised_auc": (rights @ wrongs_below / (rights.sum() * (1 - rights).sum()), 0),
    }
    return np.array([figures[name] for name in FIGURES])


def _auc(correct: np.ndarray, scores: np.ndarray) -> tuple[float, np.ndarray] | None:
    """Also returns each answer's influence on it, as in DeLong's estimate of its variance."""
    is_right = correct > 0
    rights, wrongs = scores[is_right], scores[~is_right]
    if min(len(rights), len(wrongs)) < FEWEST_OUTCOMES:
        return None

    def share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
        others = np.sort(others)
        ranks = others.searchsorted(values, "left") + others.searchsorted(values, "right")
        return ranks / (2 * len(others))

    wins, losses = share_below(rights, wrongs), 1 - share_below(wrongs, rights)
    auc, influence = float(wins.mean()), np.empty(len(scores))
    influence[is_right] = (wins - auc) / is_right.mean()
    influence[~is_right] = (losses - auc) / (1 - is_right.mean())
    return auc, influence


def _clustered_error(values: np.ndarray, groups: np.ndarray) -> float:
    """Returns the standard error of the mean, where the values of one group are correlated."""
    sums = np.bincount(groups, values - values.mean())
    return float(np.sqrt((sums**2).sum() * len(sums) / max(len(sums) - 1, 1)) / len(values))
