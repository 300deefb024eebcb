"""Reads all the files of one import before any is stored, so that a bad one stores nothing."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from tutortrace.schemas.records import Item, require_comparable_embeddings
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

SUMMED = ("stored", "changed", "duplicates", "skipped", "ignored")  # over the logs of one import
LEFT_OUT = "Left out {:,} of the roster's students, who were erased. An admin can add them by id."


@dataclass(frozen=True)
class ReadFiles:
    logs: list[Log]
    item_files: list[ItemFile]
    skills: list[Skill]
    summaries: list[FileSummary]
    stored: dict[str, Item]
    roster: RosterFile | None
    imports: list[dict[str, int]] = field(default_factory=list)  # each log's counts, once known
    roster_import: dict[str, int] = field(default_factory=dict)

    def replace_log(self, place: int, log: Log) -> None:
        self.logs[place] = log
        self.summaries[place - len(self.logs)] = summarise_log(log, self.stored)

    @property
    def items(self) -> list[Item]:
        if self.logs:
            return [item for log in self.logs for item in log.item_updates]
        return [item for file in self.item_files for item in file.items]

    def report(self, dry_run: bool) -> dict[str, Any]:
        """Returns what `import --json` prints."""
        imports, roster = self.imports, self.roster_import
        fields: dict[str, Any] = {name: sum(counts[name] for counts in imports) for name in SUMMED}
        fields |= {"files": [asdict(summary) for summary in self.summaries], "notes": self.notes}
        if dry_run:
            return fields | {"dry_run": True}
        return fields | {
            "students": len({student_id for log in self.logs for student_id in log.student_ids}),
            "items": len({item.item_id for item in self.items}),
            "import_id": (imports[-1] if imports else roster).get("import_id"),
            "imports": imports,
            "skills": len(self.skills),
            "members": roster.get("members", 0),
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
        left_out = self.roster_import.get("left_out")
        notes = notes + tag_warnings(items, others) + (self.roster.notes if self.roster else [])
        return notes + ([LEFT_OUT.format(left_out)] if left_out else [])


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
    files = ReadFiles(logs, item_files, skills, summaries, stored, roster)
    require_comparable_embeddings(stored.values(), files.items)
    return files
