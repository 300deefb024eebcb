"""How a file was read, for the user to check against what it should hold."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

from tutortrace.schemas import clock
from tutortrace.schemas.records import Item, merge_items
from tutortrace.serving.files.catalogue.item_file import ItemFile
from tutortrace.serving.files.catalogue.skill_file import SkillFile
from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.files.values.names import check_float_ids

LISTED = 12  # names of unused columns


@dataclass(frozen=True, kw_only=True)
class FileSummary(ABC):
    file: str
    format: str
    columns: dict[str, str]  # our name, and where it comes from with its unit or zone
    unused_columns: list[str]

    def lines(self) -> list[str]:
        rows = dict(self.columns)
        if names := [repr(" ".join(name.split())[:40]) for name in self.unused_columns]:
            more = f" and {len(names) - LISTED:,} more" if len(names) > LISTED else ""
            rows["ignored"] = ", ".join(names[:LISTED]) + more
        rows |= self.totals()
        width = max(map(len, rows))
        table = [f"  {name:<{width}}  {text}" for name, text in rows.items()]
        return [f"Read {self.file} as {self.format}:", *table]

    @abstractmethod
    def totals(self) -> dict[str, str]:
        """What the file holds, by label."""


@dataclass(frozen=True, kw_only=True)
class SkillSummary(FileSummary):
    skills: int

    def totals(self) -> dict[str, str]:
        return {"skills": f"{self.skills:,}"}


@dataclass(frozen=True, kw_only=True)
class ItemSummary(FileSummary):
    items: int
    items_without_skills: int

    def totals(self) -> dict[str, str]:
        return {"items": f"{self.items:,}; {self.items_without_skills:,} without skills"}


@dataclass(frozen=True, kw_only=True)
class LogSummary(ItemSummary):
    answers: int
    correct: int
    share_correct: float
    students: int
    first: str | None
    last: str | None
    items_without_entry: int  # in an item file or in the store
    passed_over: dict[str, int]

    def totals(self) -> dict[str, str]:
        return {
            "answers": f"{self.answers:,}; {self.correct:,} correct ({self.share_correct:.1%})",
            "students": f"{self.students:,}",
            "period": f"{self.first} to {self.last}" if self.first else "no timestamps",
            "items": f"{self.items:,} answered; {self.items_without_skills:,} without skills, "
            f"{self.items_without_entry:,} with no entry in an item file or the store",
        }


def summarise_log(log: Log, stored: dict[str, Item]) -> LogSummary:
    """Raises if the log's item ids miss the `stored` ones by a spreadsheet's .0."""
    entries = {*stored, *(item.item_id for file in log.item_files for item in file.items)}
    check_float_ids(log.item_ids, entries)
    catalogue = log.catalogue({i: stored[i] for i in log.item_ids if i in stored})
    ((correct, first, last),) = log.db.execute(
        "SELECT countif(correct), min(timestamp), max(timestamp) FROM answers"
    ).fetchall()
    return LogSummary(
        file=str(log.sheet.path),
        format=log.format.value,
        columns=log.columns,
        unused_columns=log.unused_columns,
        answers=len(log),
        correct=correct,
        share_correct=correct / len(log),
        students=len(log.student_ids),
        first=first and clock.to_iso(first),
        last=last and clock.to_iso(last),
        items=len(log.item_ids),
        items_without_skills=sum(not catalogue[item_id].skills for item_id in log.item_ids),
        items_without_entry=sum(item_id not in entries for item_id in log.item_ids),
        passed_over=log.passed_over,
    )


def summarise_skills(file: SkillFile) -> SkillSummary:
    return SkillSummary(
        file=str(file.path),
        format="skills",
        columns=file.columns,
        unused_columns=file.unused,
        skills=len(file.skills),
    )


def summarise_items(file: ItemFile, stored: Mapping[str, Item]) -> ItemSummary:
    """Raises if the file's ids miss the `stored` ones by a spreadsheet's .0."""
    ids = [item.item_id for item in file.items]
    check_float_ids(stored.keys(), ids)
    catalogue = merge_items({i: stored[i] for i in ids if i in stored}, file.items)
    return ItemSummary(
        file=str(file.path),
        format="items",
        columns=file.columns,
        unused_columns=file.unused,
        items=len(ids),
        items_without_skills=sum(not item.skills for item in catalogue.values()),
    )
