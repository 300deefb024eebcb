"""Finds out which stored quiz an export is, by its attempts and questions."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from tutortrace.schemas.clock import DAY_MS, MINUTE_MS
from tutortrace.schemas.errors import ConflictError
from tutortrace.schemas.records import Item
from tutortrace.schemas.tables import UNTIMED
from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.files.options import Format
from tutortrace.serving.files.statements import MOODLE_ATTEMPT
from tutortrace.serving.files.tables.containers import stem
from tutortrace.serving.service.quiz_likeness import (
    QUARTER_HOUR_MS,
    Cell,
    Likeness,
    is_copy_name,
    likeness,
)
from tutortrace.serving.store import status
from tutortrace.serving.store.answers import imports, ownership
from tutortrace.serving.store.answers.matching import Zones

COMPARED_STUDENTS = 200
SEPARATOR = " / "
NUMBERED = re.compile(r"\D{0,12}\d+\w?")  # a label such as Q3b, which says nothing of its question

Name = str | None  # None is the grid whose headings are its items' ids


def identify(
    connection: sa.Connection, log: Log, student_ids: list[str], catalogue: Mapping[str, Item]
) -> Name:
    """Returns the name that its item ids are to begin with. Raises where that cannot be known."""
    assert log.quiz
    export = _Export(connection, log, student_ids, catalogue)
    name = log.quiz.name
    if log.options.quiz:
        is_first_grid = name not in export.stored and export.title(None) == name
        return None if is_first_grid else name
    if name is None and log.item_files:  # they say that the headings are the ids of items
        return None

    verdicts = export.compare()
    if same := [other for other in verdicts if verdicts[other] is Likeness.SAME]:
        return name if name in same else same[0]
    if unsure := [other for other in verdicts if verdicts[other] is Likeness.UNSURE]:
        raise export.ambiguity(unsure[0])
    if log.format is Format.MOODLE and export.came_by_xapi():
        raise ConflictError(
            f"{log.path}: Moodle has sent these attempts by xAPI already, so they would count "
            "twice. If it is another quiz, name it with --quiz NAME.",
            code="ambiguous_quiz",
        )
    if name not in export.stored:
        return name

    # A stored quiz has this name, and none of these attempts.
    labels, theirs = set(export.labels.values()), export.stored[name]
    if not all(map(NUMBERED.fullmatch, labels & theirs.keys())):
        if verdicts.get(name) is Likeness.OTHER and export.is_untimed:
            raise export.ambiguity(name)
        if name is None or 2 * len(labels & theirs.keys()) > len(labels):
            return name  # its questions are known by their words
    else:
        is_tagged_grid = name is None and any(catalogue[i].skills for i in theirs.values())
        may_be_same = name is None or labels == theirs.keys()
        if is_tagged_grid or (may_be_same and verdicts[name] is Likeness.UNRELATED):
            raise export.ambiguity(name)
    base, taken = name or export.file_name, {*export.stored, export.title(None)}
    names = (base if number == 1 else f"{base} ({number})" for number in count(1))
    return next(new for new in names if new not in taken)


class _Export:
    def __init__(
        self,
        connection: sa.Connection,
        log: Log,
        student_ids: list[str],
        catalogue: Mapping[str, Item],
    ) -> None:
        assert log.quiz
        self._connection, self._log, self._student_ids = connection, log, student_ids
        self.file_name = log.quiz.name or stem(log.path)
        course = f"{log.options.own_course}/" if log.options.own_course else ""
        prefix = course + (log.quiz.name + SEPARATOR if log.quiz.name else "")
        self.labels = {item_id: item_id.removeprefix(prefix) for item_id in log.item_ids}
        ((self.is_untimed,),) = log.db.execute(
            "SELECT count(timestamp) = 0 FROM answers"
        ).fetchall()

        labels = set(self.labels.values())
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

    def ambiguity(self, name: Name) -> ConflictError:
        title = self.title(name)
        return ConflictError(
            f"{self._log.path} has the questions of the quiz {title!r}, and its marks do not show "
            f"whether it is that quiz. If it is, give --quiz {title!r}. If not, give it a name of "
            "its own with --quiz NAME.",
            code="ambiguous_quiz",
        )

    @cached_property
    def _answers(self) -> dict[str, tuple[Sequence[Any], Sequence[Any]]]:
        """The answers in the file and in the store, of some students who have both."""
        rows = status.read(self._connection, self._student_ids).students
        known = [n for n, name in enumerate(self._student_ids) if name in rows and rows[name].id]
        query = (
            f"SELECT item_id, coalesce(timestamp, {UNTIMED}), group_id, correct, score "
            "FROM answers WHERE student = ? ORDER BY rowid"
        )
        return {
            self._student_ids[number]: (
                self._log.db.execute(query, [number]).fetchall(),
                imports.marks_of(self._connection, rows[self._student_ids[number]].id),
            )
            for number in known[:: 1 + len(known) // COMPARED_STUDENTS]
        }

    def compare(self) -> dict[Name, Likeness]:
        zones = Zones(self._log.time_zone, imports.time_zones(self._connection))
        read = _marks(
            ((name, answers) for name, (answers, _) in self._answers.items()), self.labels
        )
        readings = [read] + [
            {
                cell._replace(moment=zones.as_read_in(zone, cell.moment)): mark
                for cell, mark in read.items()
                if cell.moment != UNTIMED
            }
            for zone in sorted(zones.others)
        ]
        verdicts = {}
        for name, items in self.stored.items():
            labels = {item_id: label for label, item_id in items.items()}
            stored = _marks(((one, answers) for one, (_, answers) in self._answers.items()), labels)
            closest = max(readings, key=lambda marks: len(marks.keys() & stored.keys()))
            has_copy_name = is_copy_name(self.file_name, self.title(name) or "")
            verdicts[name] = likeness(closest, stored, has_copy_name)
        return verdicts

    def came_by_xapi(self) -> bool:
        """Whether most of its attempts ended in the same minute as one of Moodle's, in any zone."""
        attempts = matched = 0
        for read, stored in self._answers.values():
            sent = {
                a.moment // MINUTE_MS * MINUTE_MS
                for a in stored
                if MOODLE_ATTEMPT in (a.group_id or "")
            }
            for end in {moment // MINUTE_MS * MINUTE_MS for _, moment, *_ in read}:
                attempts += 1
                gaps = (abs(end - moment) for moment in sent)
                matched += any(gap < DAY_MS and not gap % QUARTER_HOUR_MS for gap in gaps)
        return 2 * matched > attempts


def _marks(
    by_student: Iterable[tuple[str, Sequence[Any]]], labels: Mapping[str, str]
) -> dict[Cell, float]:
    """Returns the marks on the items that `labels` has."""
    marks, attempts = {}, Counter[tuple[str, int, str]]()
    for student_id, answers in by_student:
        for item_id, moment, _, correct, score in answers:
            if label := labels.get(item_id):
                attempts[slot := (student_id, moment, label)] += 1
                marks[Cell(*slot, attempts[slot])] = float(correct if score is None else score)
    return marks
