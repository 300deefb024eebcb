"""The published formats, each as a query that gives our fields from its columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import duckdb

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.columns import plain
from tutortrace.serving.files.options import Format, ReadOptions, TimeUnit
from tutortrace.serving.files.sheet import Sheet

SIGNATURES = {
    Format.EDNET: {"solvingid", "questionid", "useranswer"},
    Format.RIIID: {"contentid", "contenttypeid", "taskcontainerid"},
    Format.ASSISTMENTS: {"orderid", "assistmentid", "problemid"},
    Format.DATASHOP: {"anonstudentid", "problemname", "stepname"},
}
NAMES = set().union(*SIGNATURES.values())


@dataclass(frozen=True, kw_only=True)
class Layout:
    """SQL over the rows of `source`."""

    cells: dict[str, str]  # the text of each field that the format has
    source: str = "sheet"
    is_answer: str = "true"
    is_repeat: str = "false"
    turn: str = "position"  # the order of answers that timestamps do not settle
    time_unit: TimeUnit | None = None
    others: str = ""  # what the rows that are not answers are
    notes: list[str] = field(default_factory=list)


def recognise(header: Sequence[str]) -> Format:
    names = {plain(name) for name in header}
    return next((f for f, needed in SIGNATURES.items() if needed <= names), Format.TUTORTRACE)


@dataclass(frozen=True)
class _Columns:
    sheet: Sheet
    layout: Format

    def every(self, name: str) -> list[str]:
        header = enumerate(self.sheet.header)
        return [f"cell_text(c{i})" for i, own in header if plain(own) == plain(name)]

    def optional(self, name: str) -> str:
        return next(iter(self.every(name)), "NULL::VARCHAR")

    def __call__(self, name: str) -> str:
        if not self.every(name):
            raise TutorTraceError(
                f"{self.sheet.path} has no column {name!r}, which the {self.layout} format needs. "
                "To read it in our own columns, give --format tutortrace."
            )
        return self.optional(name)


def layout_of(
    db: duckdb.DuckDBPyConnection, sheet: Sheet, layout: Format, options: ReadOptions
) -> Layout:
    column = _Columns(sheet, layout)
    match layout:
        case Format.EDNET:
            return _ednet(db, column)
        case Format.RIIID:
            return _riiid(column)
        case Format.ASSISTMENTS:
            return _assistments(column, options.skill_model or "skill_id")
    return _datashop(column, options.skill_model)


def _ednet(db: duckdb.DuckDBPyConnection, column: _Columns) -> Layout:
    student, item, given = column("student_id"), column("question_id"), column("user_answer")
    if not db.execute("FROM duckdb_tables() WHERE table_name = 'solutions'").fetchall():
        raise TutorTraceError(
            "EdNet's logs do not say which answers are right. Give its contents/questions.csv "
            "with --items."
        )
    same = f"{student}, {column('timestamp')}, {item}, {given}"
    return Layout(
        source=f"sheet LEFT JOIN solutions ON question = {item}",
        cells={
            "student_id": student,
            "item_id": item,
            "correct": f"coalesce(({given} = solution)::VARCHAR, 'unknown: not in questions.csv')",
            "timestamp": column("timestamp"),
            "elapsed_ms": _duration(column("elapsed_time")),
            "group_id": column("solving_id"),
        },
        is_answer=f"{given} IS NOT NULL",
        is_repeat=f"position > min(position) OVER (PARTITION BY {same})",
        others="left unanswered",
    )


def _riiid(column: _Columns) -> Layout:
    """A group's time and explanation stand on the rows of the student's next group."""
    student, group, time = column("user_id"), column("task_container_id"), column("timestamp")
    is_answer = f"number({column('content_type_id')}) IS DISTINCT FROM 1"
    following = f"""(
        SELECT s, g, t, lead(spent) OVER later AS spent, lead(explained) OVER later AS explained
        FROM (SELECT {student} AS s, {group} AS g, {time} AS t, min(position) AS place,
                any_value({column("prior_question_elapsed_time")}) AS spent,
                any_value({column("prior_question_had_explanation")}) AS explained
            FROM sheet WHERE {is_answer} GROUP BY s, g, t)
        WINDOW later AS (PARTITION BY s ORDER BY number(t), place))"""
    return Layout(
        source=f"sheet LEFT JOIN {following} ON s = {student} AND g = {group} AND t = {time}",
        cells={
            "student_id": student,
            "item_id": column("content_id"),
            "correct": column("answered_correctly"),
            "timestamp": time,
            "elapsed_ms": "cell_value(spent)",
            "saw_explanation": "cell_value(explained)",
            "group_id": group,
        },
        is_answer=is_answer,
        time_unit=TimeUnit.MILLISECONDS,
        others="lectures",
    )


def _assistments(column: _Columns, skill: str) -> Layout:
    """Rows with one order_id are one answer with several skills."""
    order = column("order_id")
    answer = f"PARTITION BY {column('user_id')}, {order}"
    # The collapsed edition has one row an answer, with _ between its skill ids.
    skills = f"replace({column(skill)}, '_', ';')" if skill == "skill_id" else column(skill)
    return Layout(
        cells={
            "student_id": column("user_id"),
            "item_id": column("problem_id"),
            "correct": column("correct"),
            "elapsed_ms": _duration(column.optional("ms_first_response")),
            "event_id": order,
            "skills": f"list_sort(list(cell_value({skills})) OVER ({answer})).array_to_string(';')",
        },
        is_answer=f"{order} IS NULL OR position = min(position) OVER ({answer})",
        turn=f"try_cast({order} AS BIGINT)",
        others="further skills of an answer",
    )


def _datashop(column: _Columns, skill_model: str | None) -> Layout:
    """An item is a problem's step, and an answer the first attempt at it. A hint first is wrong."""
    problem = f"unquoted({column('Problem Name')})"
    skills, notes = _knowledge_components(column, skill_model)
    cells = {
        "student_id": column("Anon Student Id"),
        "item_id": f"{problem} || ' / ' || unquoted({column('Step Name')})",
        "bundle": problem,
        "skills": skills,
    }
    if column.every("Attempt At Step"):
        outcome, first = column("Outcome"), f"number({column('Attempt At Step')}) = 1"
        time, zone = column("Time"), column.optional("Time Zone")
        known = f"(SELECT any_value(name) FROM pg_timezone_names() WHERE name = {zone})"
        local = f"timezone({known}, try_cast({time} AS TIMESTAMP))::VARCHAR"
        seconds = f"number({column.optional('Duration (sec)')})"
        cells["timestamp"] = f"coalesce({local}, {time})"
        cells["elapsed_ms"] = _duration(f"round(1000 * {seconds})::VARCHAR")
        cells["event_id"] = column.optional("Transaction Id")
    else:  # one row a step, whose duration would include the later attempts
        outcome = column.optional("Correct First Attempt")
        outcome = outcome if column.every("Correct First Attempt") else column("First Attempt")
        start, time = column.optional("Step Start Time"), column("First Transaction Time")
        began, ended = (f"epoch_ms(try_cast({t} AS TIMESTAMP))" for t in (start, time))
        cells["timestamp"], first = time, "true"
        cells["elapsed_ms"] = _duration(f"({ended} - {began})::VARCHAR")
    cells["correct"] = f"if(contains(lower({outcome}), 'hint'), '0', {outcome})"
    return Layout(
        cells=cells,
        is_answer=f"coalesce({first} AND truth({cells['correct']}) IS NOT NULL, false)",
        others="not graded first attempts",
        notes=notes,
    )


def _knowledge_components(column: _Columns, chosen: str | None) -> tuple[str, list[str]]:
    """A model may have several columns of one name, and several skills in one cell."""
    models: dict[str, list[str]] = {}
    for i, name in enumerate(column.sheet.header):
        kind, _, model = name.strip().partition("(")
        if plain(kind) == "kc" and model:
            models.setdefault(model.removesuffix(")"), []).append(f"unquoted(cell_text(c{i}))")
    listed = ", ".join(models) or "none"
    if chosen is not None and chosen not in models:
        raise TutorTraceError(f"--skill-model {chosen}: the file's skill models are {listed}.")
    if not models:
        return "NULL::VARCHAR", []
    name = chosen or ("Default" if "Default" in models else next(iter(models)))
    joined = f"replace(replace(concat_ws('~~', {', '.join(models[name])}), ';', ','), '~~', ';')"
    some = ", ".join(list(models)[:6]) + (", ..." if len(models) > 6 else "")
    note = f"Skills are those of the model {name}. --skill-model chooses among: {some}."
    return joined, [note] if chosen is None and len(models) > 1 else []


def _duration(text: str) -> str:
    """These sets hold a few negative times, which mean that it is not known."""
    return f"if(starts_with({text}, '-'), NULL, cell_value({text}))"


def question_cells(db: duckdb.DuckDBPyConnection, sheet: Sheet) -> dict[str, str] | None:
    """Item fields, if the sheet is EdNet's or Riiid's questions.csv. Keeps the right answers."""
    column, names = _Columns(sheet, Format.EDNET), {plain(name) for name in sheet.header}
    if not {"questionid", "bundleid", "correctanswer", "part", "tags"} <= names:
        return None
    db.execute(
        f"CREATE OR REPLACE TABLE solutions AS SELECT DISTINCT ON (1) "
        f"{column('question_id')} AS question, {column('correct_answer')} AS solution FROM sheet"
    )
    return {
        "item_id": column("question_id"),
        "skills": f"nullif(replace({column('tags')}, ' ', ';'), '-1')",
        "topic": f"'part' || {column('part')}",
        "bundle": column("bundle_id"),
    }
