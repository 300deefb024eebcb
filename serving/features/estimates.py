"""An estimate: what the live model knew of one student and one item when the item was shown.

It is a row of 16-bit fixed-point numbers. Each stored answer keeps its own, and the network reads
them as inputs, so this layout is a stored format.
"""

from collections.abc import Sequence

import numpy as np

SCALE = 4096  # units in 1, which leaves a range of -8 to 8

# The part that comes from other students. The rest follows from it and the student's own answers.
EASINESS, EASINESS_VARIANCE, RELATIVE_EASINESS, PRACTICE_EFFECT = range(4)
SHARED_WIDTH = 4
LOGIT, ABILITY, ABILITY_VARIANCE = range(4, 7)

# Then come these columns for each scope: overall, the item, its topic, and the mean of its skills.
PRACTICE, SCOPES, SCOPE_WIDTH = 7, 4, 11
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

# The last two are plain integers.
ATTEMPT = PRACTICE + SCOPES * SCOPE_WIDTH  # 1 for the student's first answer to the item
BEFORE_PRIOR = ATTEMPT + 1  # 1 if the bundle that served may have been trained on this answer
WIDTH = BEFORE_PRIOR + 1

DTYPE = np.dtype("<i2")
UNLEARNED = bytes(WIDTH * DTYPE.itemsize)  # stands in until an upgrade has learned an answer


def unpack(stored: Sequence[bytes | None]) -> np.ndarray:
    """Returns (answers, WIDTH)."""
    joined = bytearray().join([estimate or UNLEARNED for estimate in stored])
    return np.frombuffer(joined, DTYPE).reshape(-1, WIDTH)


def pack(estimates: np.ndarray) -> list[bytes]:
    return np.ascontiguousarray(estimates, DTYPE).view(f"V{len(UNLEARNED)}").ravel().tolist()


def probability(estimates: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(estimates[:, LOGIT] / -SCALE))
