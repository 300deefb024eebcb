"""The results of a Blackboard test, downloaded by user: six columns for each question."""

from tutortrace.serving.files.formats import quiz
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.files.tables.sheet import Sheet

NAMES = {"username", "questionid1", "possiblepoints1", "autoscore1"}
NEEDS = "columns such as 'Auto Score 1'"
BLOCK = ["question", "answer", "possiblepoints", "autoscore", "manualscore"]


def find_questions(header: list[str]) -> list[quiz.Question]:
    starts = quiz.column_blocks(header, BLOCK)
    return [
        quiz.Question("", i + 3, response=i + 1, other_columns=(i, i + 2, i + 4)) for i in starts
    ]


def describe(sheet: Sheet, questions: list[quiz.Question], options: ReadOptions) -> quiz.Quiz:
    name, titles = quiz.quiz_name(sheet, options), [q.other_columns[0] for q in questions]

    def read_cell(question: quiz.Question, cells: list[str]) -> quiz.Cell:
        """A question's number is only its place in this attempt, so its text is its id."""
        place = question.other_columns[0]
        text, response, possible, automatic, manual = map(str.strip, cells[place : place + 5])
        count = sum(cells[i].strip() == text for i in titles if i <= place)
        label = (text or "Untitled") + (f" ({count})" if count > 1 else "")
        is_empty = response.lower() in ("", "<unanswered>")
        points = manual or automatic or ("0" if is_empty else quiz.PENDING_MARK)
        mark = f"{points}/{possible}" if possible else ""
        return quiz.Cell(quiz.question_id(name, label), mark, text, is_empty)

    return quiz.Quiz(
        sheet=sheet,
        questions=questions,
        item_origin=f"the quiz {name!r} and the question's text",
        student=quiz.student_column(sheet, options, ["username"], titles[0]),
        name=name,
        read_cell=read_cell,
    )
