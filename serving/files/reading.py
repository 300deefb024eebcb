"""Reads all the files of one import before any is stored, so that a bad one stores nothing."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from tutortrace.schemas.records import Item
from tutortrace.schemas.tutoring import Skill
from tutortrace.serving.files.catalogue.item_file import (
    ItemFile,
    item_warnings,
    read_item_file,
    tag_warnings,
)
from tutortrace.serving.files.catalogue.roster_file import RosterFile, read_roster_file
from tutortrace.serving.files.catalogue.skill_file import read_skill_file
from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.files.summary import (
    FileSummary,
    summarise_items,
    summarise_log,
    summarise_roster,
    summarise_skills,
)
from tutortrace.serving.files.tables.selection import check_ignored
from tutortrace.serving.files.values import cells
from tutortrace.serving.files.writing.outputs import require_safe

SUMMED = ("stored", "duplicates", "skipped", "ignored")  # over the logs of one import


@dataclass(frozen=True)
class ReadFiles:
    logs: list[Log]
    item_files: list[ItemFile]
    skills: list[Skill]
    summaries: list[FileSummary]
    stored: dict[str, Item]
    roster: RosterFile | None

    @property
    def items(self) -> list[Item]:
        if self.logs:
            return [item for log in self.logs for item in log.item_updates]
        return [item for file in self.item_files for item in file.items]

    @property
    def student_ids(self) -> set[str]:
        """The students in the logs and the roster."""
        listed = {member.student_id for member in self.roster.members} if self.roster else set()
        return listed.union(*(log.student_ids for log in self.logs))

    @property
    def students(self) -> int:
        return len({student_id for log in self.logs for student_id in log.student_ids})

    def report(self, imports: list[dict[str, int]] | None) -> dict[str, Any]:
        """Returns what `import --json` prints, given each log's counts, or None for a dry run."""
        fields = {"files": [asdict(summary) for summary in self.summaries], "notes": self.notes}
        if imports is None:
            return fields | {"dry_run": True, "stored": 0}
        return {
            **{name: sum(counts[name] for counts in imports) for name in SUMMED},
            "students": self.students,
            "items": len({item.item_id for item in self.items}),
            "import_id": imports[-1]["import_id"] if imports else None,
            "imports": imports,
            **fields,
            "skills": len(self.skills),
            "members": len(self.roster.members) if self.roster else 0,
        }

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
        return notes + tag_warnings(items, others) + (self.roster.notes if self.roster else [])


def read_files(
    paths: Sequence[Path],
    item_file: Path | None,
    skill_file: Path | None,
    folder: Path,
    options: ReadOptions,
    stored: dict[str, Item],
    roster_file: Path | None = None,
    class_id: str | None = None,
) -> ReadFiles:
    """`stored` is the current catalogue. `class_id` applies to roster rows without a class."""
    first = options.bad_rows
    bad_rows = [
        first,
        *(first and first.with_stem(f"{first.stem}-{n}") for n in range(2, len(paths) + 1)),
    ]
    require_safe(bad_rows, [*paths, item_file, skill_file, roster_file])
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
    roster = None
    if roster_file:
        options = replace(options, where={}) if paths else options  # --where is for a log's rows
        roster = read_roster_file(cells.connect(folder / "roster"), roster_file, options, class_id)
        summaries.append(summarise_roster(roster))
    summaries += [summarise_items(file, stored) for file in item_files]
    summaries += [summarise_log(log, stored) for log in logs]
    skills = [skill for file in skill_files for skill in file.skills]
    return ReadFiles(logs, item_files, skills, summaries, stored, roster)
