"""Reads a file of skills, with their names, order and prerequisites."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import duckdb

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.tutoring import Skill
from tutortrace.serving.files.catalogue.listings import Listing, named_cells, read_listing
from tutortrace.serving.files.formats.layout import Layout
from tutortrace.serving.files.opening import open_sheet
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.files.values.names import shortened
from tutortrace.serving.files.values.skill_lists import skills_in
from tutortrace.serving.store.items.skills import merged

COLUMNS = {
    "skill": ["skill", "skillid"],
    "name": ["name", "skillname"],
    "prerequisites": ["prerequisites", "prerequisite"],
    "course": ["course"],
    "order": ["order"],
}


@dataclass(frozen=True)
class SkillFile(Listing):
    skills: list[Skill]  # one update for each row; an empty cell clears its field


def read_skill_file(db: duckdb.DuckDBPyConnection, path: Path, options: ReadOptions) -> SkillFile:
    known = {name: 1 for names in COLUMNS.values() for name in names}
    sheet = open_sheet(db, path, known, options.encoding)
    sheet.load(db)
    cells = named_cells(sheet, COLUMNS, {"skill"})
    if "skill" not in cells:
        raise TutorTraceError(f"{path} has no skill column. Head it {', '.join(COLUMNS)}.")
    skills = read_listing(
        db, sheet, cells, partial(_skill, options.course), noun="skill", list_field="prerequisites"
    )
    merged({}, skills)  # raises on a cycle of prerequisites, so a dry run reports it too
    layout = Layout(sheet=sheet, cells=cells)
    return SkillFile(path, layout.columns(), layout.unused_columns(), [], skills)


def _skill(course: str | None, _position: int, fields: dict[str, Any]) -> tuple[str, Skill]:
    if fields["skill"] is None:
        raise TutorTraceError("skill is empty")
    fields["skill"] = shortened(fields["skill"])
    if fields.get("prerequisites"):
        fields["prerequisites"] = skills_in(fields["prerequisites"]) or None
    if order := fields.get("order"):
        try:
            fields["order"] = float(order.replace(",", "."))
        except ValueError:
            raise TutorTraceError(
                f"order {order[:40]!r} is not a number such as 3 or 3.5"
            ) from None
    skill = Skill.model_validate(fields | {"course": fields.get("course") or course})
    return " / ".join(filter(None, skill.id)), skill
