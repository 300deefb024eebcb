"""The responses to a quiz in Google Forms or Microsoft Forms, in any of their languages."""

import re
from collections import Counter
from typing import NamedTuple

import duckdb

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.formats.converted import table_rows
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

STUDENT = ["username", "email address", "email", "student_id"]
SUBMITTED, STARTED = ["timestamp", "completion time"], ["start time"]
NAMES = {
    normalized(name) for name in [*STUDENT, *SUBMITTED, *STARTED, "total score", "total points"]
}
HEADINGS = {  # of marks and of feedback, with the English word for marks
    "points": re.compile(r"(?P<kind>[^\W\d]+) ?[-:\N{EN DASH}] ?(?P<title>.*)"),  # Microsoft's
    "score": re.compile(r"(?P<title>.*?) ?\[(?P<kind>[^\[\]]+)\]"),  # Google's
}


class _QuestionColumns(NamedTuple):
    title: str
    marks: int
    responses: int | None


def _question_columns(header: list[str]) -> list[_QuestionColumns]:
    """The marks stand under `Title [Score]` or `Points - Title`.

    In other languages, they are found by their place between the responses and the feedback.
    """
    names = [" ".join(name.split()) for name in header]
    lowered = dict(enumerate(name.lower() for name in names))
    for word, heading in HEADINGS.items():
        matched = {i: match for i, name in enumerate(names) if (match := heading.fullmatch(name))}
        titles = {i: match["title"].lower() for i, match in matched.items()}
        questions = []
        for i, title in titles.items():
            beside = next((j for j in (i - 1, i + 1) if lowered.get(j) == title), None)
            is_between = beside == i - 1 and titles.get(i + 1) == title
            if matched[i]["kind"].lower() == word or is_between:
                text = matched[i]["title"] if beside is None else header[beside]
                questions.append(_QuestionColumns(text, i, beside))
        if any(question.responses is not None for question in questions):
            return questions
    return questions  # a Google export whose response columns were deleted


def matches(sheet: Sheet, options: ReadOptions) -> bool:
    return bool(_question_columns(sheet.header))


def read(db: duckdb.DuckDBPyConnection, sheet: Sheet, options: ReadOptions) -> Layout:
    marked = _question_columns(sheet.header)
    if not marked:
        raise format_error(sheet, Format.FORMS, "marks such as 'Question [Score]' of a quiz")
    name, notes = quiz_name(sheet, options)
    questions, seen = [], Counter[str]()
    for text, column, response in marked:
        title = " ".join(text.split()) or "Untitled"
        seen[title] += 1
        label = title if seen[title] == 1 else f"{title} ({seen[title]})"
        questions.append(Question(question_id(name, label), column, text=text, response=response))
    first = max(marked[0].marks - 1, 0)
    started, submitted = time_columns(sheet, options, STARTED, SUBMITTED, first)
    student = student_column(sheet, options, STUDENT, first)
    for line, cells in table_rows(sheet):
        if cells[student].strip().lower() in ("anonymous", "anonym", "anonyme", "anónimo"):
            raise TutorTraceError(
                f"{sheet.path}, {sheet.LINE} {line}: the response is anonymous. Name a column that "
                "tells students apart with --column student_id=NAME, or remove such rows."
            )
    quiz = Quiz(
        sheet=sheet,
        questions=questions,
        item_origin=f"the quiz {name!r} and the question's text",
        student=student,
        submitted=submitted,
        started=started,
        name=name,
        notes=notes,
    )
    return read_quiz(db, quiz, options)
