"""The Student Analysis report of a Canvas quiz, classic or new."""

import re
from typing import NamedTuple

import duckdb

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.formats.converted import table_rows
from tutortrace.serving.files.formats.layout import Layout, format_error
from tutortrace.serving.files.formats.quiz import (
    WRITTEN_TIME,
    Question,
    Quiz,
    columns_like,
    find_column,
    read_quiz,
    student_column,
)
from tutortrace.serving.files.options import Format, ReadOptions
from tutortrace.serving.files.tables import containers
from tutortrace.serving.files.tables.columns import find_heading, normalized, quoted_list
from tutortrace.serving.files.tables.sheet import Sheet
from tutortrace.serving.files.values.marks import read_mark

STUDENT = ["id", "sis_id"]
NAMES = {"name", "id", "sisid", "section", "submitted", "attempt", "itemid", "earnedpoints"}
HEADING = re.compile(r"(\d+):\s*(.*)", re.DOTALL)
PENDING = re.compile(
    r"\b(not(?! attempted| answered)|ungraded|pending|needs|waiting|awaiting)\b", re.IGNORECASE
)


class _PositiveMark(NamedTuple):
    time: str
    points: float
    counted_correct: bool  # whether its attempt's `n correct` is above its number of full marks


def _classic_questions(header: list[str]) -> list[Question]:
    """The responses stand under `501: text`, and the marks under the question's maximum."""
    # pandas numbers repeated headings, as in 1.0.2.
    maxima = [read_mark(re.sub(r"^(\d+\.\d+)\.\d+$", r"\1", name)) for name in header]
    return [
        Question(heading[1], i + 1, maximum.points, heading[2], response=i)
        for i, name in enumerate(header[:-1])
        if (heading := HEADING.fullmatch(name.strip())) and (maximum := maxima[i + 1])
    ]


def _require_pairs(sheet: Sheet, questions: list[Question]) -> None:
    """Raises if a question lacks one of its two columns, since it would be dropped silently."""
    paired = {i for question in questions for i in (question.response, question.column)}
    for i, name in enumerate(sheet.header):
        if i in paired or not (HEADING.fullmatch(name.strip()) or read_mark(name)):
            continue
        # A passage to read has no maximum, and nobody has points for it.
        beside = (read_mark("".join(cells[i + 1 : i + 2])) for _, cells in table_rows(sheet))
        if read_mark(name) or any(mark and mark.points for mark in beside):
            raise TutorTraceError(
                f"{sheet.path}: column {i + 1}, {name[:40]!r}, is half a question. Each has two "
                "columns, headed like '501: its text' and then its points."
            )


def _new_questions(header: list[str]) -> list[Question]:
    """New Quizzes has five columns for each: ItemID, ItemType, the text, EarnedPoints, Status."""
    names = [normalized(name).rstrip("0123456789") for name in header]
    return [
        Question("", i + 3, text=header[i + 2], response=i + 2, id_column=i)
        for i in range(len(header) - 4)
        if (names[i], names[i + 3]) == ("itemid", "earnedpoints")
    ]


def _is_pending(question: Question, cells: list[str]) -> bool:
    if question.id_column is None:
        return False
    return PENDING.search(cells[question.column + 1].replace("_", " ")) is not None


def _raised_points_warnings(
    sheet: Sheet, questions: list[Question], submitted: int | None
) -> list[str]:
    """The heading has today's points, so a full mark from before they were raised looks partial.

    `n correct` still counts it. That is only a hint, since it also counts essays and partial marks.
    """
    counted = find_heading(sheet.header, "n correct")
    if not counted:
        return []
    marks: dict[Question, list[_PositiveMark]] = {q: [] for q in questions if q.maximum}
    for _, cells in table_rows(sheet):
        # Canvas's own times sort as text. Others give no order.
        time = "" if submitted is None else cells[submitted].strip()
        time = time if re.match(r"\d{4}-", time) else ""
        points = {q: mark.points for q in marks if (mark := read_mark(cells[q.column]))}
        full = sum(earned >= (q.maximum or 0) for q, earned in points.items())
        correct = read_mark(cells[counted[0]])
        for question, earned in points.items():
            if earned > 0:
                marks[question].append(
                    _PositiveMark(time, earned, correct is not None and correct.points > full)
                )
    raised = [q.item_id for q in marks if _was_raised(marks[q], q.maximum or 0)]
    if not raised:
        return []
    return [
        f"Warning: the points of the questions {quoted_list(raised)} may have been raised after "
        "some attempts: 'n correct' counts marks below the maximum, which are read as partial "
        "credit. If so, change the earlier full marks in the file to the new maximum."
    ]


def _was_raised(marks: list[_PositiveMark], maximum: float) -> bool:
    """Whether one lower mark was both the highest and the most common before any full mark."""
    change = min((mark.time for mark in marks if mark.points >= maximum), default=None)
    partial = [mark for mark in marks if mark.points < maximum]
    earlier = [mark for mark in partial if change is None or mark.time <= change]
    top = max((mark.points for mark in earlier), default=None)
    at_top = [mark for mark in partial if mark.points == top]
    return 2 * len(at_top) > len(earlier) and all(
        mark.counted_correct and (change is None or mark.time <= change) for mark in at_top
    )


def matches(sheet: Sheet, options: ReadOptions) -> bool:
    return bool(_classic_questions(sheet.header) or _new_questions(sheet.header))


def read(db: duckdb.DuckDBPyConnection, sheet: Sheet, options: ReadOptions) -> Layout:
    questions = _classic_questions(sheet.header) or _new_questions(sheet.header)
    if not questions:
        raise format_error(sheet, Format.CANVAS, "questions of a Student Analysis report")
    if questions[0].id_column is None:
        _require_pairs(sheet, questions)
    first = questions[0].column - 1
    submitted = find_column(sheet, options, "timestamp", ["submitted"])
    if submitted is None:
        submitted = next(iter(columns_like(sheet, WRITTEN_TIME, first)), None)
    title = re.sub(r"(?i)( quiz)? student analysis report.*", "", containers.stem(sheet.path))
    quiz = Quiz(
        sheet=sheet,
        questions=questions,
        item_origin="Canvas's id of each question",
        student=student_column(sheet, options, STUDENT, first),
        submitted=submitted,
        name=options.quiz or title,
        is_pending=_is_pending,
        notes=_raised_points_warnings(sheet, questions, submitted),
    )
    return read_quiz(db, quiz, options)
