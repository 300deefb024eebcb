"""A marks grid: a row for each student, and a column for each question."""

import re
from collections import Counter
from dataclasses import replace
from itertools import chain, islice

import duckdb

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.formats import quiz
from tutortrace.serving.files.formats.converted import table_rows
from tutortrace.serving.files.formats.grid import Column, Grid
from tutortrace.serving.files.formats.layout import Layout, format_error
from tutortrace.serving.files.options import Format, ReadOptions
from tutortrace.serving.files.tables.columns import ALIASES, normalized
from tutortrace.serving.files.tables.containers import stem
from tutortrace.serving.files.tables.sheet import TITLE_LINES, Sheet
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
NO_STUDENTS = "rows that are no students, such as statistics"
KEY_ROW = re.compile(r"(answer)?keys?|(correct|right)?(answers?|options?)|solutions?")


def read(db: duckdb.DuckDBPyConnection, sheet: Sheet, options: ReadOptions) -> Layout:
    if options.own_course and not options.quiz:  # a teacher's next grid has the same headings
        options = replace(options, quiz=stem(sheet.path))
    sample = [cells for _, cells in islice(table_rows(sheet), quiz.SAMPLE_ROWS)]
    student, submitted = _student(sheet, options, sample), _submitted(sheet, options)
    maxima, keys = _maxima_and_keys(sheet, student)
    row_number = 0 if student and ROW_NUMBER.fullmatch(normalized(sheet.header[0])) else None
    columns = []
    for i, heading in enumerate(" ".join(name.split()) for name in sheet.header):
        match = WITH_MAXIMUM.fullmatch(heading.translate(ASCII_BRACKETS))
        label = heading[: match.end(1)] if match else heading
        stated = read_mark(match[2] if match else maxima[i] if maxima else "")
        if label and i not in (student, submitted, row_number) and normalized(label) not in NAMES:
            key = keys[i].strip() if keys else ""
            columns.append(Column(i, heading, label, stated.points if stated else None, key))
    rows = (tuple(cells) for _, cells in table_rows(sheet) if cells not in (maxima, keys))
    grid = Grid(sheet, columns, options)
    students = grid.students({row: _label(row, student) for row in rows})
    chosen = {c.position: c for c in grid.questions(students[: quiz.SAMPLE_ROWS], bool(maxima))}
    kept = set(students)
    if not chosen:
        raise format_error(sheet, Format.MATRIX, "column of marks, or row 'Key' for chosen options")
    questions = [
        quiz.Question(
            quiz.question_id(options.quiz, c.label) if options.quiz else shortened(c.label),
            i,
            c.maximum,
        )
        for i, c in chosen.items()
    ]
    for item_id, count in Counter(question.item_id for question in questions).items():
        if count > 1:
            raise TutorTraceError(f"{sheet.path} has {count} columns {item_id!r}. Name each once.")

    def read_cell(question: quiz.Question, cells: list[str]) -> quiz.Cell:
        column = chosen[question.column]
        option = cells[column.position].strip() if column.key else ""
        return quiz.Cell(
            question.item_id, column.mark(cells), None, False, "" if is_blank(option) else option
        )

    export = quiz.Quiz(
        sheet=sheet,
        questions=questions,
        item_origin="the columns' names" + (f", after {options.quiz!r}" if options.quiz else ""),
        student=student,
        submitted=submitted,
        name=options.quiz,
        is_grid=True,
        read_cell=read_cell,
        skip_reason=lambda cells: None if tuple(cells) in kept else NO_STUDENTS,
        ignored=grid.ignored,
    )
    return quiz.read_quiz(db, export, options)


def _label(row: tuple[str, ...], student: int | None) -> str:
    """The student's id. A row of totals may have its label in another column."""
    student_id = "" if student is None else row[student].strip()
    return student_id or next(filter(is_summary, row), "")


def _maxima_and_keys(sheet: Sheet, student: int | None) -> tuple[list[str], list[str]]:
    """The rows of maximum marks and of right options, if any, above or below the header."""
    top = [cells for *_, cells in islice(sheet.source.all_records(), TITLE_LINES)]
    header = sheet.source.header
    kept = [i for i, name in enumerate(header) if name not in sheet.ignored_columns]
    above = [
        [*row, *[""] * len(header)] for row in top[: top.index(header) if header in top else 0]
    ]
    maxima: list[str] = []
    keys: list[str] = []
    rows = chain(
        ([row[i] for i in kept] for row in above), (cells for _, cells in table_rows(sheet))
    )
    for number, cells in enumerate(rows if student is not None else ()):
        labels = [normalized(label) for label in cells[: (student or 0) + 1]]
        letters = sum(len(cell.strip()) == 1 and cell.strip().isalpha() for cell in cells)
        is_bare_key = number <= len(above) and not any(labels) and letters > 1
        if any(map(MAXIMUM_ROW.fullmatch, labels)):
            maxima = maxima or cells
        elif is_bare_key or any(map(KEY_ROW.fullmatch, labels[-1:] if labels[-1] else labels)):
            if keys and keys != cells:
                raise TutorTraceError(
                    f"{sheet.path} has two rows of keys. Keep one version a file."
                )
            keys = cells
    return maxima, keys


def _student(sheet: Sheet, options: ReadOptions, sample: list[list[str]]) -> int | None:
    """Returns the column of student ids: a known one, or else the first that is not a row number.

    Returns None for a grid that holds only marks.
    """
    names = [normalized(name) for name in sheet.header]
    if any(PERSONAL.fullmatch(name) for name in names):
        return quiz.student_column(sheet, options, STUDENT, len(names))
    if (column := quiz.find_column(sheet, options, "student_id", STUDENT)) is not None:
        return column
    values = [{row[i].strip() for row in sample if not is_blank(row[i])} for i in range(len(names))]
    numbers = [mark.points for mark in map(read_mark, values[0]) if mark]
    is_marks = len(values[0]) == len(numbers) < len(sample) and all(0 <= n <= 1 for n in numbers)
    is_row_number = ROW_NUMBER.fullmatch(names[0]) and 2 * len(numbers) > len(values[0])
    marks_began, ids = is_marks, []
    for i in range(1, len(names)) if is_marks or is_row_number else ():
        marks = [mark.points for mark in map(read_mark, values[i]) if mark]
        is_text = 2 * len(marks) <= len(values[i])
        if OTHER_ID.fullmatch(names[i]) or (is_text and not marks_began):
            ids += [i] if len(values[i]) >= DISTINCT * len(sample) else []
        marks_began |= not is_text and min(marks) <= 1
    return max(reversed(ids), key=lambda i: len(values[i]), default=None if is_marks else 0)


def _submitted(sheet: Sheet, options: ReadOptions) -> int | None:
    if (column := quiz.find_column(sheet, options, "timestamp", SUBMITTED)) is not None:
        return column
    times = quiz.columns_like(sheet, quiz.WRITTEN_TIME, len(sheet.header))
    return next((i for i in times if SUBMISSION.search(sheet.header[i])), None)
