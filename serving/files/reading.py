"""Reads all the files of one import before any is stored, so that a bad one stores nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tutortrace.schemas.records import Item
from tutortrace.schemas.tutoring import Skill
from tutortrace.serving.files.catalogue.item_file import (
    ItemFile,
    item_warnings,
    read_item_file,
    tag_warnings,
)
from tutortrace.serving.files.catalogue.skill_file import read_skill_file
from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.files.summary import (
    FileSummary,
    summarise_items,
    summarise_log,
    summarise_skills,
)
from tutortrace.serving.files.tables.selection import check_ignored
from tutortrace.serving.files.values import cells
from tutortrace.serving.files.writing.outputs import require_safe


@dataclass(frozen=True)
class ReadFiles:
    logs: list[Log]
    item_files: list[ItemFile]
    skills: list[Skill]
    summaries: list[FileSummary]
    stored: dict[str, Item]

    @property
    def items(self) -> list[Item]:
        if self.logs:
            return [item for log in self.logs for item in log.item_updates]
        return [item for file in self.item_files for item in file.items]

    @property
    def students(self) -> int:
        return len({student_id for log in self.logs for student_id in log.student_ids})

    @property
    def notes(self) -> list[str]:
        items = self.items
        if not self.logs:
            notes = [note for file in self.item_files for note in file.notes] + item_warnings(items)
        elif len(self.logs) == 1:
            notes = self.logs[0].notes
        else:
            notes = [f"{log.sheet.path.name}: {note}" for log in self.logs for note in log.notes]
        updated = {item.item_id for item in items if item.skills or item.topic or item.bundle}
        others = [item for item_id, item in self.stored.items() if item_id not in updated]
        return notes + tag_warnings(items, others)


def read_files(
    paths: Sequence[Path],
    item_file: Path | None,
    skill_file: Path | None,
    folder: Path,
    options: ReadOptions,
    stored: dict[str, Item],
) -> ReadFiles:
    """`stored` is the catalogue as it stands."""
    first = options.bad_rows
    bad_rows = [
        first,
        *(first and first.with_stem(f"{first.stem}-{n}") for n in range(2, len(paths) + 1)),
    ]
    require_safe(bad_rows, [*paths, item_file, skill_file])
    logs = [
        Log(path, folder / str(number), replace(options, bad_rows=bad_rows[number]), item_file)
        for number, path in enumerate(paths)
    ]
    item_files = list({str(file.path): file for log in logs for file in log.item_files}.values())
    if item_file and not logs:
        item_files = [read_item_file(cells.connect(folder), item_file, options)]
        check_ignored(options.ignore, item_files[0].unused)
    skill_files = []
    if skill_file:
        skill_files = [read_skill_file(cells.connect(folder / "skills"), skill_file, options)]
    summaries: list[FileSummary] = [*map(summarise_skills, skill_files)]
    summaries += [summarise_items(file, stored) for file in item_files]
    summaries += [summarise_log(log, stored) for log in logs]
    skills = [skill for file in skill_files for skill in file.skills]
    return ReadFiles(logs, item_files, skills, summaries, stored)
