"""The result of reading a format: SQL for each of our fields, over the loaded table."""

import re
from collections.abc import Container
from dataclasses import dataclass, field
from typing import NamedTuple

import duckdb

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.records import Interaction, Item
from tutortrace.serving.files.options import Blanks, Format, TimeUnit
from tutortrace.serving.files.tables.columns import normalized
from tutortrace.serving.files.tables.sheet import Sheet

ITEM_TAGS = ("skills", "topic", "bundle", "course")
LOG_FIELDS = (*Interaction.model_fields, *ITEM_TAGS)
POINT_FIELDS = ("points", "max_points")


class QuizName(NamedTuple):
    """What an export's item ids begin with, where only that tells its questions from others."""

    name: str | None  # None for a grid whose headings are the ids
    is_grid: bool


@dataclass(frozen=True, kw_only=True)
class Layout:
    sheet: Sheet  # loaded as the table `sheet`
    cells: dict[str, str]  # the text of each field that the format has
    source: str = "sheet"
    is_answer: str = "true"
    is_blank: str = "false"  # whether the student left the question unanswered
    blanks: Blanks | None = None  # what such a question is, unless --blanks says otherwise
    problem: str = "NULL::VARCHAR"  # why the format cannot read a row
    order: str = "position"  # breaks ties between timestamps
    materialize: bool = True  # whether the SQL is slow enough to store its result
    mappable_fields: tuple[str, ...] = LOG_FIELDS + POINT_FIELDS  # that --column may name
    groups_by_time: bool = False  # whether a group's name is completed by its timestamp
    time_unit: TimeUnit | None = None
    duration_unit: TimeUnit = TimeUnit.MILLISECONDS
    non_answers: str = ""  # describes the rows that are not answers, such as "lectures"
    passed_over: dict[str, int] = field(default_factory=dict)  # rows skipped early, by reason
    ignored: list[str] = field(default_factory=list)  # rows and questions that --ignore named
    questions: list[str] = field(default_factory=list)  # the headings that a grid was read from
    quiz: QuizName | None = None
    origins: dict[str, str] = field(default_factory=dict)  # where the SQL names no column
    unused: list[str] | None = None  # by default, the columns that no SQL names
    item_defaults: list[Item] = field(default_factory=list)  # these never overwrite a field
    voided: list[str] = field(default_factory=list)  # ids of xAPI statements
    notes: list[str] = field(default_factory=list)

    def columns(self) -> dict[str, str]:
        """Where each field comes from, in words."""
        header = self.sheet.header
        named = {
            name: " and ".join(dict.fromkeys(repr(header[i]) for i in _positions(sql)))
            for name, sql in self.cells.items()
        }
        return {name: origin for name, origin in (named | self.origins).items() if origin}

    def unused_columns(self) -> list[str]:
        if self.unused is not None:
            return self.unused
        sql = [*self.cells.values(), self.source, self.is_answer, self.order]
        return other_columns(self.sheet, set(_positions(" ".join(sql))))


def _positions(sql: str) -> list[int]:
    return [int(number) for number in re.findall(r"\bc(\d+)\b", sql)]


def other_columns(sheet: Sheet, used: Container[int | None]) -> list[str]:
    others = [name for i, name in enumerate(sheet.header) if name.strip() and i not in used]
    return [name for name in others if name not in sheet.where_columns]


def add_path_columns(db: duckdb.DuckDBPyConnection, sheet: Sheet, chosen: dict[str, str]) -> None:
    """Adds a column to the loaded sheet for each dotted path, such as learner.id, that is named."""
    for path in dict.fromkeys(chosen.values()):
        column, _, inner = path.partition(".")
        if not inner or path in sheet.header or column not in sheet.header:
            continue
        pointer = "/" + inner.replace("~", "~0").replace("/", "~1").replace(".", "/")
        cell, added = f"c{sheet.header.index(column)}", f"c{len(sheet.header)}"
        db.execute(f"ALTER TABLE sheet ADD COLUMN {added} VARCHAR")
        db.execute(f"UPDATE sheet SET {added} = guarded(try_cast({cell} AS JSON) ->> ?)", [pointer])
        if db.execute(f"SELECT count({added}) FROM sheet").fetchall() == [(0,)]:
            raise TutorTraceError(f"{sheet.path} has no value at {path!r}.")
        sheet.header = [*sheet.header, path]


@dataclass(frozen=True)
class NamedColumns:
    """SQL for the text of the columns that a published format names."""

    sheet: Sheet
    format: Format

    def all(self, name: str) -> list[str]:
        header = enumerate(map(normalized, self.sheet.header))
        return [f"cell_text(c{i})" for i, heading in header if heading == normalized(name)]

    def optional(self, name: str) -> str:
        return next(iter(self.all(name)), "NULL::VARCHAR")

    def __call__(self, name: str) -> str:
        if not self.all(name):
            raise format_error(self.sheet, self.format, f"column {name!r}")
        return self.optional(name)


def format_error(sheet: Sheet, format: Format, needed: str) -> TutorTraceError:
    return TutorTraceError(
        f"{sheet.path} has no {needed}, which the {format} format needs. "
        "To read it in our own columns, give --format tutortrace."
    )


def has_columns(sheet: Sheet, names: set[str]) -> bool:
    return names <= {normalized(name) for name in sheet.header}
