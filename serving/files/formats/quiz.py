"""What quiz exports share: a row for each attempt, and a column of marks for each question."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import duckdb

from tutortrace.schemas import limits
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.records import Item
from tutortrace.serving.files.formats.converted import (
    AnswerRow,
    Entries,
    convert,
    has_extra_cells,
    table_rows,
)
from tutortrace.serving.files.formats.layout import Layout, QuizName, other_columns
from tutortrace.serving.files.formats.maxima import settle_maxima
from tutortrace.serving.files.options import Blanks, ReadOptions
from tutortrace.serving.files.tables import containers
from tutortrace.serving.files.tables.columns import (
    match_columns,
    missing_column_error,
    normalized,
)
from tutortrace.serving.files.tables.sheet import Sheet
from tutortrace.serving.files.values.cells import guarded
from tutortrace.serving.files.values.marks import is_blank, read_mark
from tutortrace.serving.files.values.names import is_summary, shortened

SAMPLE_ROWS = 200  # rows examined to recognise a column by its values
EMAIL = re.compile(r"[^@\s]+@[^@\s]+\.\w+")
WRITTEN_TIME = re.compile(r"(?=.*\d:\d\d).*(\d{4}|\d[/.]\d+[/.]\d).*")
ABSENT = ("abs", "absent", "ex", "excused", "exempt")
BLANK, NOT_SHOWN, UNMARKED = "blank", "questions not shown", "answers without a mark"
PENDING_MARK = "--"  # as Google Forms writes it


class Question(NamedTuple):
    item_id: str
    column: int  # of its marks
    maximum: float | None = None  # by default, the mark's own, or else that of --max-points
    text: str | None = None
    response: int | None = None  # the column of the student's response
    other_columns: tuple[int, ...] = ()  # that its format reads too


class Cell(NamedTuple):
    """What one attempt has for one question."""

    item_id: str
    mark: str
    text: str | None  # of the question
    is_empty: bool  # the export has a place for the response, and there is none
    option: str = ""  # that the student chose


def plain_cell(question: Question, cells: list[str]) -> Cell:
    is_empty = question.response is not None and not cells[question.response].strip()
    return Cell(question.item_id, cells[question.column], question.text, is_empty)


@dataclass(frozen=True, kw_only=True)
class Quiz:
    """The layout of a quiz export. Numbers are positions of columns."""

    sheet: Sheet
    questions: list[Question]
    item_origin: str  # how item ids are made, in words
    student: int | None  # None where each row is a student
    submitted: int | None = None
    started: int | None = None
    name: str | None = None
    has_global_ids: bool = False  # its item ids do not depend on the name
    is_grid: bool = False  # typed by hand: its marks are checked strictly, and a row is no attempt
    total_points: float | None = None  # of all questions, where the export gives only that
    read_cell: Callable[[Question, list[str]], Cell] = plain_cell
    skip_reason: Callable[[list[str]], str | None] = lambda cells: None
    ignored: list[str] = field(default_factory=list)  # rows and questions that --ignore named


def quiz_name(sheet: Sheet, options: ReadOptions) -> str:
    # Microsoft Forms ends the name with the range of responses, which grows with each download.
    return options.quiz or re.sub(r"\s*\(\d+-\d+\)", "", containers.stem(sheet.path))


def question_id(quiz: str, question: str) -> str:
    return shortened(f"{quiz} / {' '.join(question.split())}")


def find_column(sheet: Sheet, options: ReadOptions, name: str, known: Sequence[str]) -> int | None:
    """The column that `--column` gives for the field, or else the first of the `known` names."""
    if name in options.columns:
        positions = match_columns(sheet.header, [name], options.columns, str(sheet.path))
        if name not in positions:
            raise missing_column_error(name, sheet.header, options.columns, str(sheet.path))
        return positions[name]
    names = [normalized(heading) for heading in sheet.header]
    return next((names.index(alias) for alias in map(normalized, known) if alias in names), None)


def column_blocks(header: list[str], block: Sequence[str | None]) -> list[int]:
    """Where each run of these headings starts, whatever their numbers. None is any heading."""
    names = [normalized(name).rstrip("0123456789") for name in header]
    starts = range(len(names) - len(block) + 1)
    return [i for i in starts if all(name in (None, names[i + n]) for n, name in enumerate(block))]


def columns_like(sheet: Sheet, pattern: re.Pattern[str], before: int) -> list[int]:
    """Finds columns by their values, since headings are in the site's language."""
    sample = [cells for _, cells in islice(table_rows(sheet), SAMPLE_ROWS)]
    return [i for i in range(before) if any(pattern.fullmatch(row[i].strip()) for row in sample)]


def time_columns(
    sheet: Sheet,
    options: ReadOptions,
    started: Sequence[str],
    submitted: Sequence[str],
    before: int,
) -> tuple[int | None, int | None]:
    """The columns of an attempt's start and end, by these names or else by their values."""
    start = find_column(sheet, options, "shown_at", started)
    end = find_column(sheet, options, "timestamp", submitted)
    if end is None and (times := columns_like(sheet, WRITTEN_TIME, before)[:2]):
        return times[0] if len(times) > 1 else None, times[-1]
    return start, end


def student_column(sheet: Sheet, options: ReadOptions, known: Sequence[str], before: int) -> int:
    """Returns the column of student ids. People's names are used only if `--column` says so."""
    column = find_column(sheet, options, "student_id", known)
    if column is None:
        column = next(iter(columns_like(sheet, EMAIL, before)), None)
    if column is None:
        advice = " People's names are stored only if you choose their column."
        raise missing_column_error("student_id", sheet.header, {}, str(sheet.path), advice)
    return column


def read_quiz(db: duckdb.DuckDBPyConnection, quiz: Quiz, options: ReadOptions) -> Layout:
    sheet, reader = quiz.sheet, _QuizReader(quiz, options)
    columns = {"student_id": quiz.student, "timestamp": quiz.submitted, "shown_at": quiz.started}
    origins = {name: repr(sheet.header[i]) for name, i in columns.items() if i is not None}
    origins.setdefault("student_id", "the file's name and the line")
    headings = [sheet.header[question.column] for question in quiz.questions]
    origins["item_id"] = quiz.item_origin
    origins["correct"] = (
        f"marks over their maximum, in {len(headings):,} columns from {headings[0][:60]!r} on"
    )
    if reader.grouped:
        origins["group_id"] = "each attempt"
    used = {i for q in quiz.questions for i in (q.column, q.response, *q.other_columns)}
    return convert(
        db,
        sheet,
        reader.entries,
        origins,
        other_columns(sheet, used.union(columns.values())),
        mappable_fields=tuple(columns),
        groups_by_time=True,
        quiz=None if quiz.has_global_ids else QuizName(quiz.name, quiz.is_grid),
        questions=headings if quiz.is_grid else [],
        blanks=None if quiz.is_grid else Blanks.WRONG,
        item_defaults=reader.items(),
        ignored=quiz.ignored,
    )


class _QuizReader:
    def __init__(self, quiz: Quiz, options: ReadOptions) -> None:
        self.quiz, self.options = quiz, options
        self.grouped = not quiz.is_grid or quiz.submitted is not None
        self._texts: dict[str, str | None] = {}  # of the items that have an answer
        self._textless: set[str] = set()  # items whose responses have no text, such as pictures
        unstated = defaultdict[str, list[float]](list)  # marks whose maximum the file does not give
        for _, cells in table_rows(quiz.sheet):
            for question in () if self._skip_reason(cells) else quiz.questions:
                cell = quiz.read_cell(question, cells)
                mark = read_mark(cell.mark)
                if not (mark or quiz.is_grid) and question.response is None and question.maximum:
                    self._texts.setdefault(cell.item_id, cell.text)  # it may be left blank by all
                if mark and 0 not in (mark.maximum, question.maximum):
                    self._texts.setdefault(cell.item_id, cell.text)
                    if mark.points > 0 and cell.is_empty:
                        self._textless.add(cell.item_id)
                    if mark.maximum is None and question.maximum is None:
                        unstated[cell.item_id].append(mark.points)
        self._maxima = settle_maxima(quiz.sheet, unstated, options, quiz.is_grid, quiz.total_points)

    def _skip_reason(self, cells: list[str]) -> str | None:
        """Returns why the row is skipped, or None for a finished attempt."""
        quiz = self.quiz
        student = "" if quiz.student is None else cells[quiz.student].strip()
        if is_summary(student) or (not student and any(map(is_summary, cells))):
            return "rows of totals or averages"
        if reason := quiz.skip_reason(cells):
            return reason
        if quiz.submitted is None or not is_blank(cells[quiz.submitted]):
            return None
        # In a grid, a date may just have been forgotten.
        if quiz.is_grid and not all(is_blank(cells[q.column]) for q in quiz.questions):
            return None
        return "rows that are no finished attempt"

    def entries(self) -> Entries:
        quiz = self.quiz
        attempts = defaultdict[tuple[str, str], Counter[int]](Counter)  # the rows of each
        for line, cells in table_rows(quiz.sheet):
            if has_extra_cells(quiz.sheet, cells):
                yield line, AnswerRow(problem=quiz.sheet.MALFORMED)
            elif reason := self._skip_reason(cells):
                yield line, reason
            else:
                student, submitted, started = (
                    "" if i is None else cells[i].strip()
                    for i in (quiz.student, quiz.submitted, quiz.started)
                )
                if quiz.student is None:
                    student = f"{containers.stem(quiz.sheet.path)}-{line}"
                # A row that is pasted twice gets one number, and so its answers are duplicates.
                rows, row = attempts[student, submitted], hash(tuple(map(str.strip, cells)))
                rows[row] += 1
                attempt = list(rows).index(row) + 1
                shared = AnswerRow(student, timestamp=submitted, shown_at=started)
                for entry in self._answers(cells, shared, attempt):
                    yield line, entry
        repeated = sum(rows.total() > len(rows) for rows in attempts.values())
        if repeated > len(attempts) / 2:  # a second download has been pasted under the first
            for (student, _), rows in attempts.items():
                if len(rows) > 1 and 1 in rows.values():
                    raise TutorTraceError(
                        f"{quiz.sheet.path} holds its rows twice, and those of {student!r} differ. "
                        "Keep one download a file."
                    )

    def _answers(self, cells: list[str], shared: AnswerRow, attempt: int) -> list[AnswerRow | str]:
        timed = not is_blank(shared.timestamp)
        timestamp, started = ("" if is_blank(t) else t for t in (shared.timestamp, shared.shown_at))
        name = f"attempt {attempt}" if timed else f"{self.quiz.name} attempt {attempt}"
        entries: list[AnswerRow | str] = []
        answers = 0
        for question in self.quiz.questions:
            cell = self.quiz.read_cell(question, cells)
            item_id = cell.item_id
            try:
                credit = self._credit(question, cell)
            except ValueError as error:
                entries.append(shared._replace(item_id=guarded(item_id), problem=str(error)))
                continue
            unanswered = "1" if credit == BLANK else ""
            if isinstance(credit := 0.0 if unanswered else credit, str):
                entries.append(credit)
                continue
            part = answers // limits.GROUP  # a longer quiz is cut to the limit of a group
            group_id = guarded(f"{name}, part {part + 1}" if part else name) if self.grouped else ""
            # An untimed answer needs an event_id, so that importing it again stores nothing.
            event_id = "" if timed else guarded(shortened(f"{item_id} #{attempt}"))
            row = (shared.student_id, guarded(item_id), str(credit), str(credit), timestamp)
            option = guarded(cell.option)
            entries.append(AnswerRow(*row, "", started, group_id, event_id, "", option, unanswered))
            answers += 1
        return entries

    def _credit(self, question: Question, cell: Cell) -> float | str:
        """The share of the maximum, or why there is none. Raises ValueError for a bad cell."""
        text, title = cell.mark, repr(cell.item_id[-60:])
        mark = read_mark(text)
        if mark is None:
            if text.strip().lower() in ABSENT:
                return NOT_SHOWN
            if is_blank(text):
                return BLANK if self._counts_when_empty(question) else NOT_SHOWN
            # A site writes words such as "Requires grading" in its own language.
            if text.strip().startswith(PENDING_MARK) or (
                not self.quiz.is_grid
                and re.fullmatch(r"[^\d#]+", text)
                and "inf" not in text.lower()
            ):
                return UNMARKED
            raise ValueError(f"{text[:40]!r} under {title} is not a mark")
        stated = question.maximum if mark.maximum is None else mark.maximum
        maximum = self._maxima[cell.item_id] if stated is None else stated
        if maximum <= 0:
            return "answers to questions that are worth no points"
        if cell.is_empty and cell.item_id not in self._textless:
            return BLANK
        is_strict = self.quiz.is_grid or (stated is None and mark.points > 0)
        if is_strict and not 0 <= mark.points <= maximum:
            raise ValueError(f"{text!r} under {title} is not from 0 to {maximum:g}")
        return min(max(mark.points / maximum, 0.0), 1.0)  # sites allow penalties and extra credit

    def _counts_when_empty(self, question: Question) -> bool:
        """Whether a question without a mark was put to the student, and was worth points."""
        if question.response is not None:  # these exports give 0 for a question left blank
            return False
        if self.quiz.is_grid and question.item_id not in self._texts:
            return False  # not yet set, or not yet marked
        return question.maximum != 0

    def items(self) -> list[Item]:
        items = []
        for item_id, written in self._texts.items():
            text = (written or "").replace("\0", "").strip()[: limits.TEXT_LENGTH]
            fields = {"text": text, "topic": shortened(self.quiz.name or "")}
            if 0 < len(item_id) <= limits.ID_LENGTH and "\0" not in item_id:  # or its rows are bad
                items.append(Item(item_id=item_id, **{k: v for k, v in fields.items() if v}))
        return items
