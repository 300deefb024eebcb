"""How a file was read, for the user to check against what it should hold."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tutortrace.schemas import clock
from tutortrace.schemas.records import Item, merge_items
from tutortrace.serving.files.catalogue.item_file import ItemFile
from tutortrace.serving.files.catalogue.listings import Listing
from tutortrace.serving.files.catalogue.roster_file import RosterFile
from tutortrace.serving.files.catalogue.skill_file import SkillFile
from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.files.options import Blanks, Format
from tutortrace.serving.files.tables.columns import quoted_list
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
        if self.unused_columns:
            rows["ignored"] = quoted_list(self.unused_columns, LISTED)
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
class RosterSummary(FileSummary):
    classes: int
    students: int
    names: int

    def totals(self) -> dict[str, str]:
        return {
            "classes": f"{self.classes:,}",
            "students": f"{self.students:,}; {self.names:,} with a name",
        }


@dataclass(frozen=True, kw_only=True)
class ItemSummary(FileSummary):
    items: int
    items_without_skills: int

    def totals(self) -> dict[str, str]:
        return {"items": f"{self.items:,}; {self.items_without_skills:,} without skills"}


@dataclass(frozen=True, kw_only=True)
class BlankSummary:
    """The unanswered questions, and the log's totals under the other choice of `--blanks`."""

    count: int
    other_choice: Blanks
    answers: int
    share_correct: float
    students: int

    def __str__(self) -> str:
        if not self.count:
            return "none, so --blanks changes nothing"
        now = "skipped" if self.other_choice is Blanks.WRONG else "counted as wrong"
        return (
            f"{self.count:,} {now}; with --blanks {self.other_choice}: answers {self.answers:,}, "
            f"correct {self.share_correct:.1%}, students {self.students:,}"
        )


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
    blanks: BlankSummary
    questions: list[str]  # of a marks grid
    quiz: str | None  # of an export

    def totals(self) -> dict[str, str]:
        questions = quoted_list(self.questions, len(self.questions))
        return ({"questions": questions} if questions else {}) | {
            "answers": f"{self.answers:,}; {self.correct:,} correct ({self.share_correct:.1%})",
            "students": f"{self.students:,}",
            "blanks": str(self.blanks),
            "period": f"{self.first} to {self.last}" if self.first else "no timestamps",
            "items": f"{self.items:,} answered; {self.items_without_skills:,} without skills, "
            f"{self.items_without_entry:,} with no entry in an item file or the store",
        }


def summarise_log(log: Log, stored: dict[str, Item]) -> LogSummary:
    """Raises if the log's item ids differ from the `stored` ones only as 1.0 does from 1."""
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
        blanks=_summarise_blanks(log, correct),
        questions=log.questions,
        quiz=_quiz_name(log, catalogue),
    )


def _quiz_name(log: Log, catalogue: Mapping[str, Item]) -> str | None:
    if log.format is Format.CANVAS:  # whose item ids do not begin with it
        return catalogue[log.item_ids[0]].topic
    return log.quiz.name if log.quiz else None


def _summarise_blanks(log: Log, correct: int) -> BlankSummary:
    sizes = Counter(dict(zip(log.student_ids, log.sizes.tolist(), strict=True)))
    sizes = sizes - log.blanks if log.blanks_are_wrong else sizes + log.blanks
    return BlankSummary(
        count=log.blanks.total(),
        other_choice=Blanks.SKIP if log.blanks_are_wrong else Blanks.WRONG,
        answers=sizes.total(),
        share_correct=correct / max(sizes.total(), 1),
        students=len(sizes),
    )


def _origin(file: Listing, format: str) -> dict[str, Any]:
    columns = {"columns": file.columns, "unused_columns": file.unused}
    return {"file": str(file.path), "format": format, **columns}


def summarise_skills(file: SkillFile) -> SkillSummary:
    return SkillSummary(**_origin(file, "skills"), skills=len(file.skills))


def summarise_roster(file: RosterFile) -> RosterSummary:
    return RosterSummary(
        **_origin(file, "roster"),
        classes=len({member.class_id for member in file.members}),
        students=len({member.student_id for member in file.members}),
        names=len({member.student_id for member in file.members if member.name}),
    )


def summarise_items(file: ItemFile, stored: Mapping[str, Item]) -> ItemSummary:
    """Raises if the file's ids differ from the `stored` ones only as 1.0 does from 1."""
    ids = [item.item_id for item in file.items]
    check_float_ids(stored.keys(), ids)
    catalogue = merge_items({i: stored[i] for i in ids if i in stored}, file.items)
    return ItemSummary(
        **_origin(file, "items"),
        items=len(ids),
        items_without_skills=sum(not item.skills for item in catalogue.values()),
    )
