"""The reading flags as users write them, on the command line or in an upload's query."""

import math
import zoneinfo
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from tutortrace.schemas import clock
from tutortrace.schemas.records import Id, Strict, Text
from tutortrace.serving.files.options import (
    Blanks,
    DateOrder,
    Format,
    RatingScale,
    ReadOptions,
    TimeUnit,
)

NAME_BYTES = 240  # of an uploaded file's name; file systems take 255


def _checked(is_right: Callable[[Any], object], advice: str) -> AfterValidator:
    def check(value: Any) -> Any:
        if not is_right(value):
            raise ValueError(advice)
        return value

    return AfterValidator(check)


def _sides(pair: str) -> list[str]:
    return [side.strip() for side in pair.partition("=")]


def _is_date(text: str) -> bool:
    with suppress(ValueError):
        clock.from_iso(text)
        return True
    return False


def _points(value: Any) -> Any:
    with suppress(ValueError, TypeError):
        if value == "highest" or 0 < float(value) < math.inf:
            return value
    raise ValueError("it must be a number above 0, or highest")


def _is_zone(name: str) -> bool:
    return name in zoneinfo.available_timezones() - {"localtime", "Factory"}


Column = Annotated[Text, _checked(lambda pair: all(_sides(pair)), "write it as OURS=THEIRS")]
Where = Annotated[Text, _checked(lambda pair: all(_sides(pair)[:2]), "write it as COLUMN=VALUE")]
Origin = Annotated[str, _checked(_is_date, "write it like 2024-09-01")]
Zone = Annotated[str, _checked(_is_zone, "write it like Europe/London or UTC")]
Mark = Annotated[float, _checked(lambda mark: 0 < mark <= 1, "it must be above 0 and at most 1")]
Points = Annotated[float | Literal["highest"], BeforeValidator(_points)]
Quiz = Annotated[
    str, _checked(lambda name: name.strip() and name.isprintable(), "it must be printable text")
]


class ReadFlags(Strict):
    """docs/data.md says what each means."""

    format: Format = Format.AUTO
    column: list[Column] = Field([], description="OURS=THEIRS")
    where: list[Where] = Field([], description="COLUMN=VALUE")
    ignore: list[Text] = Field([])
    keep: list[Text] = Field([])
    blanks: Blanks | None = None
    encoding: Id = "utf-8"
    sheet: Text | None = None
    skill_model: Text | None = None
    group_ties: bool = False
    pass_mark: Mark = 1.0
    time_unit: TimeUnit | None = None
    time_origin: Origin | None = None
    time_zone: Zone | None = None
    duration_unit: TimeUnit | None = None
    max_points: Points | None = None
    ratings: RatingScale | None = None
    quiz: Quiz | None = None
    date_order: DateOrder | None = None
    skip_bad_rows: bool = False

    def options(self, bad_rows: Path, course: str | None = None) -> ReadOptions:
        conditions: dict[str, list[str]] = {}
        for name, _, value in (pair.partition("=") for pair in self.where):
            conditions.setdefault(name.strip(), []).append(value)
        shared = ReadFlags.model_fields.keys() - {"column", "skip_bad_rows"}
        return replace(
            ReadOptions(**{name: getattr(self, name) for name in shared}),
            columns={ours: theirs for ours, _, theirs in map(_sides, self.column)},
            where=conditions,
            ignore=tuple(name.strip() for name in self.ignore),
            keep=tuple(name.strip() for name in self.keep),
            course=course,
            time_origin=clock.from_iso(self.time_origin) if self.time_origin else None,
            quiz=self.quiz and self.quiz.strip(),
            bad_rows=bad_rows if self.skip_bad_rows else None,
        )


def _is_file_name(name: str) -> bool:
    is_path = "/" in name or "\\" in name or name in (".", "..")
    return len(name.encode()) <= NAME_BYTES and not is_path


class UploadFlags(ReadFlags):
    name: Annotated[Id, _checked(_is_file_name, "give the file's own name, and no path")] = Field(
        description="The file's name, whose ending says what kind it is.", examples=["answers.csv"]
    )
    class_id: Id | None = Field(
        None, description="Its students join it. A teacher of one need not name it."
    )
    dry_run: bool = Field(False, description="Say how it is read, and store nothing.")
    append: bool = Field(False, description="A file without timestamps holds only new answers.")
    roster: bool = Field(False, description="The file holds students' ids and names, not answers.")
    keep_names: bool = Field(
        False, description="Members of the class who have no name get the one in a quiz's export."
    )
