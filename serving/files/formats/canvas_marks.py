"""What a classic Canvas report hides: blanks, unmarked essays and points that were raised.

Its `n correct` counts every answer that was not found wrong: full and partial marks, passages to
read, and essays, whether or not they are marked.
"""

import re
from typing import NamedTuple

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.formats.converted import table_rows
from tutortrace.serving.files.formats.quiz import PENDING_MARK, Cell, Question, plain_cell
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.files.tables.columns import choice_error, find_heading, quoted_list
from tutortrace.serving.files.tables.sheet import Sheet
from tutortrace.serving.files.values.marks import read_mark


class _Attempt(NamedTuple):
    time: str
    points: dict[Question, float]
    cells: list[str]
    surplus: float  # of `n correct` over the marks above 0 and the questions worth nothing


class MarkCorrections:
    def __init__(
        self, sheet: Sheet, questions: list[Question], submitted: int | None, options: ReadOptions
    ) -> None:
        """Raises where the report does not settle what a mark means."""
        self._path, self._submitted = sheet.path, submitted
        counted = find_heading(sheet.header, "n correct")
        if not counted and len(sheet.header) == questions[-1].column + 4:  # in another language
            counted = [len(sheet.header) - 3]
        self._attempts = []
        for _, cells in table_rows(sheet):
            points = {q: mark.points for q in questions if (mark := read_mark(cells[q.column]))}
            count = read_mark(cells[counted[0]]) if counted else None
            plain = sum(earned > 0 or not q.maximum for q, earned in points.items())
            surplus = count.points - plain if count else 0
            self._attempts.append(_Attempt(self._time(cells), points, cells, surplus))
        settled = {*options.keep, *options.ignore}
        self._unmarked = self._find_unmarked([q for q in questions if q.maximum], settled)
        self._raised = {
            question: earlier
            for question in questions
            if question.item_id not in settled
            and (earlier := self._find_raised(question, options.max_points == "highest"))
        }

    def cell(self, question: Question, cells: list[str]) -> Cell:
        cell = plain_cell(question, cells)
        if not (mark := read_mark(cell.mark)):
            return cell
        if not mark.points and _is_unanswered(question, cells):
            return cell._replace(is_empty=True)
        if question in self._unmarked:
            return cell._replace(mark=PENDING_MARK)
        maximum, until = self._raised.get(question, (0, ""))
        is_earlier = maximum and self._time(cells) <= until
        return cell._replace(mark=f"{mark.points}/{maximum}") if is_earlier else cell

    def _time(self, cells: list[str]) -> str:
        """Canvas's own times sort as text. Others give no order."""
        time = "" if self._submitted is None else cells[self._submitted].strip()
        return time if re.match(r"\d{4}-", time) else ""

    def _find_unmarked(self, questions: list[Question], settled: set[str]) -> set[Question]:
        """The essays that are marked for nobody. Each 0 in an essay adds to a surplus."""
        zeros = [(a, {q for q in questions if a.points.get(q) == 0}) for a in self._attempts]
        unscored = {q for q in questions if not any(a.points.get(q) for a in self._attempts)}
        automatic = {q for attempt, wrong in zeros if attempt.surplus <= 0 for q in wrong}
        unmarked: set[Question] = set()
        for attempt, wrong in zeros:
            if len(essays := wrong & unscored - automatic) == attempt.surplus:
                unmarked |= essays
                automatic |= wrong - essays
        doubtful = {
            q.item_id
            for attempt, wrong in zeros
            for q in wrong - automatic - unmarked
            if attempt.surplus > 0 and not _is_unanswered(q, attempt.cells)
        }
        if ids := sorted(doubtful - settled):
            doubt = (
                f"{self._path}: a 0 in the questions {quoted_list(ids)} may be an unmarked essay."
            )
            raise choice_error(doubt, ids, "all are marked", "ambiguous_zeros")
        return {question for question in unmarked if question.item_id not in settled}

    def _find_raised(self, question: Question, is_confirmed: bool) -> tuple[float, str] | None:
        """The earlier maximum, and the last time under it. The heading has only today's.

        It shows as a mark that is the highest and the most common until the first full one.
        """
        scored = [a for a in self._attempts if a.points.get(question, 0) > 0]
        full = [a for a in scored if a.points[question] >= (question.maximum or 0)]
        change = min((a.time for a in full), default="~")
        earlier = [a for a in scored if a.time < change]
        top = max((a.points[question] for a in earlier), default=0)
        at_top = [a for a in scored if a.points[question] == top]
        if 2 * len(at_top) <= len(earlier) or not at_top:
            return None
        if any(a.time >= change or a.surplus < 0 for a in at_top):
            return None
        before, after = ({a.cells[question.column - 1] for a in side} for side in (at_top, full))
        if is_confirmed or before & after - {""}:  # one response has had both marks
            return top, max(a.time for a in earlier)
        if len(at_top) < 2:
            return None
        raise TutorTraceError(
            f"{self._path}: question {question.item_id} is worth {question.maximum:g}, and seems "
            f"to have been worth {top:g} when it was answered. Give --max-points highest if its "
            f"points were raised, or --keep {question.item_id!r} if that is partial credit.",
            code="ambiguous_points",
        )


def _is_unanswered(question: Question, cells: list[str]) -> bool:
    """Canvas writes `,` for blanks, `cat=>,dog=>` for matching and `x=>2,` for a formula."""
    *parts, last = map(str.strip, re.split(r"(?<!\\),", cells[question.column - 1]))
    if not last:
        return not any(parts) or all("=>" in part for part in parts)
    return all(part.endswith("=>") for part in [*parts, last])
