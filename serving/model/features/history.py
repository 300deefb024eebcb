"""Answers as arrays, and what each one's prediction may know."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from operator import attrgetter

import numpy as np

from tutortrace.schemas.stored import HALVING_HINTS, AnyAnswer
from tutortrace.serving.model.features.estimates import unpack

NO_GROUP = -1
_FIELDS = attrgetter(
    "item_id",
    "group_id",
    "correct",
    "timestamp",
    "elapsed_ms",
    "shown_at",
    "saw_explanation",
    "rating",
    "score",
    "hints",
)


@dataclass(frozen=True, kw_only=True)
class History:
    """The answers of one or more students, student by student, in history order.

    Times are milliseconds. NaN means unknown.
    """

    student: np.ndarray  # a number for each student
    item: np.ndarray  # a row of an item table
    correct: np.ndarray
    credit: np.ndarray
    timestamp: np.ndarray
    elapsed: np.ndarray
    shown_at: np.ndarray
    explanation: np.ndarray
    rating: np.ndarray
    group: np.ndarray  # a number for each group_id, or NO_GROUP
    position: np.ndarray  # in the file, or in the order of arrival
    estimates: np.ndarray  # the live model's, with no columns until it has made them

    @classmethod
    def of(cls, answers: Sequence[AnyAnswer], item_rows: dict[str, int]) -> "History":
        """One student's history."""
        return cls._of(answers, item_rows, np.zeros((len(answers), 0), np.int16))

    @classmethod
    def of_stored(cls, answers: Sequence[AnyAnswer], item_rows: dict[str, int]) -> "History":
        """One student's history with its estimates, which are zeros for answers never stored."""
        return cls._of(answers, item_rows, unpack([getattr(a, "estimate", None) for a in answers]))

    @classmethod
    def _of(
        cls, answers: Sequence[AnyAnswer], item_rows: dict[str, int], estimates: np.ndarray
    ) -> "History":
        count = len(answers)
        columns = zip(*map(_FIELDS, answers), strict=True) if count else [()] * 10
        item_ids, group_ids, *numbers = columns
        correct, timestamp, elapsed, shown_at, explanation, rating, score, hints = map(
            _numbers, numbers
        )
        named = [group_id for group_id in dict.fromkeys(group_ids) if group_id is not None]
        groups = {None: NO_GROUP} | {group_id: n for n, group_id in enumerate(named, 1)}
        return cls(
            student=np.zeros(count, np.int64),
            item=np.fromiter(map(item_rows.__getitem__, item_ids), np.int64, count),
            correct=correct,
            credit=credits_of(correct, score, hints),
            timestamp=timestamp,
            elapsed=elapsed,
            shown_at=shown_at,
            explanation=explanation,
            rating=rating,
            group=np.fromiter(map(groups.__getitem__, group_ids), np.int64, count),
            position=np.arange(count),
            estimates=estimates,
        )

    @classmethod
    def joined(cls, histories: Sequence["History"]) -> "History":
        """Joins single students' histories, and numbers the students from 0."""
        if len(histories) == 1:
            return histories[0]
        columns = {
            f.name: np.concatenate([getattr(h, f.name) for h in histories]) for f in fields(cls)
        }
        columns["student"] = np.repeat(np.arange(len(histories)), [len(h) for h in histories])
        return cls(**columns)

    def __len__(self) -> int:
        return len(self.item)

    def __getitem__(self, rows: slice | np.ndarray) -> "History":
        return History(**{f.name: getattr(self, f.name)[rows] for f in fields(self)})

    def by_course(self, course: np.ndarray) -> tuple["History", np.ndarray]:
        """Splits each student into one for each course, which is how the network sees them.

        `course` has a number for each answer. Also returns each new row's index in this history.
        """
        if (course == course[:1]).all():
            return self, np.arange(len(self))
        order = np.lexsort((course, self.student_starts()))
        student, course = self.student[order], course[order]
        continues = (student[1:] == student[:-1]) & (course[1:] == course[:-1])
        settled = replace(self, shown_at=self.shown(), group=self.cuts())
        return replace(settled[order], student=run_starts(continues)), order

    def with_ties_grouped(self) -> "History":
        """Makes a group of a student's ungrouped answers at one moment.

        None of them is known to have come first. Rated cards are shown one at a time, however
        coarse their timestamps.
        """
        single = (self.group == NO_GROUP) & np.isnan(self.rating)
        tied = (self.student[1:] == self.student[:-1]) & (self.timestamp[1:] == self.timestamp[:-1])
        tied &= single[1:] & single[:-1]
        if not tied.any():
            return self
        in_tie = np.r_[tied, False] | np.r_[False, tied]
        unused = self.group.max() + 1 + run_starts(tied)
        return replace(self, group=np.where(in_tie, unused, self.group))

    def student_starts(self) -> np.ndarray:
        """For each answer, the row of its student's first."""
        return run_starts(self.student[1:] == self.student[:-1])[: len(self)]

    def cuts(self) -> np.ndarray:
        """For each answer, the row of its group's first: its prediction sees the rows before."""
        same_student = self.student[1:] == self.student[:-1]
        same_group = (self.group[1:] == self.group[:-1]) & (self.group[1:] != NO_GROUP)
        return run_starts(same_student & same_group)[: len(self)]

    def shown(self) -> np.ndarray:
        """For each answer, the moment when its group was shown."""
        spent = or_zero(self.elapsed)
        if (self.group == NO_GROUP).all():  # the same as below, at a fraction of the cost
            return np.where(np.isnan(self.shown_at), self.timestamp - spent, self.shown_at)
        cuts = self.cuts()
        firsts, group = np.unique(cuts, return_inverse=True)
        # An item answered twice in a group carries its time on both rows; the last one counts.
        visits = (cuts * (self.item.max() + 1) + self.item)[::-1]
        counted = len(self) - 1 - np.unique(visits, return_index=True)[1]
        spent = np.bincount(group[counted], spent[counted])
        inferred = np.fmax.reduceat(self.timestamp, firsts) - spent
        # A later `shown_at` inside the group would tell how long its first answers took.
        stated = np.fmin.reduceat(self.shown_at, firsts)
        return np.where(np.isnan(stated), inferred, stated)[group]


@dataclass(frozen=True, kw_only=True)
class Queries:
    """Items shown to students, each at a moment and after a number of a history's rows."""

    student: np.ndarray
    item: np.ndarray
    cut: np.ndarray
    shown: np.ndarray
    estimates: np.ndarray


def credits_of(correct: np.ndarray, score: np.ndarray, hints: np.ndarray) -> np.ndarray:
    """Does as `credit_of` for columns."""
    marks = np.where(np.isnan(score), correct, score)
    return np.where(hints > 0, marks * HALVING_HINTS / (HALVING_HINTS + hints), marks)


def _numbers(values: Sequence[float | None]) -> np.ndarray:
    """Converts None to NaN. numpy is slow at that, so a column of only None takes a shortcut."""
    if values and values[0] is None and values.count(None) == len(values):
        return np.full(len(values), np.nan)
    return np.fromiter(values, np.float64, len(values))


def shown_alone(answer: AnyAnswer) -> float:
    """Returns what `History.shown` gives for an answer that is a group by itself."""
    if answer.shown_at is not None:
        return float(answer.shown_at)
    return (
        math.nan if answer.timestamp is None else answer.timestamp - float(answer.elapsed_ms or 0)
    )


def or_zero(values: np.ndarray) -> np.ndarray:
    """Replaces NaN with 0, several times faster than `np.nan_to_num` on one window."""
    return np.where(np.isnan(values), 0, values)


def run_starts(continues: np.ndarray) -> np.ndarray:
    """Where each row's run begins, given whether each row after the first continues a run."""
    rows = np.arange(len(continues) + 1)
    rows[1:][continues] = 0
    return np.maximum.accumulate(rows)


def visible(answers: Sequence[AnyAnswer], group_id: str | None) -> int:
    """Returns the number of answers, leaving out those at the end that are in this group."""
    count = len(answers)
    while group_id is not None and count and answers[count - 1].group_id == group_id:
        count -= 1
    return count


def numbered(item_ids: Sequence[str]) -> dict[str, int]:
    return dict(zip(dict.fromkeys(item_ids), range(len(item_ids)), strict=False))
