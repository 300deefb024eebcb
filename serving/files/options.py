"""How to read a user's files."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Literal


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
    BLACKBOARD = "blackboard"
    ZIPGRADE = "zipgrade"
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


class Blanks(StrEnum):
    SKIP = "skip"
    WRONG = "wrong"


class RatingScale(StrEnum):
    FROM_ZERO = "0-3"
    FROM_ONE = "1-4"


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    format: Format = Format.AUTO
    columns: dict[str, str] = field(default_factory=dict)
    """The file's column for each of our fields."""
    where: dict[str, list[str]] = field(default_factory=dict)
    """A row is read only if each of these columns holds one of its values."""
    ignore: tuple[str, ...] = ()
    """Columns to read the file without. Also a grid's rows, and Canvas's questions by id."""
    keep: tuple[str, ...] = ()
    """Columns, rows and questions to read as they stand, although their values raise a doubt."""
    blanks: Blanks | None = None
    """For unanswered questions. By default, what the format says of them."""
    encoding: str = "utf-8"
    sheet: str | None = None
    """The sheet to read in a workbook."""
    skill_model: str | None = None
    """DataShop's KC model, or ASSISTments' column of skills."""
    group_ties: bool = False
    """Whether to store a student's answers with one timestamp as a group."""
    pass_mark: float = 1.0
    """The least score that counts as correct."""
    time_unit: TimeUnit | None = None
    """The unit of numeric times. By default, their size tells seconds from milliseconds."""
    time_origin: int | None = None
    """The moment from which numeric times count."""
    time_zone: str | None = None
    """The zone of times that name none. By default, UTC."""
    duration_unit: TimeUnit | None = None
    """By default, the unit in the column's name."""
    max_points: float | Literal["highest"] | None = None
    """Each question's maximum, where the file gives none."""
    ratings: RatingScale | None = None
    quiz: str | None = None
    """Tells apart the questions of exports that only number them. By default, the file's name."""
    course: str | None = None
    """The course of items and skills that have none in the files."""
    stored_id: Callable[[str], str] | None = None
    """Replaces each student id, where the store keeps pseudonyms or a teacher uploads."""
    own_course: str | None = None
    """In a teacher's upload, every item's course, and the prefix of each item_id and event_id."""
    number_untimed: bool = False
    """Whether answers without a time or an event_id get one from their item and attempt."""
    date_order: DateOrder | None = None
    bad_rows: Path | None = None
    """Where to write rows that cannot be read. By default, the first one stops the reading."""
