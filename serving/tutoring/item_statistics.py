"""An item's discrimination, options, time and flags, from its latest answers."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tutortrace.schemas.tutoring import Drift, Flag, ItemStatistics, ResponseStatistics
from tutortrace.serving.model.features import estimates
from tutortrace.serving.model.features.estimates import ATTEMPT, EASINESS, LOGIT, SCALE

SAMPLE = 1000  # latest answers of an item
MIN_ANSWERS = 30  # answers behind any flag
MIN_PAIRS = 10  # behind a correlation or a likely key
MIN_OTHERS = 3  # answers that say how good a student is
TOO_EASY, TOO_HARD = 0.95, 0.2  # shares of right answers
DRIFT_LOGITS, DRIFT_ERRORS = 1.0, 4.0  # a change must be this large, and this certain
# The logit of a right answer rises by about this with each logit of ability, if the key is sound,
# and falls by as much if it is wrong. Items differ by the second figure.
SLOPE, SLOPE_SPREAD = 0.8, 0.45
SUSPECT = 2.0  # the log likelihood ratio from which a key is suspect
MOST_FROM_SHARE = 1.5  # of that ratio, since a sound item may be hard
POPULARITY = 2.0  # an option's odds of being the key grow with this power of its choosers
LISTED_RESPONSES = 20


class Counts(NamedTuple):
    answers: int = 0
    rights: int = 0
    voided: int = 0


class Difficulty(NamedTuple):
    logits: float
    variance: float
    easiness: float  # the live model's, on the scale of the stored estimates


class Slope(NamedTuple):
    """What some answers say of how an outcome follows ability: the score, and its information.

    Both are near 0 where the students hardly differ, or nearly all answer alike.
    """

    score: float
    information: float

    @classmethod
    def of(cls, outcome: np.ndarray, ability: np.ndarray) -> "Slope":
        if not len(outcome):
            return cls(0.0, 0.0)
        centred = ability - ability.mean()
        return cls(float(outcome @ centred), float(outcome.var() * (centred @ centred)))

    @property
    def estimate(self) -> float:
        """It stays near the usual one until the answers say otherwise."""
        return (self.score + SLOPE / SLOPE_SPREAD**2) / (self.information + SLOPE_SPREAD**-2)

    @property
    def evidence(self) -> float:
        """Returns the log likelihood ratio of a key to its opposite."""
        return 2 * SLOPE * self.score / (1 + self.information * SLOPE_SPREAD**2)


@dataclass(frozen=True)
class ItemSample:
    """Newest first."""

    elapsed: np.ndarray  # of those that have one
    correct: np.ndarray
    is_first: np.ndarray  # attempt
    level: np.ndarray  # the live model's logit on arrival, less the item's easiness
    ability: np.ndarray  # in logits, around 0
    responses: Sequence[str | None]

    @classmethod
    def of(cls, rows: Sequence[Any]) -> "ItemSample":
        """The rows are those of `samples.of_item`."""
        columns = zip(*rows, strict=True) if rows else [()] * 6
        outcomes, times, packed, answers, rights, responses = columns
        stored, correct = estimates.unpack(packed), np.array(outcomes, float)
        level, first = (
            stored[:, LOGIT] / SCALE - stored[:, EASINESS] / SCALE,
            stored[:, ATTEMPT] <= 1,
        )
        ability = _abilities(level, np.array(answers) - 1, np.array(rights) - correct, first)
        elapsed = np.array([time for time in times if time is not None])
        return cls(elapsed, correct, first, level, ability, responses)

    def slope(self, outcome: np.ndarray | None = None) -> Slope:
        """Of first attempts being right, or else of their having this outcome."""
        outcome = self.correct if outcome is None else outcome
        return Slope.of(outcome[self.is_first], self.ability[self.is_first])

    def correlation(self) -> float | None:
        correct, ability = self.correct[self.is_first], self.ability[self.is_first]
        if len(correct) < MIN_PAIRS or not (np.ptp(correct) and np.ptp(ability)):
            return None
        return float(np.corrcoef(correct, ability)[0, 1])

    def choosers(self) -> dict[str, np.ndarray]:
        """Marks the answers of each of the most chosen responses."""
        counts = Counter(response for response in self.responses if response)
        listed = sorted(counts, key=lambda response: (-counts[response], response))
        given = np.array(self.responses, object)
        return {response: given == response for response in listed[:LISTED_RESPONSES]}

    def drift(self, easiness: float, answers: int) -> Drift | None:
        """How the latest half, quarter or eighth differs from what came before, if it does."""
        correct, level = self.correct[self.is_first], self.level[self.is_first]
        found = []
        for count in (len(correct) // parts for parts in (2, 4, 8)):
            if count < MIN_ANSWERS:
                break
            new, new_variance = _easiness(correct[:count], level[:count])
            earlier = [_easiness(correct[count:], level[count:])]
            if answers > 2 * SAMPLE:  # the change may be older than the whole sample
                earlier.append((easiness, 0.0))
            for old, variance in earlier:
                errors = abs(new - old) / math.sqrt(new_variance + variance)
                if abs(new - old) > DRIFT_LOGITS and errors > DRIFT_ERRORS:
                    found.append((errors, old, new, count))
        if not found:
            return None
        _, old, new, count = max(found)
        return Drift(
            logits=old - new,
            recent_answers=count,
            recent_share_correct=float(correct[:count].mean()),
            expected_share_correct=float(_chance(level[:count] + old).mean()),
        )


def statistics(
    item_id: str, counts: Counts, estimate: Difficulty, sample: ItemSample
) -> ItemStatistics:
    share = counts.rights / counts.answers if counts.answers else None
    choosers, drift = sample.choosers(), sample.drift(estimate.easiness, counts.answers)
    evidence, likely_key = _judge_key(sample, choosers)
    flags: list[Flag] = []
    if evidence >= SUSPECT and sample.is_first.sum() >= MIN_ANSWERS:
        flags.append("suspect_key")
    if share is not None and counts.answers >= MIN_ANSWERS and not TOO_HARD <= share <= TOO_EASY:
        flags.append("too_easy" if share > TOO_EASY else "too_hard")
    if drift:
        flags.append("drifted")
    return ItemStatistics(
        item_id=item_id,
        answers=counts.answers,
        share_correct=share,
        difficulty=estimate.logits,
        difficulty_error=math.sqrt(max(estimate.variance, 1 / SCALE)),
        discrimination=sample.correlation(),
        median_elapsed_ms=round(np.median(sample.elapsed)) if len(sample.elapsed) else None,
        flags=flags,
        key_evidence=evidence,
        responses=[
            ResponseStatistics(
                response=response,
                answers=int(chose.sum()),
                share_correct=float(sample.correct[chose].mean()),
                ability=float(sample.ability[chose].mean()),
            )
            for response, chose in choosers.items()
        ],
        likely_key=likely_key,
        voided=counts.voided,
        drift=drift,
    )


def _judge_key(sample: ItemSample, choosers: dict[str, np.ndarray]) -> tuple[float, str | None]:
    """Returns the evidence against the key, and the response that is most likely right."""
    own, first = sample.slope().evidence, sample.correct[sample.is_first]
    marked = {name for name, chose in choosers.items() if sample.correct[chose].mean() > 0.5}
    support = {name: sample.slope(1.0 * chose).evidence for name, chose in choosers.items()}
    rivals, evidence = [support[name] for name in choosers.keys() - marked], -own
    if own <= 0:
        # Most sound items are mostly answered right, and so most wrong keys mostly wrong.
        odds = math.log((len(first) - first.sum() + 1) / (first.sum() + 1))
        evidence += min(max(odds, -MOST_FROM_SHARE), MOST_FROM_SHARE)
        if rivals:  # any of them might stand out by chance
            evidence += max(max(rivals) - math.log(len(rivals)), 0)
    if sum(chose.sum() for chose in choosers.values()) < MIN_PAIRS:
        return evidence, None

    def likelihood(name: str) -> float:
        """A key tends to have able choosers, to have many, and to be the marked one."""
        return (
            support[name] + POPULARITY * math.log(choosers[name].sum()) + SUSPECT * (name in marked)
        )

    return evidence, max(choosers, key=likelihood)


def _abilities(
    level: np.ndarray, others: np.ndarray, others_right: np.ndarray, first: np.ndarray
) -> np.ndarray:
    """Joins two views of each student, as far as the students really differ in each.

    The live model knew nothing of them at a first quiz, where their other marks tell. Adaptive
    practice gives everyone about the same marks, and there the live model tells.
    """
    if not first.any():
        return np.zeros(len(level))
    views, known = [level - level[first].mean()], others >= MIN_OTHERS
    if (known & first).sum() > 1:
        shares, used = others_right / others.clip(1), known & first
        mean = shares[used].mean()
        noise = (bernoulli := max(mean * (1 - mean), 0.05)) / others.clip(1)
        spread = max(shares[used].var() - noise[used].mean(), 0)
        views.append(known * spread / (spread + noise) * (shares - mean) / bernoulli)
    joined = np.sum(views, axis=0)
    return joined * max(view[first].std() for view in views) / max(joined[first].std(), 1e-9)


def _chance(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits))


def _easiness(correct: np.ndarray, level: np.ndarray) -> tuple[float, float]:
    """Returns the easiness that these answers show and its variance, by Newton's method."""
    easiness, prior = 0.0, 0.1  # a weak pull toward 0 keeps it finite when all answers agree
    for _ in range(8):
        expected = _chance(level + easiness)
        precision = prior + float(expected @ (1 - expected))
        step = (float((correct - expected).sum()) - prior * easiness) / precision
        easiness += min(max(step, -1.0), 1.0)
    return easiness, 1 / precision
