"""Turns a sheet's text into the typed table `parsed`, with a `problem` for each bad row."""

from dataclasses import dataclass, replace

import duckdb

from tutortrace.schemas import clock, limits
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.records import Interaction
from tutortrace.serving.files.columns import match_columns, missing_column
from tutortrace.serving.files.options import DateOrder, Format, ReadOptions
from tutortrace.serving.files.published import Layout, layout_of
from tutortrace.serving.files.sheet import Sheet

ITEM_TAGS = ("skills", "topic", "bundle")
LOG_FIELDS = (*Interaction.model_fields, *ITEM_TAGS)
IDS = ("student_id", "item_id", "group_id", "event_id")
RELATIVE_ORIGIN = 946_684_800_000  # 2000-01-01, for times that count from an unknown moment


@dataclass(frozen=True)
class Parsed:
    repeats: int  # rows that a published format is known to hold twice
    ignored: int  # and those that are not answers
    notes: list[str]


def parse_answers(
    db: duckdb.DuckDBPyConnection, sheet: Sheet, format: Format, options: ReadOptions
) -> Parsed:
    layout = _layout(db, sheet, format, options)
    options = replace(options, time_unit=options.time_unit or layout.time_unit)
    texts = [f"{layout.cells.get(field, 'NULL::VARCHAR')} AS {field}_text" for field in LOG_FIELDS]
    kind = "VIEW" if format is Format.TUTORTRACE else "TABLE"  # the others are costly to repeat
    db.execute(
        f"""CREATE {kind} rows AS
        SELECT position, malformed, {layout.turn} AS turn, {", ".join(texts)},
            malformed OR {layout.is_answer} AS is_answer, {layout.is_repeat} AS is_repeat
        FROM {layout.source} WHERE NOT blank;
        CREATE VIEW cells AS FROM rows WHERE is_answer AND NOT is_repeat"""
    )
    ((repeats, ignored),) = db.execute(
        "SELECT countif(is_answer AND is_repeat), countif(NOT is_answer) FROM rows"
    ).fetchall()
    assumed = _type_cells(db, sheet, options)
    db.execute(f"DROP VIEW cells; DROP {kind} rows; DROP TABLE sheet")
    told = [f"Passed over {ignored:,} rows that are {layout.others}."] if ignored else []
    return Parsed(repeats or 0, ignored or 0, layout.notes + told + assumed)


def _type_cells(db: duckdb.DuckDBPyConnection, sheet: Sheet, options: ReadOptions) -> list[str]:
    """Gives notes on what it assumed."""
    ((fractions, failing),) = db.execute(
        f"SELECT count(*), countif(credit < {options.pass_mark}) "
        "FROM (SELECT truth(correct_text) AS credit FROM cells) WHERE credit > 0 AND credit < 1"
    ).fetchall()
    notes = []
    if failing:
        notes.append(
            f"{failing:,} answers with partial credit are below --pass-mark, and so wrong."
        )
    values = {
        **{field: f"{field}_text" for field in IDS + ITEM_TAGS},
        "credit": "truth(correct_text)",
        "correct": f"credit >= {options.pass_mark}",
        "score": "coalesce(number(score_text), credit)" if fractions else "number(score_text)",
        "timestamp": _moment(db, sheet, "timestamp_text", options, notes),
        "elapsed_ms": "try_cast(quantity(elapsed_ms_text) AS BIGINT)",
        "shown_at": _moment(db, sheet, "shown_at_text", options, []),
        "saw_explanation": "yes_or_no(saw_explanation_text)",
    }
    typed = ", ".join(f"{sql} AS {field}" for field, sql in values.items())
    db.execute(
        f"""CREATE TABLE parsed AS
        SELECT position, turn, {", ".join(LOG_FIELDS)},
            CASE {" ".join(_checks(sheet))} END AS problem
        FROM (SELECT *, {typed} FROM cells)"""
    )
    return notes


def _layout(
    db: duckdb.DuckDBPyConnection, sheet: Sheet, format: Format, options: ReadOptions
) -> Layout:
    """A published format's own, or that of our columns. `--column` overrides either."""
    source, chosen, own = str(sheet.path), options.columns, format is Format.TUTORTRACE
    layout = Layout(cells={}) if own else layout_of(db, sheet, format, options)
    wanted = [field for field in LOG_FIELDS if own or field in chosen]
    columns = match_columns(sheet.header, wanted, chosen, source)
    if own and "score" in columns and "correct" not in chosen:
        columns.setdefault("correct", columns["score"])
    for field in ("student_id", "item_id", "correct", *chosen):
        if field not in columns and field in wanted and field not in ITEM_TAGS:
            raise missing_column(field, sheet.header, chosen, source)
    required = {*IDS, *ITEM_TAGS, "correct"}  # in these, NA is a value and not a gap
    cells = {
        f: f"{'cell_text' if f in required else 'cell_value'}(c{i})" for f, i in columns.items()
    }
    notes = _unused(sheet.header, columns) if own else layout.notes
    return replace(layout, cells=layout.cells | cells, notes=notes)


def _unused(header: list[str], columns: dict[str, int]) -> list[str]:
    """A note, since one of these may be the time or the skill under a name that we do not know."""
    names = [name for i, name in enumerate(header) if name.strip() and i not in columns.values()]
    if not names:
        return []
    listed = ", ".join(map(repr, names[:12])) + (", ..." if len(names) > 12 else "")
    flags = [f"--column {field}=NAME" for field in ("timestamp", "skills") if field not in columns]
    advice = f" If one of them fits, give {' or '.join(flags)}." if flags else ""
    return [f"Columns not used: {listed}.{advice}"]


def _moment(
    db: duckdb.DuckDBPyConnection, sheet: Sheet, text: str, options: ReadOptions, notes: list[str]
) -> str:
    """SQL for a time column in epoch milliseconds."""
    number = f"quantity({text})"
    as_seconds = f"number * 1000 BETWEEN {clock.EARLIEST} AND {clock.latest() * 100}"
    ((least, seconds, dates),) = db.execute(
        f"SELECT min(number), avg(({as_seconds})::INT) >= 0.5, count(*) - count(number) "
        f"FROM (SELECT {number} AS number FROM cells WHERE {text} IS NOT NULL)"
    ).fetchall()
    if options.time_unit or options.time_origin is not None:
        unit = options.time_unit.milliseconds if options.time_unit else 1
        relative = least is not None and least * unit < clock.EARLIEST
        origin = options.time_origin
        if origin is None:
            origin = RELATIVE_ORIGIN if relative else 0
        if relative and options.time_origin is None:
            notes.append("Times are relative, and count from 2000-01-01; --time-origin moves that.")
    else:
        unit, origin = 1000 if seconds else 1, 0
    counted = f"try_cast({origin} + {number} * {unit} AS BIGINT)"
    if not dates:
        return counted
    order = options.date_order or _date_order(db, sheet, text)
    pattern = "%d/%m" if order is DateOrder.DAY_FIRST else "%m/%d"
    return f"coalesce({counted}, written_date({text}, '{pattern}'))"


def _date_order(db: duckdb.DuckDBPyConnection, sheet: Sheet, text: str) -> DateOrder:
    """Whichever of day first and month first the column's own dates prove."""
    ((day_first, month_first, example),) = db.execute(
        rf"""SELECT
            bool_or(month IS NULL AND day IS NOT NULL OR regexp_matches(text, '^\d+\.')),
            bool_or(day IS NULL AND month IS NOT NULL),
            min(text) FILTER (day != month)
        FROM (SELECT {text} AS text, ordered_date({text}, '%d/%m') AS day,
            ordered_date({text}, '%m/%d') AS month FROM cells WHERE numeric_date({text}))"""
    ).fetchall()
    if example and day_first == month_first:
        raise TutorTraceError(
            f"{sheet.path}: the date {example!r} could have its day or its month first. "
            "Say which with --date-order dmy or --date-order mdy."
        )
    return DateOrder.MONTH_FIRST if month_first else DateOrder.DAY_FIRST


def _checks(sheet: Sheet) -> list[str]:
    """The WHEN clauses that name a row's first problem."""

    def bad(field: str, condition: str, reason: str) -> str:
        text = f"{field}_text"
        return (
            f"WHEN {text} IS NOT NULL AND coalesce({condition}, true) "
            f"THEN '{field} \"' || {text}[:40] || '\" {reason}'"
        )

    checks = [f"WHEN malformed THEN '{sheet.MALFORMED}'"]
    checks += [
        f"WHEN {field}_text IS NULL THEN '{field} is empty'"
        for field in ("student_id", "item_id", "correct")
    ]
    for field in (*IDS, "topic", "bundle"):
        too_long = f"length({field}) > {limits.ID_LENGTH}"
        checks.append(bad(field, too_long, f"is over {limits.ID_LENGTH} characters long"))
        checks.append(bad(field, f"contains({field}, chr(0))", "holds a NUL character"))
    checks += [
        bad("correct", "credit NOT BETWEEN 0 AND 1", "is not true, false or a number from 0 to 1"),
        bad("score", "number(score_text) NOT BETWEEN 0 AND 1", "is not a number from 0 to 1"),
        bad(
            "elapsed_ms",
            f"elapsed_ms NOT BETWEEN 0 AND {limits.ELAPSED_MS}",
            "is not a number of milliseconds, 0 or more",
        ),
        bad("saw_explanation", "saw_explanation IS NULL", "is not true or false"),
    ]
    if sheet.separator != ",":  # where decimal commas are possible, so are points for thousands
        grouped = r"regexp_full_match(elapsed_ms_text, '\d{1,3}[.,]\d{3}')"
        reason = "could have thousands or decimals; save it without a separator"
        checks.append(bad("elapsed_ms", grouped, reason))
    hint = "For times in another unit or from another origin, give --time-unit or --time-origin"
    for field in ("timestamp", "shown_at"):
        rounded = rf"regexp_full_match({field}_text, '\d[.,]\d{{0,8}}[eE]\+?\d+')"
        checks += [
            bad(field, f"{field} IS NULL", "is not a date or an epoch time"),
            bad(field, rounded, "was rounded by a spreadsheet; save the column as whole numbers"),
            bad(field, f"{field} < {clock.EARLIEST}", f"is before 1980. {hint}"),
            bad(field, f"{field} > {clock.latest()}", f"is in the future. {hint}"),
        ]
    return checks
