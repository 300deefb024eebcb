"""Reads a file that puts students into groups, such as schools or year groups."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.catalogue.listings import read_listing
from tutortrace.serving.files.opening import open_sheet
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.files.tables.columns import (
    find_heading,
    match_columns,
    missing_column_error,
    quoted_list,
    spellings,
)
from tutortrace.serving.files.tables.sheet import Sheet
from tutortrace.serving.files.values.names import comparison_key, lookalike_warnings


@dataclass(frozen=True)
class GroupFile:
    path: Path
    members: dict[str, set[str]]  # of each group; a student may be in several

    def check_against(self, student_ids: Collection[str]) -> list[str]:
        """Returns notes on how the file fits a log's students. Raises if its ids are misspelt."""
        listed = set().union(*self.members.values())
        strangers, ungrouped = sorted(listed.difference(student_ids)), {*student_ids} - listed
        alike = {comparison_key(student_id): student_id for student_id in sorted(ungrouped)}
        for stranger in strangers:
            if student_id := alike.get(comparison_key(stranger)):
                raise TutorTraceError(
                    f"{self.path} has the id {stranger!r} where the log has {student_id!r}. Ids "
                    "are text, so these would be two students. Spell them the same."
                )
        if len(strangers) == len(listed):
            raise TutorTraceError(
                f"No student of {self.path} is in the log. It has {quoted_list(strangers, 3)}, "
                f"and the log has {quoted_list(sorted(ungrouped), 3)}."
            )
        leftovers = {
            f"Ids in {self.path} that match no student of the log": strangers,
            f"Students of the log who have no group in {self.path}": sorted(ungrouped),
        }
        notes = [f"{what}: {quoted_list(ids, 3)}." for what, ids in leftovers.items() if ids]
        return notes + lookalike_warnings("groups", self.members)


def read_group_file(
    db: duckdb.DuckDBPyConnection, path: Path, options: ReadOptions, heading: str | None
) -> GroupFile:
    """The groups are under `heading`, or else under `group`, or else in the only other column."""
    # --column applies to the log too, so this file may still use our name for the students.
    names = spellings("student_id", {}) | spellings("student_id", options.columns)
    names |= spellings("group", {"group": heading or "group"})
    sheet = open_sheet(db, path, dict.fromkeys(names, 1), options.encoding)
    sheet.load(db)
    student = _student_column(sheet, options.columns.get("student_id"))
    cells = {"student_id": student, "group": _group_column(sheet, student, heading)}
    sql = {field: f"cell_text(c{column})" for field, column in cells.items()}
    members: dict[str, set[str]] = {}
    for student_id, group in read_listing(db, sheet, sql, _membership, noun="student"):
        if group and group.strip():
            members.setdefault(" ".join(group.split()), set()).add(student_id)
    if not members:
        raise TutorTraceError(f"{path}: the column {sheet.header[cells['group']]!r} is empty.")
    return GroupFile(path, members)


def _student_column(sheet: Sheet, heading: str | None) -> int:
    chosen = {"student_id": heading} if heading and find_heading(sheet.header, heading) else {}
    columns = match_columns(sheet.header, ["student_id"], chosen, str(sheet.path))
    if not columns:
        raise missing_column_error("student_id", sheet.header, {}, str(sheet.path))
    return columns["student_id"]


def _group_column(sheet: Sheet, student: int, heading: str | None) -> int:
    others = [i for i, name in enumerate(sheet.header) if i != student and name.strip()]
    if not others:
        raise TutorTraceError(f"{sheet.path} has no column of groups. Head it student_id,group.")
    matching = find_heading(sheet.header, heading or "group") or ([] if heading else others)
    if len(matching) != 1:
        raise TutorTraceError(
            f"{sheet.path} has the columns {quoted_list([sheet.header[i] for i in others])}. "
            "Name the one that holds the groups with --group-by COLUMN."
        )
    return matching[0]


def _membership(_position: int, fields: dict[str, Any]) -> tuple[str, tuple[str, str | None]]:
    if fields["student_id"] is None:
        raise TutorTraceError("student_id is empty")
    membership = fields["student_id"], fields["group"]
    return repr(membership), membership
