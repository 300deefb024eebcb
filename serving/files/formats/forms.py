"""The responses to a quiz in Google Forms or Microsoft Forms, in any of their languages."""

import re
from collections import Counter

import duckdb

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.attempts import (
    WRITTEN_TIME,
    Question,
    Quiz,
    columns_like,
    find_column,
    question_id,
    quiz_name,
    read_quiz,
    student_column,
)
from tutortrace.serving.files.columns import (
    plain,
)
from tutortrace.serving.files.converted import table_rows
from tutortrace.serving.files.layout import (
    Layout,
    not_this_format,
)
from tutortrace.serving.files.options import Format, ReadOptions
from tutortrace.serving.files.sheet import Sheet

STUDENT = ["username", "email address", "email", "student_id"]
SUBMITTED, STARTED = ["timestamp", "completion time"], ["start time"]
NAMES = {plain(name) for name in [*STUDENT, *SUBMITTED, *STARTED, "total score", "total points"]}
GOOGLE = re.compile(r"(?P<title>.*) \[(?P<kind>[^\[\]]+)\]")
MICROSOFT = re.compile(r"(?P<kind>[^\W\d]+) ?[-:\N{EN DASH}] (?P<title>.*)")


def _marked(header: list[str]) -> list[tuple[int, int]]:
    """The columns of each question's responses and marks.

    The marks stand under `Title [Score]` or `Points - Title`. In another language the word is not
    known, but they follow the responses and come before the feedback.
    """
    names = [" ".join(name.split()) for name in header]
    parts = [MICROSOFT.fullmatch(name) for name in names], [GOOGLE.fullmatch(n) for n in names]
    pairs = []
    for i, name in enumerate(names):
        for found, word in zip(parts, ("points", "score"), strict=True):
            beside = {
                j: match["kind"].lower()
                for j in (i + 1, i + 2, i - 1)
                if 0 <= j < len(names)
                and (match := found[j])
                and match["title"].lower() == name.lower()
            }
            named = [j for j, kind in beside.items() if kind == word]
            if named or {i + 1, i + 2} <= beside.keys():
                pairs.append((i, (named or [i + 1])[0]))
                break
    return pairs


def matches(sheet: Sheet, options: ReadOptions) -> bool:
    return bool(_marked(sheet.header))


def read(db: duckdb.DuckDBPyConnection, sheet: Sheet, options: ReadOptions) -> Layout:
    marked = _marked(sheet.header)
    if not marked:
        raise not_this_format(sheet, Format.FORMS, "marks such as 'Question [Score]' of a quiz")
    name, notes = quiz_name(sheet, options)
    questions, seen = [], Counter[str]()
    for response, column in marked:
        title = " ".join(sheet.header[response].split())
        seen[title] += 1
        label = title if seen[title] == 1 else f"{title} ({seen[title]})"
        text = sheet.header[response]
        questions.append(Question(question_id(name, label), column, text=text, response=response))
    submitted = find_column(sheet, options, "timestamp", SUBMITTED)
    started = find_column(sheet, options, "shown_at", STARTED)
    if submitted is None and (times := columns_like(sheet, WRITTEN_TIME, marked[0][0])[:2]):
        started, submitted = times[0] if len(times) > 1 else None, times[-1]
    student = student_column(sheet, options, STUDENT, marked[0][0])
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
