"""A marks grid: a row for each student, and a column for each question."""

import re
from collections import Counter
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import duckdb

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.formats.converted import table_rows
from tutortrace.serving.files.formats.grid_statistics import StatisticsFinder
from tutortrace.serving.files.formats.layout import Layout, format_error
from tutortrace.serving.files.formats.quiz import (
    SAMPLE_ROWS,
    WRITTEN_TIME,
    Question,
    Quiz,
    columns_like,
    find_column,
    question_id,
    read_quiz,
    student_column,
)
from tutortrace.serving.files.options import Format, ReadOptions
from tutortrace.serving.files.tables.columns import ALIASES, normalized, quoted_list
from tutortrace.serving.files.tables.containers import stem
from tutortrace.serving.files.tables.sheet import Sheet
from tutortrace.serving.files.values.marks import is_blank, read_mark
from tutortrace.serving.files.values.names import is_summary, shortened

STUDENT = [
    *("student_id", *ALIASES["student_id"], "pupil_id", "id"),
    *("email", "email address", "username"),
]
SUBMITTED = ["timestamp", *ALIASES["timestamp"], "date"]
SUBMISSION = re.compile(r"submi|complet|finish", re.IGNORECASE)  # in a column of times
ROW_NUMBER = re.compile(r"|unnamed0|index|x|no?|nr|row(id|number)?|rownames?")
OTHER_ID = re.compile(r"(person|participant|respondent|examinee|candidate|subject|s)(id|number)?")
DISTINCT = 0.5  # a column of ids has at least this many values for each row
PERSONAL = re.compile(
    r"(first|last|full|given|family|student|pupil|sur|fore|vor|nach)?name|pupil|nom(bre)?"
)
NOT_QUESTIONS = re.compile(
    r"(sis)?(user|login)?id|class|section|group|year|age|gender|sex|grade|score|marks?|rank"
    r"|percent(age)?|comments?|notes?|attempt|total(score|marks|points)?|"
)
NAMES = {normalized(name) for name in [*STUDENT, "name", "first name", "last name", "surname"]}
WITH_MAXIMUM = re.compile(  # Q1 /2, Q1 (out of 2), Q1 [2 marks]
    r"(.+?)(?: +/ ?| ?[(\[](?:/ ?|out of |max:? ?)"
    r"|(?<=[^\W\d]\d)/|(?<=[^\W\d]\d\d)/| ?[(\[](?=[\d.,]+ ?[mp]))"
    r"(\d+(?:[.,]\d+)?) ?(?:marks?|points?|pts?)?[)\]]?",
    re.IGNORECASE,
)
ASCII_BRACKETS = {ord(sign) + 0xFEE0: sign for sign in "()[]/"}  # from their full-width forms
MAXIMUM_ROW = re.compile(
    r"max(imum)?(points|marks?|score)|maximum|pointspossible|outof|marksavailable"
)


class _Column(NamedTuple):
    position: int
    label: str  # its heading, without the maximum
    maximum: float | None


def matches(sheet: Sheet, options: ReadOptions) -> bool:
    """A grid is never detected, since too many other tables look like one."""
    return False


def read(db: duckdb.DuckDBPyConnection, sheet: Sheet, options: ReadOptions) -> Layout:
    if options.own_course and not options.quiz:  # a teacher's next grid has the same headings
        options = replace(options, quiz=stem(sheet.path))
    sample = [cells for _, cells in islice(table_rows(sheet), SAMPLE_ROWS)]
    student = _student(sheet, options, sample)
    submitted = _submitted(sheet, options)
    skipped: dict[tuple[str, ...], str] = {}  # rows that are not students, with the reason
    maxima, notes = None, []
    finder = StatisticsFinder(len(sheet.header), sum(1 for _ in table_rows(sheet)), student)
    for _, cells in table_rows(sheet):
        labels = () if student is None else cells[: student + 1]
        if any(MAXIMUM_ROW.fullmatch(normalized(label)) for label in labels):
            skipped[tuple(cells)], maxima = "rows of maximum marks", maxima or cells
        elif finder.is_statistics(cells):
            skipped[tuple(cells)] = "rows of statistics"
            if not is_summary(label := finder.label(cells)):
                notes.append(f"Warning: the row {label!r} is taken for statistics, not a student.")
    rows = [cells for cells in sample if tuple(cells) not in skipped]
    row_number = 0 if student and ROW_NUMBER.fullmatch(normalized(sheet.header[0])) else None
    columns = _mark_columns(sheet, rows, maxima, {student, submitted, row_number})
    if not options.max_points:
        columns, dropped = _with_stated_points(columns)
        notes += dropped
    if not columns:
        raise format_error(sheet, Format.MATRIX, "column of marks")
    questions = []
    for i, label, maximum in columns:
        if maximum is None and not options.max_points:
            _require_fractions(sheet, label, [row[i] for row in rows])
        item_id = question_id(options.quiz, label) if options.quiz else shortened(label)
        questions.append(Question(item_id, i, maximum))
    for item_id, count in Counter(question.item_id for question in questions).items():
        if count > 1:
            raise TutorTraceError(f"{sheet.path} has {count} columns {item_id!r}. Name each once.")
    quiz = Quiz(
        sheet=sheet,
        questions=questions,
        item_origin="the columns' names"
        + ("" if options.quiz else "; --quiz keeps them apart from those of other grids"),
        student=student,
        submitted=submitted,
        name=options.quiz,
        is_grid=True,
        skip_reason=lambda cells: skipped.get(tuple(cells)),
        notes=notes + _odd_heading_warnings([column.label for column in columns]),
    )
    return read_quiz(db, quiz, options)


def _student(sheet: Sheet, options: ReadOptions, sample: list[list[str]]) -> int | None:
    """Returns the column of student ids: a known one, or else the first that is not a row number.

    Returns None for a grid that holds only marks.
    """
    names = [normalized(name) for name in sheet.header]
    if any(PERSONAL.fullmatch(name) for name in names):
        return student_column(sheet, options, STUDENT, len(names))
    if (column := find_column(sheet, options, "student_id", STUDENT)) is not None:
        return column
    values = [{row[i].strip() for row in sample if not is_blank(row[i])} for i in range(len(names))]
    numbers = [mark.points for mark in map(read_mark, values[0]) if mark]
    is_marks = len(values[0]) == len(numbers) < len(sample) and all(0 <= n <= 1 for n in numbers)
    is_row_number = ROW_NUMBER.fullmatch(names[0]) and 2 * len(numbers) > len(values[0])
    marks_began = is_marks
    for i in range(1, len(names)) if is_marks or is_row_number else ():
        if NOT_QUESTIONS.fullmatch(names[i]):
            continue
        is_text = 2 * sum(read_mark(value) is None for value in values[i]) >= len(values[i])
        is_id = OTHER_ID.fullmatch(names[i]) or (is_text and not marks_began)
        if is_id and len(values[i]) >= DISTINCT * len(sample):
            return i
        marks_began |= not is_text
    return None if is_marks else 0


def _submitted(sheet: Sheet, options: ReadOptions) -> int | None:
    if (column := find_column(sheet, options, "timestamp", SUBMITTED)) is not None:
        return column
    times = columns_like(sheet, WRITTEN_TIME, len(sheet.header))
    return next((i for i in times if SUBMISSION.search(sheet.header[i])), None)


def _mark_columns(
    sheet: Sheet, rows: list[list[str]], maxima: list[str] | None, taken: set[int | None]
) -> list[_Column]:
    columns = []
    for i, heading in enumerate(" ".join(name.split()) for name in sheet.header):
        match = WITH_MAXIMUM.fullmatch(heading.translate(ASCII_BRACKETS))
        label = heading[: match.end(1)] if match else heading
        if i not in taken and _holds_marks(label, [row[i] for row in rows]):
            stated = read_mark(match[2] if match else maxima[i] if maxima else "")
            columns.append(_Column(i, label, stated.points if stated else None))
    return columns


def _with_stated_points(columns: list[_Column]) -> tuple[list[_Column], list[str]]:
    """Where some columns state their points, the others are questions only if numbered alike."""
    series = {_series(column.label) for column in columns if column.maximum is not None}
    others = [column.label for column in columns if _series(column.label) not in series]
    if not series or not others:
        return columns, []
    level = "Warning: columns" if any("#" in _series(label) for label in others) else "Columns"
    return [column for column in columns if column.label not in others], [
        f"{level} that state no points are not questions: {quoted_list(others)}. "
        "If they are, give --max-points N."
    ]


def _series(label: str) -> str:
    """The same for Q1, Q2 and Q3b."""
    return re.sub(r"\d.*", "#", label.casefold())


def _odd_heading_warnings(labels: list[str]) -> list[str]:
    """A column of 0 and 1 beside numbered questions is often a fact about the student."""
    unnumbered = [label for label in labels if "#" not in _series(label)]
    if not 0 < 2 * len(unnumbered) < len(labels):
        return []
    return [
        f"Warning: besides the numbered columns, these are read as questions: "
        f"{quoted_list(unnumbered)}. Leave out any that is none with --ignore NAME."
    ]


def _holds_marks(label: str, cells: list[str]) -> bool:
    name = normalized(label)
    if is_summary(label) or name in NAMES or NOT_QUESTIONS.fullmatch(name):
        return False
    filled = [cell for cell in cells if not is_blank(cell)]
    return not filled or any(map(read_mark, filled))


def _require_fractions(sheet: Sheet, label: str, cells: list[str]) -> None:
    """In a column of marks out of 5, a 1 is not a right answer, even if the 5s are skipped."""
    for mark in filter(None, map(read_mark, cells)):
        if mark.points > 1 and mark.maximum is None:
            raise TutorTraceError(
                f"{sheet.path}: the column {label!r} holds {mark.points:g}, and has no maximum. "
                f"Head it like '{label} /5', add a row 'Max points', or give --max-points N. "
                f"If it is no question, give --ignore {label!r}."
            )
