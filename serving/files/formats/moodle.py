"""The Grades report of a Moodle quiz, in any of its languages."""

import re
from collections import Counter

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.formats import quiz
from tutortrace.serving.files.formats.quiz import Question, Quiz
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.files.tables.columns import normalized
from tutortrace.serving.files.tables.sheet import Sheet

STUDENT = ["email address", "email", "username", "id number", "student_id", "user_id", "id"]
SUBMITTED, STARTED = ["completed"], ["started", "started on"]
NAMES = {
    normalized(name) for name in [*STUDENT, *SUBMITTED, *STARTED, "first name", "state", "status"]
}
NEEDS = "marks such as 'Q. 1 /1.00' of a Grades report"
# Q. 1 /2.00, F 1 /2,00
QUESTION = re.compile(r"[^\W\d_]{1,10}[. ]+(\d[\w.]{0,15}) ?/ ?(\d+(?:[.,]\d+)?)")


def find_questions(header: list[str]) -> list[Question]:
    headings = enumerate(QUESTION.fullmatch(" ".join(name.split())) for name in header)
    return [
        Question(match[1], i, float(match[2].replace(",", "."))) for i, match in headings if match
    ]


def describe(sheet: Sheet, questions: list[Question], options: ReadOptions) -> Quiz:
    for number, count in Counter(question.item_id for question in questions).items():
        if count > 1:
            raise TutorTraceError(
                f"{sheet.path} has question {number} twice. Keep one quiz a file."
            )
    name, first = quiz.quiz_name(sheet, options), questions[0].column
    started, submitted = quiz.time_columns(sheet, options, STARTED, SUBMITTED, first)
    questions = [q._replace(item_id=quiz.question_id(name, f"Q. {q.item_id}")) for q in questions]
    return Quiz(
        sheet=sheet,
        questions=questions,
        item_origin=f"the quiz and the question's number, such as {questions[0].item_id!r}",
        student=quiz.student_column(sheet, options, STUDENT, first),
        submitted=submitted,
        started=started,
        name=name,
    )
