"""A mark as a teacher or a quiz tool writes it."""

import math
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from tutortrace.serving.files.values.cells import MISSING, RIGHT, WRONG

MIN_STUDENTS = 3  # the marks of fewer say nothing about a row or a column


class Mark(NamedTuple):
    points: float
    maximum: float | None = None


@lru_cache(maxsize=4096)
def read_mark(text: str) -> Mark | None:
    """Reads 2, 0,5, 50%, 1.00 / 2 and words such as true."""
    text = unicodedata.normalize("NFKC", text).strip().lstrip("'").lower()
    if text in RIGHT or text in WRONG:
        return Mark(float(text in RIGHT), None if text.isdecimal() else 1.0)
    points, slash, maximum = text.replace("%", "/100").replace(",", ".").partition("/")
    try:
        mark = Mark(float(points), float(maximum) if slash else None)
    except ValueError:
        return None
    return mark if math.isfinite(mark.points + (mark.maximum or 0)) else None


def is_blank(text: str) -> bool:
    return text.strip().lstrip("'").lower() in ("", ".", "\N{EN DASH}", "\N{EM DASH}", *MISSING)
