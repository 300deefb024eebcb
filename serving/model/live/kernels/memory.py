"""A memory's stability and difficulty, by the formulas and default parameters of FSRS-6.

Stability is the number of days after which the chance of recall has fallen to 0.9. Unlike in FSRS,
time is not cut into calendar days, so a repeat within minutes adds next to nothing.
"""

import math

from tutortrace.serving.model.live.kernels.compiling import compiled

DAY_MS = 86_400_000
AGAIN, HARD, GOOD, EASY = 1, 2, 3, 4
SPACED_DAYS = 0.5  # an answer after a shorter gap is a repeat, and no review

FIRST_STABILITY = 0.212, 1.2931, 2.3065, 8.2956  # by rating
FIRST_DIFFICULTY, FIRST_DIFFICULTY_RATE = 6.4133, 0.8334
DIFFICULTY_STEP, DIFFICULTY_REVERSION = 3.0194, 0.001
GAIN, GAIN_STABILITY, GAIN_RECALL = math.exp(1.8722), 0.1666, 0.796
GAIN_BY_RATING = 0.0, 0.6014, 1.0, 1.8729
LAPSE, LAPSE_DIFFICULTY, LAPSE_STABILITY, LAPSE_RECALL = 1.4835, 0.0614, 0.2629, 1.6483
SAME_DAY_RATE, SAME_DAY_OFFSET, SAME_DAY_STABILITY = 0.5425, 0.0912, 0.0658
MOST_AFTER_LAPSE = math.exp(-SAME_DAY_RATE * SAME_DAY_OFFSET)  # as a share of the stability before
DECAY = 0.1542
CURVE = 0.9 ** (-1 / DECAY) - 1
LOGIT_AT_STABILITY = math.log(0.9 / 0.1)

LEAST_STABILITY, MOST_STABILITY = 0.05, 36_500.0
# However the answers calibrate the curve, it keeps falling, and a gap stays near the stability.
LEAST_SLOPE, SHORTEST_GAP, LONGEST_GAP = 0.3, 0.1, 40.0


@compiled
def recall(days: float, stability: float) -> float:
    return float((1 + CURVE * days / stability) ** -DECAY)


@compiled
def recall_logit(days: float, stability: float) -> float:
    """Returns the logit of recall less that of 0.9. It is 0 when `days` is the stability."""
    chance = min(recall(days, stability), 0.998)
    return math.log(chance / (1 - chance)) - LOGIT_AT_STABILITY


@compiled
def rating_of(correct: bool, rating: float) -> int:
    """Returns an FSRS rating. `rating` is NaN if there is none.

    The outcome overrides it, since that may have been amended.
    """
    return AGAIN if not correct else int(rating) if rating >= HARD else GOOD


@compiled
def _first_difficulty(rating: int) -> float:
    return FIRST_DIFFICULTY - math.exp(FIRST_DIFFICULTY_RATE * (rating - 1)) + 1


@compiled
def first_memory(rating: int) -> tuple[float, float]:
    """Returns the stability and the difficulty after a first answer."""
    return FIRST_STABILITY[rating - 1], max(_first_difficulty(rating), 1.0)


@compiled
def next_memory(
    stability: float, difficulty: float, days: float, rating: int
) -> tuple[float, float]:
    """Returns the stability and the difficulty after a further answer."""
    forgotten = 1 - recall(days, stability)
    if rating == AGAIN:
        base = LAPSE * difficulty**-LAPSE_DIFFICULTY * ((stability + 1) ** LAPSE_STABILITY - 1)
        stability = min(base * math.exp(LAPSE_RECALL * forgotten), MOST_AFTER_LAPSE * stability)
    else:
        gain = GAIN * GAIN_BY_RATING[rating - 1] * (11 - difficulty) * stability**-GAIN_STABILITY
        stability *= 1 + gain * math.expm1(GAIN_RECALL * forgotten)
    if rating == AGAIN or days >= SPACED_DAYS:
        difficulty -= DIFFICULTY_STEP * (rating - GOOD) * (10 - difficulty) / 9
        difficulty += DIFFICULTY_REVERSION * (_first_difficulty(EASY) - difficulty)
    stability = min(max(stability, LEAST_STABILITY), MOST_STABILITY)
    return stability, min(max(difficulty, 1.0), 10.0)


@compiled
def after_same_day_lapse(stability: float) -> float:
    """Returns the stability by the short-term formula."""
    step = math.exp(SAME_DAY_RATE * (AGAIN - GOOD + SAME_DAY_OFFSET))
    return float(max(step * stability ** (1 - SAME_DAY_STABILITY), LEAST_STABILITY))


@compiled
def gap_ms(stability: float, chance: float, shift: float, slope: float) -> int:
    """Returns the time until recall falls to `chance`.

    The calibrated logit of recall is shift + (1 + slope) * `recall_logit`.
    """
    needed = (math.log(chance / (1 - chance)) - shift) / max(1 + slope, LEAST_SLOPE)
    odds_against = math.exp(min(-needed - LOGIT_AT_STABILITY, 10.0))
    gap = ((1 + odds_against) ** (1 / DECAY) - 1) / CURVE
    days = stability * min(max(gap, SHORTEST_GAP), LONGEST_GAP)
    return round(DAY_MS * min(days, MOST_STABILITY))
