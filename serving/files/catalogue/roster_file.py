"""Reads a roster: which students are in which class, and their names."""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import duckdb

from tutortrace.schemas.classes import ClassUpdate
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.records import Id, Strict
from tutortrace.serving.files.catalogue.listings import Listing, named_cells, read_listing
from tutortrace.serving.files.formats.layout import Layout
from tutortrace.serving.files.opening import open_sheet
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.files.tables.columns import find_heading, quoted_list
from tutortrace.serving.files.tables.selection import select
from tutortrace.serving.files.values.names import is_summary, odd_labels

# If a file has several of a field's names, the first one listed here is used.
COLUMNS = {
    "class_id": ["classid", "class"],
    "student_id": ["studentid", "userid", "id", "emailaddress", "email", "username"],
    "name": ["name", "studentname", "fullname", "student"],
    "first_name": ["firstname", "givenname"],
    "last_name": ["lastname", "surname", "familyname"],
}
CANVAS_ROWS = ("Points Possible", "Manual Posting")  # below the header of its gradebook
NO_NAMES = "The roster has no column headed name, so it gives no names."


class Member(Strict):
    class_id: Id
    student_id: Id
    name: Id | None


@dataclass(frozen=True)
class RosterFile(Listing):
    members: list[Member]

    def updates(self) -> list[ClassUpdate]:
        """An empty cell leaves a stored name as it is."""
        by_class: dict[str, list[Member]] = {}
        for member in self.members:
            by_class.setdefault(member.class_id, []).append(member)
        return [
            ClassUpdate(
                class_id=class_id,
                add=[member.student_id for member in members if not member.name],
                names={member.student_id: member.name for member in members if member.name},
            )
            for class_id, members in by_class.items()
        ]


def read_roster_file(
    db: duckdb.DuckDBPyConnection, path: Path, options: ReadOptions, class_id: str | None
) -> RosterFile:
    """`class_id` applies to rows without a class, or to every row in a teacher's upload."""
    known = {name: 1 for names in COLUMNS.values() for name in names}
    sheet = select(
        open_sheet(db, path, known, options.encoding, options.sheet), options.where, options.ignore
    )
    sheet.load(db)
    cells = named_cells(sheet, COLUMNS, {"class_id", "student_id"})
    if "student_id" not in cells:
        raise TutorTraceError(f"{path} has no student_id column. Head it student_id and name.")
    if "class_id" not in cells and not class_id:
        raise TutorTraceError(f"{path} has no class_id column. Add one, or give --class ID.")
    passed = _drop_other_rows(db, cells)
    notes = [] if cells.keys() & {"name", "first_name", "last_name"} else [NO_NAMES]
    notes += [f"Passed over rows that are no students: {quoted_list(passed)}."] if passed else []
    if options.own_course and (column := cells.pop("class_id", None)):
        query = f"SELECT DISTINCT {column} FROM sheet WHERE {column} IS NOT NULL ORDER BY 1"
        if len(classes := [name for (name,) in db.execute(query).fetchall()]) > 1:
            heading = "class_id" if find_heading(sheet.header, "class_id") else "class"
            choices = ", or ".join(f"--where {heading + '=' + name!r}" for name in classes[:12])
            raise TutorTraceError(
                f"{path} names the classes {quoted_list(classes)}. Give {choices} for one of them, "
                f"or --ignore {heading!r} if all join yours.",
                code="ambiguous_class",
            )
    members = read_listing(db, sheet, cells, partial(_member, class_id), noun="student")
    layout = Layout(sheet=sheet, cells=cells)
    return RosterFile(path, layout.columns(), layout.unused_columns(), notes, members)


def _drop_other_rows(db: duckdb.DuckDBPyConnection, cells: dict[str, str]) -> list[str]:
    """Drops the rows of averages or settings that a gradebook adds, and returns their labels."""
    names = ", ".join(cells.get(field, "NULL") for field in ("name", "first_name", "last_name"))
    query = (
        f"SELECT position, coalesce({cells['student_id']}, ''), concat_ws(' ', {names}) FROM sheet"
    )
    rows = db.execute(f"{query} WHERE NOT blank").fetchall()
    odd = odd_labels([student_id for _, student_id, _ in rows]) if rows else None
    others_have_names = sum(bool(name) for *_, name in rows) >= len(rows) / 2
    labels = []
    for row, (position, student_id, name) in enumerate(rows):
        label = student_id or name
        is_words = not re.search(r"[\d@]", label) and odd is not None and odd[row]
        is_foreign = is_words and student_id and not name and others_have_names
        if is_foreign or (
            not (student_id and name) and (is_summary(label) or label in CANVAS_ROWS)
        ):
            db.execute("UPDATE sheet SET blank = true WHERE position = ?", [position])
            labels.append(label)
    return labels


def _member(class_id: str | None, _position: int, fields: dict[str, Any]) -> tuple[str, Member]:
    fields["class_id"] = fields.get("class_id") or class_id
    for field in ("student_id", "class_id"):
        if fields[field] is None:
            raise TutorTraceError(f"{field} is empty")
    full_name = " ".join(filter(None, (fields.get("first_name"), fields.get("last_name"))))
    name = " ".join((fields.get("name") or full_name).split()) or None
    member = Member(class_id=fields["class_id"], student_id=fields["student_id"], name=name)
    return f"{member.student_id} in {member.class_id}", member
