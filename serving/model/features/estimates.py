"""An estimate: what the live model knew of one student and one item when the item was shown.

It is a row of 16-bit fixed-point numbers. Each stored answer keeps its own, after the number of its
version, and the network reads them as inputs. So a column never changes its meaning.
"""

from collections.abc import Sequence

import numpy as np

SCALE = 4096  # units in 1, which leaves a range of -8 to 8

# The part that comes from other students. The rest follows from it and the student's own answers.
EASINESS, EASINESS_VARIANCE, RELATIVE_EASINESS, PRACTICE_EFFECT = range(4)
# What memory adds to a card's logit, that logit before any pause, and the schedule's calibration.
MEMORY_EFFECT, UNPAUSED_LOGIT, SCHEDULE_SHIFT, SCHEDULE_SLOPE = range(4, 8)
# An item with skills has no such logit. In its place is how much easier it has proved than the
# other items of its skills, shrunk toward 0 where either side has few answers.
EASINESS_MARGIN = UNPAUSED_LOGIT
SKILL_EASINESS = 8  # how much easier than this item its skills' items are on average
SHARED_WIDTH = 9
LOGIT, ABILITY, ABILITY_VARIANCE = range(9, 12)  # this logit leaves out the memory effect

# Then come these columns for each scope: overall, the item, its topic, and the mean of its skills.
PRACTICE, SCOPES, SCOPE_WIDTH = 12, 4, 11
(
    SEEN,
    LOG_WINS,
    LOG_LOSSES,
    RECENT_OUTCOME,
    RECENT_SURPRISE,
    LASTING_SURPRISE,
    LAST_SURPRISE,
    SCOPE_ABILITY,
    LOG_SECONDS_AWAY,
    LOG_HOURS_AWAY,
    LOG_ANSWERS_SINCE,
) = range(SCOPE_WIDTH)

# The student's memory of the item, all zeros until they have answered it at a known time.
MEMORY, MEMORY_WIDTH = PRACTICE + SCOPES * SCOPE_WIDTH, 17
(
    REVIEWED,
    RECALL_LOGIT,  # by FSRS, after a day at the least, less the logit of 0.9
    SAME_DAY,  # falls from 1 to 0 over the first day
    LOG_STABILITY,
    DIFFICULTY,
    FIRST_RATING,
    LAST_AGAIN,
    LAST_HARD,
    LAST_EASY,
    LOG_REVIEWS,
    LOG_LAPSES,
    LAST_REVIEW_FAILED,
    LOG_REPEATS,  # since the last spaced review
    LAST_DURATION,  # these two are logs, less that of the student's usual duration
    RECENT_DURATION,
    SKILL_SPACED,  # these two are means over the item's skills
    SKILL_RECALL_LOGIT,
) = range(MEMORY, MEMORY + MEMORY_WIDTH)

# These three are plain integers.
ATTEMPT = MEMORY + MEMORY_WIDTH  # 1 for the student's first answer to the item
BEFORE_PRIOR = ATTEMPT + 1  # 1 if the bundle that served may have been trained on this answer
IS_CARD = ATTEMPT + 2  # 1 if the item has no skill
# How much the answer teaches the practice weights. An estimate of version 2 ends before this
# column, and so has a 0. Its answer taught them in full, and by `correct` in place of its credit.
INFLUENCE = ATTEMPT + 3
WIDTH = INFLUENCE + 1

VERSION = 3
DTYPE = np.dtype("<i2")
_HEADER = np.array(VERSION, DTYPE).tobytes()
UNLEARNED = _HEADER + bytes(WIDTH * DTYPE.itemsize)  # for an answer that was never estimated


def unpack(stored: Sequence[bytes | None]) -> np.ndarray:
    """Returns (answers, WIDTH)."""
    packed = b"".join((estimate or b"").ljust(len(UNLEARNED), b"\0") for estimate in stored)
    return np.frombuffer(packed, DTYPE).reshape(-1, 1 + WIDTH)[:, 1:].copy()


def pack(estimates: np.ndarray) -> list[bytes]:
    rows = np.empty((len(estimates), 1 + WIDTH), DTYPE)
    rows[:, 0], rows[:, 1:] = VERSION, estimates
    return rows.view(f"V{len(UNLEARNED)}").ravel().tolist()


def learned_outcomes(estimates: np.ndarray, correct: np.ndarray, credit: np.ndarray) -> np.ndarray:
    """Returns the outcomes by which these answers are in the sums of evidence."""
    return np.where(estimates[:, INFLUENCE], credit, correct)


def logit(estimates: np.ndarray) -> np.ndarray:
    return estimates[:, LOGIT] / SCALE + estimates[:, MEMORY_EFFECT] / SCALE


def probability(estimates: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logit(estimates)))
