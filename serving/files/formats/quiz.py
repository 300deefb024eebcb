"""What quiz exports share: a row for each attempt, and a column of marks for each question."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

import duckdb

from tutortrace.schemas import limits
from tutortrace.schemas.records import Item
from tutortrace.serving.files.formats.converted import (
    AnswerRow,
    Entries,
    convert,
    has_extra_cells,
    table_rows,
)
from tutortrace.serving.files.formats.layout import Layout, other_columns
from tutortrace.serving.files.options import Blanks, ReadOptions
from tutortrace.serving.files.tables import containers
from tutortrace.serving.files.tables.columns import match_columns, missing_column_error, normalized
from tutortrace.serving.files.tables.sheet import Sheet
from tutortrace.serving.files.values.cells import guarded
from tutortrace.serving.files.values.marks import is_blank, read_mark
from tutortrace.serving.files.values.names import is_summary, shortened

SAMPLE_ROWS = 200  # rows examined to recognise a column by its values
EMAIL = re.compile(r"[^@\s]+@[^@\s]+\.\w+")
WRITTEN_TIME = re.compile(r"(?=.*\d:\d\d).*(\d{4}|\d[/.]\d+[/.]\d).*")
ABSENT = ("abs", "absent", "ex", "excused", "exempt")
BLANK, NOT_SHOWN, UNMARKED = "blank", "questions not shown", "answers without a mark"


@dataclass(frozen=True)
class Question:
    item_id: str
    column: int  # of its marks
    maximum: float | None = None  # by default, the mark's own, or else the highest that anyone got
    text: str | None = None
    response: int | None = None  # the column of the student's response
    id_column: int | None = None  # where each row names its own item

    def item_in(self, cells: list[str]) -> str:
        return self.item_id if self.id_column is None else cells[self.id_column].strip()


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
    is_grid: bool = False  # typed by hand: its marks are checked strictly, and a row is no attempt
    is_pending: Callable[[Question, list[str]], bool] = lambda question, cells: False
    skip_reason: Callable[[list[str]], str | None] = lambda cells: None
    notes: list[str] = field(default_factory=list)


def quiz_name(sheet: Sheet, options: ReadOptions) -> tuple[str, list[str]]:
    """Returns the quiz's name, and a warning if the file's name suggests a second download."""
    # Microsoft Forms ends the name with the range of responses, which grows with each download.
    name = options.quiz or re.sub(r"\s*\(\d+-\d+\)", "", containers.stem(sheet.path))
    if options.quiz or not re.search(r"\(\d+\)$", name):
        return name, []
    return name, [
        f"Warning: the quiz is named {name!r} after its file. If that is another download of a "
        "quiz that you have imported, give the earlier name with --quiz."
    ]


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
    used = {i for q in quiz.questions for i in (q.column, q.response, q.id_column)}
    layout = convert(
        db,
        sheet,
        reader.entries,
        origins,
        other_columns(sheet, used.union(columns.values())),
        mappable_fields=tuple(columns),
        groups_by_time=True,
        questions=headings if quiz.is_grid else [],
    )
    layout.item_defaults.extend(reader.items())
    layout.blanks.update(reader.blanks)
    layout.notes.extend(quiz.notes)
    if reader.maximum_assumed:
        layout.notes.append(
            "Warning: this export gives no question's maximum, so the highest mark that anyone got "
            "counts as full. If all questions have one maximum, give it with --max-points."
        )
    return layout


class _QuizReader:
    def __init__(self, quiz: Quiz, options: ReadOptions) -> None:
        self.quiz, self.options = quiz, options
        self.blanks = Counter[str]()  # by student
        self.grouped = not quiz.is_grid or quiz.submitted is not None
        self.maximum_assumed = False
        self._answered: dict[str, Question] = {}
        self._highest: dict[str, float] = {}
        self._textless: set[str] = set()  # items whose responses have no text, such as pictures
        if any(question.response is not None for question in quiz.questions):
            self._scan_marks()

    def _scan_marks(self) -> None:
        for _, cells in table_rows(self.quiz.sheet):
            for question in () if self._skip_reason(cells) else self.quiz.questions:
                mark, item_id = read_mark(cells[question.column]), question.item_in(cells)
                if mark and mark.points > 0:
                    self._highest[item_id] = max(mark.points, self._highest.get(item_id, 0))
                    if question.response is not None and not cells[question.response].strip():
                        self._textless.add(item_id)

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
        quiz, attempts = self.quiz, Counter[tuple[str, str]]()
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
                attempts[student, submitted] += 1
                shared = AnswerRow(student, timestamp=submitted, shown_at=started)
                for entry in self._answers(cells, shared, attempts[student, submitted]):
                    yield line, entry

    def _answers(self, cells: list[str], shared: AnswerRow, attempt: int) -> list[AnswerRow | str]:
        timed = not is_blank(shared.timestamp)
        timestamp, started = ("" if is_blank(t) else t for t in (shared.timestamp, shared.shown_at))
        name = f"attempt {attempt}" if timed else f"{self.quiz.name} attempt {attempt}"
        entries: list[AnswerRow | str] = []
        answers = 0
        for question in self.quiz.questions:
            item_id = question.item_in(cells)
            try:
                credit = self._credit(question, item_id, cells)
            except ValueError as error:
                entries.append(shared._replace(item_id=guarded(item_id), problem=str(error)))
                continue
            if credit == BLANK:
                self.blanks[shared.student_id] += 1
                if self.options.blanks is not Blanks.WRONG:
                    continue
                credit = 0.0
            if isinstance(credit, str):
                entries.append(credit)
                continue
            self._answered.setdefault(item_id, question)
            part = answers // limits.GROUP  # a longer quiz is cut to the limit of a group
            group_id = guarded(f"{name}, part {part + 1}" if part else name) if self.grouped else ""
            # An untimed answer needs an event_id, so that importing it again stores nothing.
            event_id = "" if timed else guarded(shortened(f"{item_id} #{attempt}"))
            row = (shared.student_id, guarded(item_id), str(credit), str(credit), timestamp)
            entries.append(AnswerRow(*row, "", started, group_id, event_id))
            answers += 1
        return entries

    def _credit(self, question: Question, item_id: str, cells: list[str]) -> float | str:
        """The share of the maximum, or why there is none. Raises ValueError for a bad cell."""
        text = cells[question.column]
        mark = read_mark(text)
        if mark is None:
            if text.strip().lower() in ABSENT:
                return NOT_SHOWN
            if is_blank(text):
                return BLANK if self._counts_when_empty(question) else NOT_SHOWN
            # A site writes words such as "Requires grading" in its own language.
            if text.strip().startswith("--") or (
                not self.quiz.is_grid
                and re.fullmatch(r"[^\d#]+", text)
                and "inf" not in text.lower()
            ):
                return UNMARKED
            raise ValueError(f"{text[:40]!r} under {self._title(question)} is not a mark")
        if self.quiz.is_pending(question, cells):
            return UNMARKED
        stated = [mark.maximum, question.maximum, self.options.max_points]
        maximum = next((most for most in stated if most is not None), None)
        if maximum is None:
            self.maximum_assumed |= not self.quiz.is_grid
            maximum = self._highest.get(item_id, 1.0)
        if maximum <= 0:
            return "answers to questions that are worth no points"
        blank = question.response is not None and not cells[question.response].strip()
        if blank and item_id not in self._textless:
            return BLANK
        if self.quiz.is_grid and not 0 <= mark.points <= maximum:
            raise ValueError(f"{text!r} under {self._title(question)} is not from 0 to {maximum:g}")
        return min(max(mark.points / maximum, 0.0), 1.0)  # sites allow penalties and extra credit

    def _counts_when_empty(self, question: Question) -> bool:
        """Whether a question without a mark was put to the student, and was worth points."""
        if question.response is not None:  # these exports give 0 for a question left blank
            return False
        if self.quiz.is_grid and question.column not in self._marked_columns:
            return False  # not yet set, or not yet marked
        return question.maximum != 0

    @cached_property
    def _marked_columns(self) -> set[int]:
        attempts = (c for _, c in table_rows(self.quiz.sheet) if not self._skip_reason(c))
        return {i for cells in attempts for i, cell in enumerate(cells) if read_mark(cell)}

    def _title(self, question: Question) -> str:
        return repr(question.item_id[-60:] or self.quiz.sheet.header[question.column])

    def items(self) -> list[Item]:
        items = []
        for item_id, question in self._answered.items():
            text = (question.text or "").replace("\0", "").strip()[: limits.TEXT_LENGTH]
            fields = {"text": text, "topic": shortened(self.quiz.name or "")}
            if 0 < len(item_id) <= limits.ID_LENGTH and "\0" not in item_id:  # or its rows are bad
                items.append(Item(item_id=item_id, **{k: v for k, v in fields.items() if v}))
        return items
