"""The Grades report of a Moodle quiz, in any of its languages."""

import re
from collections import Counter

import duckdb

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.formats.layout import Layout, format_error
from tutortrace.serving.files.formats.quiz import (
    Question,
    Quiz,
    question_id,
    quiz_name,
    read_quiz,
    student_column,
    time_columns,
)
from tutortrace.serving.files.options import Format, ReadOptions
from tutortrace.serving.files.tables.columns import normalized
from tutortrace.serving.files.tables.sheet import Sheet

STUDENT = ["email address", "email", "username", "id number", "student_id", "user_id", "id"]
SUBMITTED, STARTED = ["completed"], ["started", "started on"]
NAMES = {
    normalized(name) for name in [*STUDENT, *SUBMITTED, *STARTED, "first name", "state", "status"]
}
# Q. 1 /2.00, F 1 /2,00
QUESTION = re.compile(r"[^\W\d_]{1,10}[. ]+(\d[\w.]{0,15}) ?/ ?(\d+(?:[.,]\d+)?)")


def _headings(sheet: Sheet) -> dict[int, re.Match[str]]:
    names = enumerate(" ".join(name.split()) for name in sheet.header)
    return {i: match for i, name in names if (match := QUESTION.fullmatch(name))}


def matches(sheet: Sheet, options: ReadOptions) -> bool:
    return bool(_headings(sheet))


def read(db: duckdb.DuckDBPyConnection, sheet: Sheet, options: ReadOptions) -> Layout:
    headings = _headings(sheet)
    if not headings:
        raise format_error(sheet, Format.MOODLE, "marks such as 'Q. 1 /1.00' of a Grades report")
    for number, count in Counter(match[1] for match in headings.values()).items():
        if count > 1:
            raise TutorTraceError(
                f"{sheet.path} has question {number} twice. Keep one quiz a file."
            )
    name, notes = quiz_name(sheet, options)
    started, submitted = time_columns(sheet, options, STARTED, SUBMITTED, min(headings))
    questions = [
        Question(question_id(name, f"Q. {match[1]}"), i, float(match[2].replace(",", ".")))
        for i, match in headings.items()
    ]
    quiz = Quiz(
        sheet=sheet,
        questions=questions,
        item_origin=f"the quiz and the question's number, such as {questions[0].item_id!r}",
        student=student_column(sheet, options, STUDENT, min(headings)),
        submitted=submitted,
        started=started,
        name=name,
        notes=notes,
    )
    return read_quiz(db, quiz, options)
