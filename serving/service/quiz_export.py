"""A quiz's export beside the stored quizzes that it may be."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from tutortrace.schemas.records import Answer, Item
from tutortrace.schemas.stored import Submission
from tutortrace.schemas.tables import UNTIMED
from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.files.tables.containers import stem
from tutortrace.serving.service.quiz_likeness import (
    Cell,
    Likeness,
    Marks,
    is_copy_name,
    likeness,
    shifted,
    time_shift,
)
from tutortrace.serving.store import status
from tutortrace.serving.store.answers import imports, ownership
from tutortrace.serving.store.answers.matching import Zones, find_matches

COMPARED_STUDENTS = 2000
SEPARATOR = " / "

Name = str | None  # None is the grid whose headings are its items' ids


class Comparison(NamedTuple):
    likeness: Likeness
    in_file: Marks
    read: Marks  # the same in the same order, at the times that fit the stored ones best
    stored: Marks
    shift: int  # of those times, where no time zone that an import was given explains it

    @property
    def shared(self) -> set[Cell]:
        return self.read.keys() & self.stored.keys()


class QuizExport:
    def __init__(
        self,
        connection: sa.Connection,
        log: Log,
        student_ids: list[str],
        catalogue: Mapping[str, Item],
        own_course: str | None,
        key_classes: Collection[int] | None,
    ) -> None:
        """The stored quizzes are those of `own_course`, if it is given."""
        assert log.quiz
        self._connection, self._log, self._student_ids = connection, log, student_ids
        self._key_classes = key_classes
        self.file_name = log.quiz.name or stem(log.path)
        prefix = f"{log.options.own_course}/" if log.options.own_course else ""
        prefix += log.quiz.name + SEPARATOR if log.quiz.name else ""
        self.labels = {item_id: item_id.removeprefix(prefix) for item_id in log.item_ids}
        ((self.is_untimed,),) = log.db.execute(
            "SELECT count(timestamp) = 0 FROM answers"
        ).fetchall()

        labels, course = set(self.labels.values()), f"{own_course}/" if own_course else ""
        by_name = defaultdict[Name, dict[str, str]](dict)
        for item_id in (item_id for item_id in catalogue if item_id.startswith(course)):
            local_id = item_id.removeprefix(course)
            for separator in re.finditer(SEPARATOR, local_id):
                by_name[local_id[: separator.start()]][local_id[separator.end() :]] = item_id
            if log.quiz.is_grid and not course and item_id in labels:
                by_name[None][item_id] = item_id
        self.stored = {  # the item ids by label, of each answered quiz that it may be or clash with
            name: items
            for name, items in by_name.items()
            if not labels.isdisjoint(items) or (name or "").startswith(self.file_name)
            if ownership.answered(connection, items.values())
        }

    def title(self, name: Name) -> str | None:
        """The grid without a name goes by that of its first file."""
        if name is not None or None not in self.stored:
            return name
        file = imports.file_of_item(self._connection, next(iter(self.stored[None].values())))
        return stem(Path(file)) if file else self.file_name

    @cached_property
    def answers(self) -> dict[str, tuple[Sequence[Any], Sequence[Any]]]:
        """The answers in the file and in the store, of the students who have both."""
        rows = status.read(self._connection, self._student_ids).students
        known = [n for n, name in enumerate(self._student_ids) if name in rows and rows[name].id]
        in_file = defaultdict(list)
        for number, *answer in self._log.db.execute(
            f"SELECT student, item_id, coalesce(timestamp, {UNTIMED}), correct, score FROM answers"
        ).fetchall():
            in_file[number].append(answer)
        return {
            self._student_ids[number]: (
                in_file[number],
                imports.marks_of(
                    self._connection, rows[self._student_ids[number]].id, self._key_classes
                ),
            )
            for number in known[:: 1 + len(known) // COMPARED_STUDENTS]
        }

    @cached_property
    def _zones(self) -> Zones:
        return Zones(self._log.time_zone, imports.time_zones(self._connection))

    @cached_property
    def comparisons(self) -> dict[Name, Comparison]:
        read = _marks(((name, answers) for name, (answers, _) in self.answers.items()), self.labels)
        readings = [read, *(self._as_read_in(zone, read) for zone in sorted(self._zones.others))]
        comparisons = {}
        for name, items in self.stored.items():
            labels = {item_id: label for label, item_id in items.items()}
            stored = _marks(((one, answers) for one, (_, answers) in self.answers.items()), labels)
            has_copy_name = is_copy_name(self.file_name, self.title(name) or "")
            shift = time_shift(read, stored, has_copy_name)
            if shift and not self._moves_by_zone(read, stored, shift, items):
                closest = shifted(read, shift)
            else:
                closest, shift = max(readings, key=lambda m: len(m.keys() & stored.keys())), 0
            verdict = likeness(closest, stored, has_copy_name)
            comparisons[name] = Comparison(verdict, read, closest, stored, shift)
        return comparisons

    def _as_read_in(self, zone: str, marks: Marks) -> Marks:
        return {
            cell._replace(moment=self._zones.as_read_in(zone, cell.moment))
            if cell.moment != UNTIMED
            else cell: mark
            for cell, mark in marks.items()
        }

    def _moves_by_zone(self, read: Marks, stored: Marks, shift: int, items: dict[str, str]) -> bool:
        """Whether an import takes the shift for a correction of the time zone."""
        cell = next(cell for cell in read if cell._replace(moment=cell.moment + shift) in stored)
        batch = [Submission(0, Answer(items[cell.label], True, timestamp=cell.moment))]
        students = status.read(self._connection, [cell.student_id]).students
        batches = {cell.student_id: batch}
        return any(
            find_matches(self._connection, students, batches, {}, False, self._zones).values()
        )


def _marks(
    by_student: Iterable[tuple[str, Sequence[Any]]], labels: Mapping[str, str]
) -> dict[Cell, float]:
    """Returns the marks on the items that `labels` has."""
    marks, attempts = {}, Counter[tuple[str, int, str]]()
    for student_id, answers in by_student:
        for item_id, moment, correct, score, *_ in answers:
            if label := labels.get(item_id):
                attempts[slot := (student_id, moment, label)] += 1
                marks[Cell(*slot, attempts[slot])] = float(correct if score is None else score)
    return marks
