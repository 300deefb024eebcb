"""Reads a file of skills, with their names and prerequisites."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
from pydantic import ValidationError

from tutortrace.schemas.errors import TutorTraceError, explain
from tutortrace.schemas.tutoring import Skill
from tutortrace.serving.files.columns import plain
from tutortrace.serving.files.layout import Layout
from tutortrace.serving.files.names import shortened
from tutortrace.serving.files.opening import open_sheet
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.files.skill_lists import skills_in
from tutortrace.serving.store.skills import SkillGraph

COLUMNS = {
    "skill": ["skill", "skillid"],
    "name": ["name", "skillname"],
    "prerequisites": ["prerequisites", "prerequisite"],
}


@dataclass(frozen=True)
class SkillFile:
    path: Path
    skills: list[Skill]  # one update for each row; an empty cell clears its field
    columns: dict[str, str]  # where each field comes from
    unused: list[str]


def read_skill_file(db: duckdb.DuckDBPyConnection, path: Path, options: ReadOptions) -> SkillFile:
    known = {name: 1 for names in COLUMNS.values() for name in names}
    sheet = open_sheet(db, path, known, options.encoding)
    sheet.load(db)
    header = [plain(name) for name in sheet.header]
    cells = {
        field: f"{'cell_text' if field == 'skill' else 'cell_name'}(c{header.index(name)})"
        for field, names in COLUMNS.items()
        for name in reversed(names)  # so that our own name outranks the other
        if name in header
    }
    if "skill" not in cells:
        raise TutorTraceError(f"{path} has no skill column. Head it {', '.join(COLUMNS)}.")
    query = f"SELECT position, malformed, {', '.join(cells.values())} FROM sheet WHERE NOT blank"
    skills: dict[str, Skill] = {}
    for position, malformed, *values in db.execute(f"{query} ORDER BY position").fetchall():
        try:
            if malformed:
                raise TutorTraceError(sheet.MALFORMED)
            skill = _skill(dict(zip(cells, values, strict=True)))
            if skills.setdefault(skill.skill, skill) != skill:
                raise TutorTraceError(
                    f"skill {skill.skill!r} is listed again, differently. "
                    "Give each skill one row, with ; between its prerequisites"
                )
        except TutorTraceError as error:
            raise sheet.error(position, f"{error}.") from None
    if not skills:
        raise TutorTraceError(f"{path} has a header and no skills.")
    SkillGraph().merged(list(skills.values()))  # so that a dry run also names a cycle
    layout = Layout(sheet=sheet, cells=cells)
    return SkillFile(path, list(skills.values()), layout.columns(), layout.unused_columns())


def _skill(fields: dict[str, Any]) -> Skill:
    if fields["skill"] is None:
        raise TutorTraceError("skill is empty")
    fields["skill"] = shortened(fields["skill"])
    if fields.get("prerequisites"):
        fields["prerequisites"] = skills_in(fields["prerequisites"]) or None
    try:
        return Skill.model_validate(fields)
    except ValidationError as error:
        raise TutorTraceError(explain(error)) from None
