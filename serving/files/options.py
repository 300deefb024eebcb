"""How to read a user's files."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path


class Format(StrEnum):
    AUTO = "auto"
    TUTORTRACE = "tutortrace"
    EDNET = "ednet"
    RIIID = "riiid"
    ASSISTMENTS = "assistments"
    DATASHOP = "datashop"
    MOODLE = "moodle"
    CANVAS = "canvas"
    FORMS = "forms"
    MATRIX = "matrix"
    FLASHCARDS = "flashcards"
    THREE_LINE = "three-line"
    PYKT = "pykt"
    XAPI = "xapi"


class TimeUnit(StrEnum):
    NANOSECONDS = "ns"
    MICROSECONDS = "us"
    MILLISECONDS = "ms"
    SECONDS = "s"
    MINUTES = "min"
    HOURS = "h"
    DAYS = "d"

    @property
    def milliseconds(self) -> float:
        sizes = {"ns": 1e-6, "us": 1e-3, "ms": 1, "s": 1000, "min": 60_000, "h": 3_600_000}
        return (sizes | {"d": 86_400_000})[self]


class DateOrder(StrEnum):
    DAY_FIRST = "dmy"
    MONTH_FIRST = "mdy"


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    format: Format = Format.AUTO
    columns: dict[str, str] = field(default_factory=dict)
    """Our name to the file's."""
    encoding: str = "utf-8"
    sheet: str | None = None
    """Of a workbook."""
    skill_model: str | None = None
    """DataShop's KC model, or ASSISTments' column of skills."""
    group_ties: bool = False
    """Whether a student's answers with one timestamp were asked together."""
    pass_mark: float = 1.0
    """The least score that counts as correct."""
    time_unit: TimeUnit | None = None
    """Of numeric times. Left out, epoch seconds and milliseconds are told apart by size."""
    time_origin: int | None = None
    """The moment from which numeric times count."""
    time_zone: str | None = None
    """Of written times that name none. Left out, they are in UTC."""
    duration_unit: TimeUnit | None = None
    """Left out, it is the one in the column's name, or else milliseconds."""
    max_points: float | None = None
    """Of each question, where the file gives marks and no maximum."""
    quiz: str | None = None
    """Tells apart the questions of exports that only number them. Left out, the file's name."""
    stored_id: Callable[[str], str] | None = None
    """Replaces each student id, where the store keeps pseudonyms."""
    date_order: DateOrder | None = None
    bad_rows: Path | None = None
    """Where to write rows that cannot be read. Left out, the first one stops the reading."""
