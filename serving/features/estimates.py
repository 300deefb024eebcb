"""An estimate: what the live model knew of one student and one item when the item was shown.

It is a row of 16-bit fixed-point numbers. Each stored answer keeps its own, after the number of its
version, and the network reads them as inputs. So a later version may only add columns at the end.
"""

from collections.abc import Sequence

import numpy as np

from tutortrace.schemas.errors import TutorTraceError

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

VERSION = 1
DTYPE = np.dtype("<i2")
_HEADER = np.array(VERSION, DTYPE).tobytes()
_UNVERSIONED_BYTES = 106  # a store of format 0004 has estimates of version 1, without the header
UNLEARNED = _HEADER + bytes(WIDTH * DTYPE.itemsize)  # for an answer that was never estimated


def unpack(stored: Sequence[bytes | None]) -> np.ndarray:
    """Returns (answers, WIDTH)."""
    return np.frombuffer(b"".join(map(current, stored)), DTYPE).reshape(-1, 1 + WIDTH)[:, 1:].copy()


def current(estimate: bytes | None) -> bytes:
    """Returns a stored estimate in today's version."""
    if not estimate or len(estimate) == len(UNLEARNED):
        return estimate or UNLEARNED
    if len(estimate) != _UNVERSIONED_BYTES:
        version = np.frombuffer(estimate, DTYPE, 1)[0]
        message = (
            f"A stored estimate has version {version}, and this release reads up to {VERSION}."
        )
        raise TutorTraceError(f"{message} Upgrade TutorTrace.", code="newer_format")
    return _HEADER + estimate


def pack(estimates: np.ndarray) -> list[bytes]:
    rows = np.empty((len(estimates), 1 + WIDTH), DTYPE)
    rows[:, 0], rows[:, 1:] = VERSION, estimates
    return rows.view(f"V{len(UNLEARNED)}").ravel().tolist()


def probability(estimates: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(estimates[:, LOGIT] / -SCALE))
