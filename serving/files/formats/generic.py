"""A row for each answer, in our own columns or under their usual names."""

import re
from dataclasses import replace

import duckdb

from tutortrace.schemas import limits
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.records import Interaction
from tutortrace.serving.files.formats.event_rows import refuse_other_events
from tutortrace.serving.files.formats.layout import (
    ITEM_TAGS,
    LOG_FIELDS,
    POINT_FIELDS,
    Layout,
    add_path_columns,
    has_columns,
)
from tutortrace.serving.files.options import ReadOptions, TimeUnit
from tutortrace.serving.files.tables.columns import (
    is_own_export,
    match_columns,
    missing_column_error,
    normalized,
    quoted_list,
    spellings,
)
from tutortrace.serving.files.tables.sheet import Sheet

NAMES = {name for field in LOG_FIELDS + POINT_FIELDS for name in spellings(field, {})}
CALIPER = [{"actor", "action", "eventtime"}, {"sensor", "dataversion"}]  # events, or an envelope
DURATIONS = {"elapsed", "elapsedtime", "timeelapsed", "duration", "latency", "rt"}
DURATIONS |= {"timetaken", "timespent", "responsetime", "timeontask"}
# Columns of these names often hold something else, such as a student's own words or stars for the
# question. Without --column, they are read only if every value fits.
OPTIONAL = {
    "response": r"regexp_full_match(x, '\w{1,2}([,;| ] ?\w{1,2})*|(?i)true|false')",
    "hints": f"number(x) % 1 = 0 AND number(x) BETWEEN 0 AND {limits.HINTS}",
    "rating": "number(x) IN (1, 2, 3, 4)",
}
SHORT_MS = 200  # nobody reads and answers a question this fast
UNIT_WORDS = {
    TimeUnit.MILLISECONDS: "ms|msecs?|millis|millisecond[se]?",
    TimeUnit.SECONDS: "s|secs?|seconds?|secondes|sek|sekunden|segundos",
    TimeUnit.MINUTES: "mins?|minutes?|minuten|minutos",
    TimeUnit.HOURS: "h|hrs?|hours?",
}


def matches(sheet: Sheet, options: ReadOptions) -> bool:
    names = {normalized(name) for name in sheet.header} | {
        normalized(name) for name in sheet.objects
    }
    item_names = spellings("item_id", options.columns)
    items = [name for name in sheet.header if normalized(name) in item_names]
    outcomes = [spellings(field, options.columns) for field in ("correct", "score", "points")]
    if "correct" in options.columns:
        return True
    students = names & spellings("student_id", options.columns)
    # Canvas's New Quizzes has these columns too, once for each question.
    is_quiz = len(items) > 1 and "itemtype" in names
    return bool(students and items and names & set().union(*outcomes)) and not is_quiz


def read(db: duckdb.DuckDBPyConnection, sheet: Sheet, options: ReadOptions) -> Layout:
    sheet.load(db)
    add_path_columns(db, sheet, options.columns)
    source, chosen = str(sheet.path), options.columns
    if not chosen and any(has_columns(sheet, names) for names in CALIPER):
        raise TutorTraceError(
            f"{source} holds Caliper events, which are not read. Export xAPI statements or a CSV."
        )
    columns = match_columns(sheet.header, LOG_FIELDS, chosen, source)
    for field in (columns.keys() & OPTIONAL.keys()) - chosen.keys():
        misfit_query = (
            f"SELECT 1 FROM (SELECT cell_value(c{columns[field]}) AS x FROM sheet WHERE NOT blank)"
        )
        misfit_query += f" WHERE x IS NOT NULL AND NOT coalesce({OPTIONAL[field]}, false) LIMIT 1"
        if not _is_own_export(sheet) and db.execute(misfit_query).fetchall():
            del columns[field]
    if "elapsed_ms" not in columns and "elapsed_ms" not in chosen:
        timed = [i for i, name in enumerate(sheet.header) if _is_duration(name)]
        timed = [i for i in timed if i not in columns.values()]
        columns |= {"elapsed_ms": timed[0]} if len(timed) == 1 else {}
    marks = _marks(db, sheet, columns, options)
    if "score" in columns and "correct" not in chosen:
        columns.setdefault("correct", columns["score"])
    for field in ("student_id", "item_id", "correct"):
        if field not in columns and field not in marks:
            raise missing_column_error(field, sheet.header, chosen, source, _advice(sheet, columns))
    layout = _with_columns(db, Layout(sheet=sheet, cells={}, materialize=False), columns, options)
    layout = replace(layout, cells=layout.cells | marks)
    if "void" in sheet.header and _is_own_export(sheet):
        kept = f"NOT coalesce(yes_or_no(cell_text(c{sheet.header.index('void')})), false)"
        layout = replace(layout, is_answer=kept, non_answers="voided answers")
    refuse_other_events(db, layout, options)
    return replace(layout, notes=_unused_column_notes(layout))


def with_column_overrides(
    db: duckdb.DuckDBPyConnection, layout: Layout, options: ReadOptions
) -> Layout:
    """`--column` overrides the columns of a published format."""
    sheet, chosen = layout.sheet, options.columns
    wanted = [field for field in LOG_FIELDS if field in chosen]
    return _with_columns(
        db, layout, match_columns(sheet.header, wanted, chosen, str(sheet.path)), options
    )


def _with_columns(
    db: duckdb.DuckDBPyConnection, layout: Layout, columns: dict[str, int], options: ReadOptions
) -> Layout:
    sheet, chosen = layout.sheet, options.columns
    for field in chosen:
        if field in Interaction.model_fields and field not in columns:
            raise missing_column_error(field, sheet.header, chosen, str(sheet.path))
    # In an id, NA is a value. In a tag it is R's missing value, except in our own export.
    tags = "cell_text" if _is_own_export(sheet) else "cell_name"
    readers = dict.fromkeys(("student_id", "item_id", "correct"), "cell_text")
    readers |= dict.fromkeys((*ITEM_TAGS, "group_id", "event_id", "response"), tags)
    cells = {field: f"{readers.get(field, 'cell_value')}(c{i})" for field, i in columns.items()}
    for field, i in columns.items():
        if (name := sheet.header[i]) in sheet.objects:
            raise TutorTraceError(
                f"{sheet.path}: {name!r} holds objects. Name a value inside them, "
                f"such as with --column {field}={name}.{sheet.objects[name]}."
            )
    unit = layout.duration_unit
    if "elapsed_ms" in columns:
        unit = options.duration_unit or _duration_unit(db, sheet, columns["elapsed_ms"])
    origins = {name: origin for name, origin in layout.origins.items() if name not in columns}
    return replace(layout, cells=layout.cells | cells, duration_unit=unit, origins=origins)


def _duration_unit(db: duckdb.DuckDBPyConnection, sheet: Sheet, column: int) -> TimeUnit:
    """The unit in the column's name. Raises if its numbers need one, or contradict it."""
    name = sheet.header[column]
    unit = _split_unit(name)[1]
    number = f"quantity(cell_value(c{column}))"
    query = f"SELECT median({number}) FROM sheet WHERE {number} > 0"
    ((typical,),) = db.execute(query).fetchall()
    if (
        typical
        and not _is_own_export(sheet)
        and (unit is None or typical * unit.milliseconds < SHORT_MS)
    ):
        raise TutorTraceError(
            f"{sheet.path}: the durations under {name!r}, typically {typical:g}, do not show their "
            "unit. Give --duration-unit s or --duration-unit ms."
        )
    return unit or TimeUnit.MILLISECONDS


def _is_own_export(sheet: Sheet) -> bool:
    fields = [*Interaction.model_fields, "void", "name", "classes"]
    return is_own_export(sheet.header, fields, "event_id")


def _split_unit(name: str) -> tuple[str, TimeUnit | None]:
    """A name such as `Time taken (seconds)` or `durationSec` without its unit, and the unit."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    for unit, pattern in UNIT_WORDS.items():
        rest = [word for word in words if not re.fullmatch(pattern, word)]
        if len(rest) < len(words):
            return "".join(word for word in rest if word != "in"), unit
    return "".join(words), None


def _is_duration(name: str) -> bool:
    """Whether a heading names a duration and its unit, which the values alone do not show."""
    stem, unit = _split_unit(name)
    return unit is not None and stem in DURATIONS


def _marks(
    db: duckdb.DuckDBPyConnection, sheet: Sheet, columns: dict[str, int], options: ReadOptions
) -> dict[str, str]:
    """SQL for the score, and for the outcome, of a file that gives points and their maximum."""
    chosen, source = options.columns, str(sheet.path)
    asked = bool(options.max_points or chosen.keys() & set(POINT_FIELDS))
    if not asked and _has_outcomes(db, sheet, columns, chosen):
        return {}
    point_columns = match_columns(sheet.header, POINT_FIELDS, chosen, source)
    for field in (chosen.keys() & set(POINT_FIELDS)) - point_columns.keys():
        raise missing_column_error(field, sheet.header, chosen, source)
    candidates = [point_columns.get("points"), columns.get("score"), columns.get("correct")]
    if "correct" in chosen and "points" not in chosen:
        candidates.insert(0, columns.get("correct"))
    points = next((i for i in candidates if i is not None), None)
    if points is None or not ("max_points" in point_columns or options.max_points):
        return {}
    earned, maximum = f"cell_text(c{points})", f"'{options.max_points}'"
    if options.max_points == "highest" and "item_id" in columns:
        highest = f"max(number({earned})) OVER (PARTITION BY cell_text(c{columns['item_id']}))"
        maximum = f"if({highest} > 0, {highest}, 1)::VARCHAR"
    if "max_points" in point_columns:
        maximum = f"cell_text(c{point_columns['max_points']})"
    share = f"greatest(number({earned}), 0) / number({maximum})"
    # Points that give no valid share become "7 of 5", so that the error shows both numbers.
    credit = (
        f"if(number({earned}) IS NOT NULL AND number({maximum}) > 0 AND {share} <= 1, "
        f"({share})::VARCHAR, {earned} || ' of ' || coalesce({maximum}, 'nothing'))"
    )
    has_outcome_column = columns.get("correct", points) != points
    return {"score": credit} if has_outcome_column else {"score": credit, "correct": credit}


def _has_outcomes(
    db: duckdb.DuckDBPyConnection, sheet: Sheet, columns: dict[str, int], chosen: dict[str, str]
) -> bool:
    """Whether the file says what is correct, with scores up to 1, so that points add nothing."""
    if "correct" not in columns:
        return False
    if "correct" in chosen:
        return normalized(chosen["correct"]) not in spellings("points", {}) | {"score"}
    if "score" not in columns:
        return True
    above_one = f"SELECT 1 FROM sheet WHERE number(cell_text(c{columns['score']})) > 1 LIMIT 1"
    return not db.execute(above_one).fetchall()


def _advice(sheet: Sheet, columns: dict[str, int]) -> str:
    names = {normalized(name) for name in sheet.header}
    if "item_id" in columns:
        marked = names & spellings("points", {})
        return (
            " For marks, name their maximum: --max-points N, --max-points highest or "
            "--column max_points=NAME."
            if marked
            else ""
        )
    if "response1" in names:
        return " Moodle's Responses report has no marks: download its Grades report."
    if "timestamp" in names and names & {"score", "totalscore"}:
        return " A form's linked sheet has no marks for questions: download the form's own CSV."
    if sheet.objects:
        return " A value inside an object has a name such as learner.id."
    return " If each row is a student and each column a question, give --format matrix."


def _unused_column_notes(layout: Layout) -> list[str]:
    """A note, since one of these may be the time or the skill under a name that we do not know."""
    names = [name for name in layout.unused_columns() if name not in layout.sheet.objects]
    flags = [f"--column {f}=NAME" for f in ("timestamp", "skills") if f not in layout.cells]
    if not names:
        return []
    advice = f" If one of them fits, give {' or '.join(flags)}." if flags else ""
    return [f"Columns not used: {quoted_list(names, 12)}.{advice}"]
