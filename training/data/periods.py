"""The latest periods of a timed log, which the network does not train on."""

from dataclasses import replace

import numpy as np

from tutortrace.training.data.split import Split

MIN_ANSWERS, MAX_ANSWERS = 200, 50_000  # of training students, in a period


def later_period(split: Split, share: float) -> int | None:
    """Returns the moment after which answers are kept from training, to judge the model on.

    None if the log has too few timestamps, or if a side would be left with too few answers.
    """
    timed = len(split.training.timestamps())
    later = min(round(share * timed), MAX_ANSWERS)
    if later < MIN_ANSWERS or timed < split.training.answers / 2:
        return None
    return _moment_before_latest(later, split)


def period_before(split: Split, share: float, end: int | None) -> tuple[int, int] | None:
    """Returns the start and the end of a period half as long as the later one, just before it."""
    if end is None or not share:
        return None
    earlier = replace(split, training=replace(split.training, before=end + 1))
    timed = len(earlier.training.timestamps())
    count = min(max(round(share / 2 * timed), MIN_ANSWERS), MAX_ANSWERS)
    start = _moment_before_latest(count, earlier) if 2 * count < timed else None
    return None if start is None else (start, end)


def _moment_before_latest(count: int, split: Split) -> int | None:
    """Returns the moment that `count` training answers follow, if it leaves enough on each side."""
    training, validation = split.training.timestamps(), split.validation.timestamps()
    moment = np.partition(training, -count - 1)[-count - 1]
    if (training > moment).sum() < count / 2:  # many share it, as when a log has only dates
        if (training < moment).sum() < len(training) / 2:
            return None
        moment = training[training < moment].max()
    total = len(split.validation.columns("student")[0])
    earlier = total - (validation > moment).sum()
    return int(moment) if earlier >= total / 4 else None
