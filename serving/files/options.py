"""How to read a user's files."""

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


class TimeUnit(StrEnum):
    MILLISECONDS = "ms"
    SECONDS = "s"
    MINUTES = "min"
    HOURS = "h"
    DAYS = "d"

    @property
    def milliseconds(self) -> int:
        return {"ms": 1, "s": 1000, "min": 60_000, "h": 3_600_000, "d": 86_400_000}[self]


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
    date_order: DateOrder | None = None
    bad_rows: Path | None = None
    """Where to write rows that cannot be read. Left out, the first one stops the reading."""
