"""Moments are whole milliseconds since 1970, in UTC."""

import time
from datetime import UTC, datetime, timedelta

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MINUTE_MS, DAY_MS = 60_000, 86_400_000
EARLIEST = 315_532_800_000  # 1980; any date of our time given in seconds falls before it


def now() -> int:
    return time.time_ns() // 1_000_000


def latest() -> int:
    """The latest plausible moment. A day's slack covers local time sent as UTC."""
    return now() + DAY_MS


def from_iso(text: str) -> int:
    moment = datetime.fromisoformat(text)
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    return (moment - EPOCH) // timedelta(milliseconds=1)


def to_iso(moment: int) -> str:
    text = (EPOCH + timedelta(milliseconds=moment)).isoformat(timespec="milliseconds")
    return text.replace("+00:00", "Z")


def implausibility(moment: int) -> str | None:
    """Why no answer can have been given at this moment, or None if one can."""
    if moment < EARLIEST:
        if EARLIEST <= moment * 1000 <= latest():
            return "is before 1980; it looks like seconds, where milliseconds are expected"
        return "is before 1980; the clock may be unset, or the time relative"
    if moment > latest():
        if EARLIEST <= moment // 1000 <= latest():
            return "is in the far future; it looks like microseconds, not milliseconds"
        return "is more than a day in the future; the clock may be wrong"
    return None
