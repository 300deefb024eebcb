"""A marks grid: a row for each student, and a column for each question."""

import re
from collections import Counter
from itertools import islice

import duckdb

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.formats.converted import table_rows
from tutortrace.serving.files.formats.layout import Layout, format_error
from tutortrace.serving.files.formats.quiz import (
    SAMPLE_ROWS,
    Question,
    Quiz,
    find_column,
    question_id,
    read_quiz,
    student_column,
)
from tutortrace.serving.files.options import Format, ReadOptions
from tutortrace.serving.files.tables.columns import ALIASES, normalized
from tutortrace.serving.files.tables.sheet import Sheet
from tutortrace.serving.files.values.marks import is_blank, read_mark
from tutortrace.serving.files.values.names import is_summary, shortened

STUDENT = [
    "student_id",
    *ALIASES["student_id"],
    "pupil_id",
    "id",
    "email",
    "email address",
    "username",
]
SUBMITTED = ["timestamp", *ALIASES["timestamp"], "date"]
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
MAXIMUM_ROW = re.compile(
    r"max(imum)?(points|marks?|score)|maximum|pointspossible|outof|marksavailable"
)


def matches(sheet: Sheet, options: ReadOptions) -> bool:
    """Never, since too many other tables look like one."""
    return False


def read(db: duckdb.DuckDBPyConnection, sheet: Sheet, options: ReadOptions) -> Layout:
    sample = [cells for _, cells in islice(table_rows(sheet), SAMPLE_ROWS)]
    student = _student(sheet, options, sample)
    submitted = find_column(sheet, options, "timestamp", SUBMITTED)
    labels = range(student + 1) if student is not None else range(0)

    def skip_reason(cells: list[str]) -> str | None:
        stated = any(MAXIMUM_ROW.fullmatch(normalized(cells[i])) for i in labels)
        return "rows of maximum marks" if stated else None

    maxima = next((cells for _, cells in table_rows(sheet) if skip_reason(cells)), None)
    rows = [
        cells for cells in sample if not skip_reason(cells) and not is_summary(cells[student or 0])
    ]
    questions = []
    for i, heading in enumerate(" ".join(name.split()) for name in sheet.header):
        found = WITH_MAXIMUM.fullmatch(heading)
        label = found[1] if found else heading
        if i in (student, submitted) or not _holds_marks(label, [row[i] for row in rows]):
            continue
        stated = read_mark(found[2] if found else maxima[i] if maxima else "")
        if not stated and not options.max_points:
            _require_fractions(sheet, label, [row[i] for row in rows])
        item_id = question_id(options.quiz, label) if options.quiz else shortened(label)
        questions.append(Question(item_id, i, stated.points if stated else None))
    if not questions:
        raise format_error(sheet, Format.MATRIX, "column of marks")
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
        skip_reason=skip_reason,
    )
    return read_quiz(db, quiz, options)


def _student(sheet: Sheet, options: ReadOptions, sample: list[list[str]]) -> int | None:
    """A known column, or else the first. A grid of marks alone has none."""
    if any(PERSONAL.fullmatch(normalized(name)) for name in sheet.header):
        return student_column(sheet, options, STUDENT, len(sheet.header))
    found = find_column(sheet, options, "student_id", STUDENT)
    firsts = {row[0].strip() for row in sample if not is_blank(row[0])}
    only_marks = firsts <= {"0", "1", "0.0", "1.0"} and len(firsts) < len(sample)
    return found if found is not None or only_marks else 0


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
                "If it is no question, remove it."
            )
