"""Judges whether two sets of marks on questions with the same labels are of one quiz."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

from tutortrace.schemas.clock import DAY_MS
from tutortrace.schemas.tables import UNTIMED

QUARTER_HOUR_MS = 900_000  # a date without a time is a multiple of this in every zone
# Cohen's kappa. Two quizzes of one class agree beyond chance too, since ability carries over.
SAME_KAPPA, OTHER_KAPPA = 0.8, 0.4
TELLING_MARKS = 20  # fewer may well disagree because a teacher has corrected them
NEARLY_ALL = 0.9  # of marks, that must be equal where times are not
TELLING_ATTEMPTS, TELLING_STUDENTS = 3, 10
BROWSER_NUMBER = re.compile(r"\s*\(\d+\)$")
COPY_SUFFIX = re.compile(r"([-_ ]+(\d\d?|copy))+$", re.IGNORECASE)


class Cell(NamedTuple):
    student_id: str
    moment: int
    label: str
    attempt: int  # among the student's at this moment


Marks = Mapping[Cell, float]


class Likeness(Enum):
    SAME = "the same quiz"
    UNSURE = "the same attempts, whose marks neither agree nor differ clearly"
    OTHER = "the same students, at other times or with other marks"
    UNRELATED = "other students"


def is_copy_name(name: str, earlier: str) -> bool:
    """Whether a second download may be named so: `grades (1)` or `grades-2` after `grades`."""
    name, earlier = (BROWSER_NUMBER.sub("", one).casefold() for one in (name, earlier))
    return earlier in (name, COPY_SUFFIX.sub("", name))


def likeness(read: Marks, stored: Marks, has_copy_name: bool) -> Likeness:
    """`stored` has only the marks of students who are in the file."""
    shared = read.keys() & stored.keys()
    if not shared:
        return Likeness.OTHER if stored else Likeness.UNRELATED
    attempts, stored_attempts = ({cell[:2] for cell in cells} for cells in (shared, stored))
    agreement, kappa = _agreement(read, stored, shared)
    if any(moment != UNTIMED and moment % QUARTER_HOUR_MS for _, moment in attempts):
        # Only a deadline ends a student's attempts at two quizzes in the same minute.
        has_most_attempts = 2 * len(attempts) > len(stored_attempts)
        is_confirmed = has_copy_name or agreement > 2 / 3
        if (has_most_attempts and is_confirmed) or (has_copy_name and agreement == 1):
            return Likeness.SAME
        return Likeness.UNSURE if has_most_attempts or is_confirmed else Likeness.OTHER
    if kappa >= SAME_KAPPA:
        return Likeness.SAME if has_copy_name else Likeness.UNSURE
    is_clearly_other = kappa < OTHER_KAPPA and len(shared) >= TELLING_MARKS
    return Likeness.UNSURE if has_copy_name and not is_clearly_other else Likeness.OTHER


def shifted(marks: Marks, shift: int) -> Marks:
    return {cell._replace(moment=cell.moment + shift): mark for cell, mark in marks.items()}


def time_shift(read: Marks, stored: Marks, has_copy_name: bool) -> int:
    """Returns the hours, in milliseconds, by which the stored attempts are later, or else 0.

    A site writes its times in the zone of whoever downloads them.
    """
    moments = defaultdict(list)
    for student_id, moment in {cell[:2] for cell in stored}:
        moments[student_id].append(moment)
    gaps = Counter(
        other - moment
        for student_id, moment in {cell[:2] for cell in read}
        if moment != UNTIMED and moment % QUARTER_HOUR_MS
        for other in moments[student_id]
        if abs(other - moment) < DAY_MS and not (other - moment) % QUARTER_HOUR_MS
    )
    shift = max(gaps, key=lambda gap: (gaps[gap], -abs(gap)), default=0)
    if not shift or gaps[shift] < (1 if has_copy_name else TELLING_ATTEMPTS):
        return 0
    read = shifted(read, shift)
    shared = read.keys() & stored.keys()
    has_most = 2 * gaps[shift] > len({cell[:2] for cell in stored})
    return shift if has_most and shared and _agreement(read, stored, shared)[0] >= NEARLY_ALL else 0


def reworded(read: Marks, stored: Marks) -> dict[str, str]:
    """Pairs the labels that only the file has with those that it lacks, where their marks agree."""
    cells = defaultdict[str, list[Cell]](list)
    for cell in read:
        cells[cell.label].append(cell)
    labels = {cell.label for cell in stored}
    gone, pairs = sorted(labels - cells.keys()), {}
    if not read.keys() & stored.keys():
        return {}
    for label in sorted(cells.keys() - labels):
        agreements = {}
        for earlier in gone:
            twins = {cell._replace(label=earlier): read[cell] for cell in cells[label]}
            shared = twins.keys() & stored.keys()
            # Two easy questions agree by chance, so the marks must also tell the students apart.
            commonest = max(Counter(map(twins.get, shared)).values(), default=0)
            equal = sum(round(twins[cell] - stored[cell], 2) == 0 for cell in shared)
            unusual, differing = len(shared) - commonest, len(shared) - equal
            is_telling = len(shared) >= TELLING_STUDENTS and unusual >= TELLING_ATTEMPTS
            if is_telling and differing <= (1 - SAME_KAPPA) * unusual:
                agreements[earlier] = equal / len(shared)
        if agreements:
            pairs[label] = max(agreements, key=agreements.__getitem__)
            gone.remove(pairs[label])
    return pairs


def _agreement(read: Marks, stored: Marks, shared: set[Cell]) -> tuple[float, float]:
    """Returns the share of equal marks, and how far that is beyond chance.

    The question or else the mark that differs most is left out, since it may have been regraded.
    """
    by_label = defaultdict(list)
    for cell in sorted(shared):
        by_label[cell.label].append((round(read[cell], 2), round(stored[cell], 2)))
    differences = {label: sum(a != b for a, b in pairs) for label, pairs in by_label.items()}
    if sum(differences.values()) <= (len(shared) > 2):
        return 1.0, 1.0
    if len(by_label) > 2:
        del by_label[max(differences, key=differences.__getitem__)]
    marks = sum(map(len, by_label.values()))
    equal, by_chance = marks - sum(differences[label] for label in by_label), 0.0
    for pairs in by_label.values():
        first, second = map(Counter, zip(*pairs, strict=True))
        by_chance += sum(count * second[mark] for mark, count in first.items()) / len(pairs)
    return equal / marks, 1.0 if equal == marks else (equal - by_chance) / (marks - by_chance)
