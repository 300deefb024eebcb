"""ZipGrade's full export: each question's chosen option, key, points and mark."""

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.formats import quiz
from tutortrace.serving.files.formats.converted import table_rows
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.files.tables.columns import normalized
from tutortrace.serving.files.tables.sheet import Sheet
from tutortrace.serving.files.values.names import comparison_key, is_summary

NAMES = {"stu1", "prikey1", "points1", "mark1"}
NEEDS = "columns such as 'PriKey1'"


def find_questions(header: list[str]) -> list[quiz.Question]:
    return [
        quiz.Question(f"Q{normalized(header[i])[3:]}", i + 2, None, None, i, (i + 1, i + 3))
        for i in quiz.column_blocks(header, ["stu", "prikey", "points", "mark"])
    ]


def describe(sheet: Sheet, questions: list[quiz.Question], options: ReadOptions) -> quiz.Quiz:
    """Each version of a paper has its own items, since it may order them differently."""
    names = [normalized(heading) for heading in sheet.header]

    def value(column: str, cells: list[str]) -> str:
        return cells[names.index(column)].strip() if column in names else ""

    written = sorted({value("quizname", cells) for _, cells in table_rows(sheet)} - {""})
    titles = [*{comparison_key(t): t for t in written if not is_summary(t)}.values()]
    if len(titles) > 1:
        choices = ", or ".join(f"--where {'QuizName=' + title!r}" for title in titles)
        raise TutorTraceError(f"{sheet.path} holds several quizzes. Give {choices}.")
    name = options.quiz or (titles[0] if titles else quiz.quiz_name(sheet, options))

    def read_cell(question: quiz.Question, cells: list[str]) -> quiz.Cell:
        option, key, points, mark = map(str.strip, cells[question.column - 2 : question.column + 2])
        version = value("keyversion", cells)
        label = f"version {version}, {question.item_id}" if version else question.item_id
        # The export has no maximum. The mark C is full, and X is wrong.
        share = {"C": f"{points}/{points}", "X": "0/1"}.get(mark.upper(), points) if key else ""
        return quiz.Cell(quiz.question_id(name, label), share, None, not option, option)

    return quiz.Quiz(
        sheet=sheet,
        questions=questions,
        item_origin=f"the quiz {name!r}, the key's version and the question's number",
        student=quiz.student_column(sheet, options, ["studentid", "zipgradeid", "customid"], 0),
        name=name,
        read_cell=read_cell,
    )
