"""An item's discrimination, options, time and flags, from its latest answers."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tutortrace.schemas.stored import credit_of
from tutortrace.schemas.tutoring import Drift, Flag, ItemStatistics, ResponseStatistics
from tutortrace.serving.model.features import estimates
from tutortrace.serving.model.features.estimates import ATTEMPT, EASINESS, LOGIT, SCALE

SAMPLE = 1000  # latest answers of an item
MIN_ANSWERS = 30  # needed for any flag
MIN_PAIRS = 10  # answers needed for a correlation or a likely key
MIN_OTHER_ANSWERS = 3  # a student's other answers needed to judge their ability
TOO_EASY, TOO_HARD = 0.95, 0.2  # of the mean credit
DRIFT_LOGITS, DRIFT_STANDARD_ERRORS = 1.0, 4.0  # a change must exceed both
# The logit of a right answer rises by about this with each logit of ability, if the key is sound,
# and falls by as much if it is wrong. SLOPE_SPREAD is the standard deviation among items.
SLOPE, SLOPE_SPREAD = 0.8, 0.45
SUSPECT_LOG_RATIO = 2.0  # the log likelihood ratio from which a key is suspect
MAX_SHARE_EVIDENCE = 1.5  # caps what the share correct adds, since a sound item may be hard
POPULARITY_POWER = 2.0  # an option's odds of being the key grow as its choosers ** this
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
    """The score and the Fisher information for the slope of an outcome on ability.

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
        """The posterior mean of the slope, under a normal prior around `SLOPE`."""
        return (self.score + SLOPE / SLOPE_SPREAD**2) / (self.information + SLOPE_SPREAD**-2)

    @property
    def evidence(self) -> float:
        """Returns the log likelihood ratio of a key to its opposite."""
        return 2 * SLOPE * self.score / (1 + self.information * SLOPE_SPREAD**2)


@dataclass(frozen=True)
class ItemSample:
    """An item's latest answers as columns, newest first."""

    elapsed: np.ndarray  # milliseconds, only of the answers that have a duration
    correct: np.ndarray
    credit: np.ndarray
    is_first: np.ndarray  # whether it is the student's first attempt
    level: np.ndarray  # the live model's logit on arrival, less the item's easiness
    ability: np.ndarray  # in logits, around 0
    responses: Sequence[str | None]

    @classmethod
    def of(cls, rows: Sequence[Any]) -> "ItemSample":
        """The rows are those of `samples.of_item`."""
        columns = zip(*rows, strict=True) if rows else [()] * 8
        outcomes, times, packed, answers, rights, responses, scores, hints = columns
        credit = np.array([*map(credit_of, outcomes, scores, hints)])
        stored, correct = estimates.unpack(packed), np.array(outcomes, float)
        level, first = (
            stored[:, LOGIT] / SCALE - stored[:, EASINESS] / SCALE,
            stored[:, ATTEMPT] <= 1,
        )
        ability = _abilities(level, np.array(answers) - 1, np.array(rights) - credit, first)
        elapsed = np.array([time for time in times if time is not None])
        return cls(elapsed, correct, credit, first, level, ability, responses)

    def slope(self, outcome: np.ndarray | None = None) -> Slope:
        """Returns the slope of `outcome`, by default of the credit, over the first attempts."""
        outcome = self.credit if outcome is None else outcome
        return Slope.of(outcome[self.is_first], self.ability[self.is_first])

    def correlation(self) -> float | None:
        credit, ability = self.credit[self.is_first], self.ability[self.is_first]
        if len(credit) < MIN_PAIRS or not (np.ptp(credit) and np.ptp(ability)):
            return None
        return float(np.corrcoef(credit, ability)[0, 1])

    def choosers(self) -> dict[str, np.ndarray]:
        """Marks the answers of each of the most chosen responses."""
        responses = np.array(self.responses, object)
        return {response: responses == response for response in most_chosen(self.responses)}

    def drift(self, easiness: float, answers: int) -> Drift | None:
        """How the latest half, quarter or eighth differs from what came before, if it does."""
        credit, level = self.credit[self.is_first], self.level[self.is_first]
        changes = []
        for count in (len(credit) // divisor for divisor in (2, 4, 8)):
            if count < MIN_ANSWERS:
                break
            new, new_variance = _easiness(credit[:count], level[:count])
            earlier = [_easiness(credit[count:], level[count:])]
            if answers > 2 * SAMPLE:  # the change may be older than the whole sample
                earlier.append((easiness, 0.0))
            for old, variance in earlier:
                z_score = abs(new - old) / math.sqrt(new_variance + variance)
                if abs(new - old) > DRIFT_LOGITS and z_score > DRIFT_STANDARD_ERRORS:
                    changes.append((z_score, old, new, count))
        if not changes:
            return None
        _, old, new, count = max(changes)
        return Drift(
            logits=old - new,
            recent_answers=count,
            recent_share_correct=float(credit[:count].mean()),
            expected_share_correct=float(_sigmoid(level[:count] + old).mean()),
        )


def statistics(
    item_id: str, counts: Counts, estimate: Difficulty, sample: ItemSample
) -> ItemStatistics:
    share = counts.rights / counts.answers if counts.answers else None
    choosers, drift = sample.choosers(), sample.drift(estimate.easiness, counts.answers)
    evidence, likely_key = _judge_key(sample, choosers)
    flags: list[Flag] = []
    if evidence >= SUSPECT_LOG_RATIO and sample.is_first.sum() >= MIN_ANSWERS:
        flags.append("suspect_key")
    credit = float(sample.credit.mean()) if len(sample.credit) else None
    if credit is not None and counts.answers >= MIN_ANSWERS and not TOO_HARD <= credit <= TOO_EASY:
        flags.append("too_easy" if credit > TOO_EASY else "too_hard")
    if drift:
        flags.append("drifted")
    return ItemStatistics(
        item_id=item_id,
        answers=counts.answers,
        share_correct=share,
        mean_credit=credit,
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
        other_responses=len({*filter(None, sample.responses)}) - len(choosers),
        likely_key=likely_key,
        voided=counts.voided,
        drift=drift,
    )


def _judge_key(sample: ItemSample, choosers: dict[str, np.ndarray]) -> tuple[float, str | None]:
    """Returns the evidence against the key, and the response that is most likely right."""
    key_support, credit = sample.slope().evidence, sample.credit[sample.is_first]
    marked = {name for name, chose in choosers.items() if sample.correct[chose].mean() > 0.5}
    support = {name: sample.slope(1.0 * chose).evidence for name, chose in choosers.items()}
    rivals, evidence = [support[name] for name in choosers.keys() - marked], -key_support
    if key_support <= 0:
        # Most sound items are mostly answered right, so a low share correct suggests a wrong key.
        log_odds = math.log((len(credit) - credit.sum() + 1) / (credit.sum() + 1))
        evidence += min(max(log_odds, -MAX_SHARE_EVIDENCE), MAX_SHARE_EVIDENCE)
        if rivals:  # the best of several may stand out by chance, so subtract log(their number)
            evidence += max(max(rivals) - math.log(len(rivals)), 0)
    if sum(chose.sum() for chose in choosers.values()) < MIN_PAIRS:
        return evidence, None

    def likelihood(name: str) -> float:
        """Favours an option that able students choose, that many choose, or that is the key now."""
        return (
            support[name]
            + POPULARITY_POWER * math.log(choosers[name].sum())
            + SUSPECT_LOG_RATIO * (name in marked)
        )

    return evidence, max(choosers, key=likelihood)


def _abilities(
    level: np.ndarray, others: np.ndarray, others_right: np.ndarray, first: np.ndarray
) -> np.ndarray:
    """Combines two estimates of each student's ability, each weighted by its real spread.

    One is the live model's, which knows nothing at a first quiz. The other is the share of their
    other answers that are right, which adaptive practice makes about equal for everyone.
    """
    if not first.any():
        return np.zeros(len(level))
    signals, known = [level - level[first].mean()], others >= MIN_OTHER_ANSWERS
    if (known & first).sum() > 1:
        shares, used = others_right / others.clip(1), known & first
        mean = shares[used].mean()
        noise = (bernoulli := max(mean * (1 - mean), 0.05)) / others.clip(1)
        spread = max(shares[used].var() - noise[used].mean(), 0)
        signals.append(known * spread / (spread + noise) * (shares - mean) / bernoulli)
    joined = np.sum(signals, axis=0)
    return joined * max(signal[first].std() for signal in signals) / max(joined[first].std(), 1e-9)


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits))


def _easiness(credit: np.ndarray, level: np.ndarray) -> tuple[float, float]:
    """Returns the easiness that these answers show and its variance, by Newton's method."""
    easiness, prior = 0.0, 0.1  # a weak pull toward 0 keeps it finite when all answers agree
    for _ in range(8):
        expected = _sigmoid(level + easiness)
        precision = prior + float(expected @ (1 - expected))
        step = (float((credit - expected).sum()) - prior * easiness) / precision
        easiness += min(max(step, -1.0), 1.0)
    return easiness, 1 / precision


def most_chosen(responses: Iterable[str | None]) -> list[str]:
    counts = Counter(filter(None, responses))
    return sorted(counts, key=lambda response: (-counts[response], response))[:LISTED_RESPONSES]
