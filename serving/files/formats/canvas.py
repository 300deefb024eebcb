"""The Student Analysis report of a Canvas quiz, classic or new."""

import re

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.formats import quiz
from tutortrace.serving.files.formats.canvas_marks import MarkCorrections
from tutortrace.serving.files.formats.converted import table_rows
from tutortrace.serving.files.formats.quiz import Cell, Question, Quiz
from tutortrace.serving.files.options import ReadOptions
from tutortrace.serving.files.tables import containers
from tutortrace.serving.files.tables.columns import find_heading
from tutortrace.serving.files.tables.sheet import Sheet
from tutortrace.serving.files.values.marks import read_mark

STUDENT = ["id", "sis_id"]
NAMES = {"name", "id", "sisid", "section", "submitted", "attempt", "itemid", "earnedpoints"}
NEEDS = "questions of a Student Analysis report"
HEADING = re.compile(r"(\d+):\s*(.*)", re.DOTALL)
PENDING = re.compile(
    r"\b(not(?! attempted| answered)|ungraded|pending|needs|waiting|awaiting)\b", re.IGNORECASE
)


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
    return [
        Question("", i + 3, text=header[i + 2], response=i + 2, other_columns=(i,))
        for i in quiz.column_blocks(header, ["itemid", None, None, "earnedpoints", None])
    ]


def _new_cell(question: Question, cells: list[str]) -> Cell:
    cell = quiz.plain_cell(question, cells)._replace(
        item_id=cells[question.other_columns[0]].strip()
    )
    is_pending = PENDING.search(cells[question.column + 1].replace("_", " "))
    return cell._replace(mark=quiz.PENDING_MARK) if is_pending else cell


def _total_points(sheet: Sheet) -> float | None:
    columns = find_heading(sheet.header, "PointsPossible")
    marks = (read_mark(cells[i]) for i in columns for _, cells in table_rows(sheet))
    return max((mark.points for mark in marks if mark), default=None)


def find_questions(header: list[str]) -> list[Question]:
    return _classic_questions(header) or _new_questions(header)


def describe(sheet: Sheet, questions: list[Question], options: ReadOptions) -> Quiz:
    read_cell = _new_cell
    first = questions[0].column - 1
    submitted = quiz.find_column(sheet, options, "timestamp", ["submitted"])
    if submitted is None:
        submitted = next(iter(quiz.columns_like(sheet, quiz.WRITTEN_TIME, first)), None)
    if not questions[0].other_columns:
        _require_pairs(sheet, questions)
        read_cell = MarkCorrections(sheet, questions, submitted, options).cell
    title = re.sub(r"(?i)( quiz)? student analysis report.*", "", containers.stem(sheet.path))
    ignored = [q.item_id for q in questions if q.item_id in options.ignore]
    return Quiz(
        sheet=sheet,
        questions=[q for q in questions if q.item_id not in ignored],
        item_origin="Canvas's id of each question",
        student=quiz.student_column(sheet, options, STUDENT, first),
        submitted=submitted,
        name=options.quiz or title,
        has_global_ids=True,
        total_points=_total_points(sheet),
        read_cell=read_cell,
        ignored=ignored,
    )
