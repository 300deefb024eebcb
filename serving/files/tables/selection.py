"""The rows of a table that `--where` keeps, without the columns that `--ignore` names."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.tables.columns import find_heading, quoted_list
from tutortrace.serving.files.tables.sheet import Record, Sheet
from tutortrace.serving.files.tables.typed_sheets import as_text
from tutortrace.serving.files.values.json_values import json_or_none
from tutortrace.serving.files.values.names import comparison_key

EXAMPLES = 20  # values that are remembered for the message if no row is kept


def select(sheet: Sheet, where: Mapping[str, Collection[str]], ignore: Collection[str]) -> Sheet:
    """An ignored name that the table lacks is no error here, since the item file may have it."""
    ignored = {i for name in ignore for i in find_heading(sheet.header, name)}
    if not where and not ignored:
        return sheet
    if len(ignored) == len(sheet.header):
        raise TutorTraceError(f"--ignore leaves no column of {sheet.path}.")
    return Selection(sheet, [_condition(sheet, *pair) for pair in where.items()], ignored)


def check_ignored(ignore: Collection[str], unused_columns: list[str]) -> None:
    for name in ignore:
        if not find_heading(unused_columns, name):
            raise TutorTraceError(f"--ignore {name}: no column has that name.")


@dataclass(frozen=True)
class Condition:
    name: str
    column: int
    path: list[str]  # keys inside the column's JSON objects
    accepted: set[str]

    def text_in(self, cells: list[str]) -> str:
        if not self.path:
            return cells[self.column]
        value = json_or_none(cells[self.column])
        for key in self.path:
            value = value.get(key) if isinstance(value, dict) else None
        return as_text(value)


def _condition(sheet: Sheet, name: str, values: Collection[str]) -> Condition:
    positions, path = find_heading(sheet.header, name), []
    if not positions and name.split(".")[0] in sheet.objects:
        column, *path = name.split(".")
        positions = [sheet.header.index(column)]
    if not positions:
        raise TutorTraceError(
            f"--where: {sheet.path} has no column {name!r}. It has {quoted_list(sheet.header)}."
        )
    return Condition(name, positions[0], path, set(map(_key, values)))


@lru_cache(maxsize=4096)
def _key(text: str) -> str:
    """A spreadsheet turns True into TRUE, 1 into 1.0 and -1 into '-1."""
    return comparison_key(text.strip().lstrip("'"))


class Selection(Sheet):
    def __init__(self, source: Sheet, conditions: list[Condition], ignored: set[int]) -> None:
        self._source, self._conditions, self._ignored = source, conditions, ignored
        self.path, self.LINE, self.MALFORMED = source.path, source.LINE, source.MALFORMED
        self.header = self._without_ignored(source.header)
        self.objects = {name: key for name, key in source.objects.items() if name in self.header}
        self.ignored_columns = [source.header[i] for i in sorted(ignored)]
        self.where_columns = [source.header[condition.column] for condition in conditions]

    @property
    def source(self) -> Sheet:
        return self._source

    @property
    def saved_separator(self) -> str:
        return self._source.saved_separator

    def _without_ignored(self, cells: list[str]) -> list[str]:
        return [cell for i, cell in enumerate(cells) if i not in self._ignored]

    def records(self) -> Iterator[Record]:
        width, kept, left_out = len(self._source.header), 0, 0
        examples: set[str] = set()
        for file, line, cells in self._source.records():
            if not "".join(cells).strip():
                continue
            cells = cells + [""] * (width - len(cells))
            failed = [c for c in self._conditions if _key(c.text_in(cells)) not in c.accepted]
            # The cells of a row that is too long may have moved, so it stays and is reported.
            if failed and not "".join(cells[width:]).strip():
                left_out += 1
                if len(examples) < EXAMPLES:
                    examples.add(f"{failed[0].name}={failed[0].text_in(cells)}")
            else:
                kept += 1
                yield Record(file, line, self._without_ignored(cells))
        if left_out and not kept:
            raise TutorTraceError(
                f"--where keeps no row of {self.path}, which has {quoted_list(sorted(examples))}."
            )
        self.rows_left_out = left_out
