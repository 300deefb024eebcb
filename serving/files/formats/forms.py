"""The responses to a quiz in Google Forms or Microsoft Forms, in any of their languages."""

import re
from collections import Counter

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.formats import quiz
from tutortrace.serving.files.formats.converted import table_rows
from tutortrace.serving.files.formats.quiz import Question, Quiz
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.files.tables.columns import normalized
from tutortrace.serving.files.tables.sheet import Sheet

STUDENT = ["username", "email address", "email", "student_id"]
SUBMITTED, STARTED = ["timestamp", "completion time"], ["start time"]
NAMES = {
    normalized(name) for name in [*STUDENT, *SUBMITTED, *STARTED, "total score", "total points"]
}
NEEDS = "marks such as 'Question [Score]' of a quiz"
HEADINGS = {  # of marks and of feedback, with the English word for marks
    "points": re.compile(r"(?P<kind>[^\W\d]+) ?[-:\N{EN DASH}] ?(?P<title>.*)"),  # Microsoft's
    "score": re.compile(r"(?P<title>.*?) ?\[(?P<kind>[^\[\]]+)\]"),  # Google's
}


def find_questions(header: list[str]) -> list[Question]:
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
                questions.append(Question("", i, text=text, response=beside))
        if any(question.response is not None for question in questions):
            return questions
    return questions  # a Google export whose response columns were deleted


def describe(sheet: Sheet, marked: list[Question], options: ReadOptions) -> Quiz:
    name = quiz.quiz_name(sheet, options)
    questions, seen = [], Counter[str]()
    for question in marked:
        title = " ".join((question.text or "").split()) or "Untitled"
        seen[title] += 1
        label = title if seen[title] == 1 else f"{title} ({seen[title]})"
        questions.append(question._replace(item_id=quiz.question_id(name, label)))
    first = max(marked[0].column - 1, 0)
    started, submitted = quiz.time_columns(sheet, options, STARTED, SUBMITTED, first)
    student = quiz.student_column(sheet, options, STUDENT, first)
    for line, cells in table_rows(sheet):
        if cells[student].strip().lower() in ("anonymous", "anonym", "anonyme", "anónimo"):
            raise TutorTraceError(
                f"{sheet.path}, {sheet.LINE} {line}: the response is anonymous. Name a column that "
                "tells students apart with --column student_id=NAME, or remove such rows."
            )
    return Quiz(
        sheet=sheet,
        questions=questions,
        item_origin=f"the quiz {name!r} and the question's text",
        student=student,
        submitted=submitted,
        started=started,
        name=name,
    )
