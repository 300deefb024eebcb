"""Turns a layout's text into the typed table `parsed`, with a `problem` for each bad row."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import duckdb

from tutortrace.schemas import clock, limits
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.formats.layout import ITEM_TAGS, LOG_FIELDS, Layout
from tutortrace.serving.files.options import ReadOptions, TimeUnit
from tutortrace.serving.files.values.names import SUMMARY
from tutortrace.serving.files.values.timestamps import STARTED, TIME_FIELDS, parse_timestamps

IDS = ("student_id", "item_id", "group_id", "event_id")
WITH_ZONE = re.compile(r"\d:\d\d.*(Z|[+-]\d\d(:?\d\d)?|[A-Z]{3}|[a-z]/[A-Z]\w+)$")
BAD_SHARE = 0.2  # more bad outcomes than this mean another scale, and not typing errors


@dataclass(frozen=True)
class Parsed:
    passed_over: dict[str, int]  # counts of skipped rows, by reason
    columns: dict[str, str]  # where each field comes from, with its unit
    notes: list[str]
    time_zone: str | None  # in which its times were read, if they are dates that name none


def parse_answers(db: duckdb.DuckDBPyConnection, layout: Layout, options: ReadOptions) -> Parsed:
    options = replace(options, time_unit=options.time_unit or layout.time_unit)
    texts = [f"{layout.cells.get(f, 'NULL::VARCHAR')} AS {f}_text" for f in (*LOG_FIELDS, STARTED)]
    kind = "TABLE" if layout.materialize else "VIEW"
    is_blank = "is_unanswered"
    if options.blanks:
        is_blank += """ OR cell_value(correct_text) IS NULL AND unreadable IS NULL
            AND student_id_text IS NOT NULL AND item_id_text IS NOT NULL"""
    db.execute(
        f"""CREATE {kind} rows AS
        SELECT position, malformed, {layout.order} AS sequence, {", ".join(texts)},
            malformed OR {layout.is_answer} AS is_answer,
            {layout.is_blank} AS is_unanswered, {layout.problem} AS unreadable
        FROM {layout.source} WHERE NOT blank;
        CREATE VIEW cells AS SELECT * REPLACE (if(is_blank, '0', correct_text) AS correct_text)
        FROM (SELECT *, NOT malformed AND ({is_blank}) AS is_blank FROM rows WHERE is_answer)"""
    )
    ((non_answers,),) = db.execute("SELECT countif(NOT is_answer) FROM rows").fetchall()
    units, notes = _type_cells(db, layout, options)
    first_time = db.execute("SELECT timestamp_text FROM cells WHERE timestamp_text != '' LIMIT 1")
    names_zone = any(WITH_ZONE.search(text) for (text,) in first_time.fetchall())
    db.execute(
        f"DROP VIEW cells; DROP {kind} rows; DROP TABLE sheet; DROP TABLE IF EXISTS text_times"
    )
    columns = {
        name: f"{origin} ({units[name]})" if units.get(name) else origin
        for name, origin in layout.columns().items()
    }
    passed_over = Counter(layout.passed_over)
    passed_over[f"rows that are {layout.non_answers}"] = non_answers or 0
    zone = options.time_zone or "UTC"
    local_zone = zone if f"in {zone}" in units.get("timestamp", "") and not names_zone else None
    return Parsed(dict(+passed_over), columns, layout.notes + notes, local_zone)


def _type_cells(
    db: duckdb.DuckDBPyConnection, layout: Layout, options: ReadOptions
) -> tuple[dict[str, str], list[str]]:
    """Returns the unit of each field that has one, and notes on what it assumed."""
    ((fractions, failing),) = db.execute(
        f"SELECT count(*), countif(credit < {options.pass_mark}) "
        "FROM (SELECT truth(correct_text) AS credit FROM cells) WHERE credit > 0 AND credit < 1"
    ).fetchall()
    if options.bad_rows:
        _check_outcome_scale(db, layout)
    times = parse_timestamps(db, str(layout.sheet.path), options, layout.cells)
    unit = layout.duration_unit
    amount = "quantity(elapsed_ms_text)"
    if unit is not TimeUnit.MILLISECONDS:  # in 12,345 seconds, the comma starts the decimals
        amount = f"coalesce(number(elapsed_ms_text), {amount})"
    values = {
        **{field: f"{field}_text" for field in IDS + ITEM_TAGS if field != "group_id"},
        "credit": "truth(correct_text)",
        "correct": f"credit >= {options.pass_mark}",
        "score": "coalesce(number(score_text), credit)" if fractions else "number(score_text)",
        **times.values,
        "group_id": "group_id_text || coalesce(' at ' || timestamp, '')"
        if layout.groups_by_time
        else "group_id_text",
        "duration": f"coalesce({amount} * {unit.milliseconds}, written_duration(elapsed_ms_text), "
        f"if(elapsed_ms_text IS NULL, timestamp - {STARTED}, NULL))",
        "elapsed_ms": "if(duration >= 0, try_cast(duration AS BIGINT), NULL)",
        "saw_explanation": "yes_or_no(saw_explanation_text)",
        "response": "response_text",
        **{name: f"try_cast(number({name}_text) AS INTEGER)" for name in ("hints", "rating")},
    }
    typed = ", ".join(f"{sql} AS {field}" for field, sql in values.items())
    db.execute(
        f"""CREATE TABLE parsed AS
        SELECT position, sequence, {", ".join(LOG_FIELDS)}, is_blank,
            CASE {" ".join(_checks(layout))} END AS problem
        FROM (SELECT cells.*, {typed} FROM cells {times.joins})"""
    )
    notes = times.notes
    if failing:
        notes.append(f"Answers with partial credit below --pass-mark, and so wrong: {failing:,}.")
    return times.units | {"elapsed_ms": unit.name.lower()}, notes


def _check_outcome_scale(db: duckdb.DuckDBPyConnection, layout: Layout) -> None:
    """Refuses a scale such as 1 to 5, where skipping 2 to 5 would keep the 1s as correct."""
    ((rows, bad, above, distinct_credits, example),) = db.execute(
        """SELECT count(*), countif(bad), count(*) FILTER (credit > 1),
            count(DISTINCT credit) FILTER (NOT bad), max(correct_text) FILTER (bad)
        FROM (SELECT correct_text, truth(correct_text) AS credit,
                coalesce(credit NOT BETWEEN 0 AND 1, true) AS bad
            FROM cells WHERE cell_value(correct_text) IS NOT NULL AND unreadable IS NULL
                AND NOT is_blank)"""
    ).fetchall()
    many = max(1, BAD_SHARE * rows)
    if rows and (above > many or (bad > many and distinct_credits == 1)):
        raise TutorTraceError(
            f"{layout.sheet.path}: {bad:,} of {rows:,} outcomes are not from 0 to 1, such as "
            f"{example[:40]!r}, so the column has another scale and skipping them would misread "
            "the rest. For marks, give --max-points N; otherwise write them as 1 and 0."
        )


def _checks(layout: Layout) -> list[str]:
    """The WHEN clauses that name a row's first problem."""

    def bad(field: str, condition: str, reason: str) -> str:
        text = f"{field}_text"
        return (
            f"WHEN {text} IS NOT NULL AND coalesce({condition}, true) "
            f"THEN '{field} \"' || {text}[:40] || '\" {reason}'"
        )

    checks = [
        f"WHEN malformed THEN '{layout.sheet.MALFORMED}'",
        "WHEN unreadable IS NOT NULL THEN unreadable",
    ]
    checks.append(
        "WHEN (student_id_text IS NULL OR item_id_text IS NULL) AND regexp_full_match("
        f"concat(student_id_text, item_id_text), '{SUMMARY.pattern}', 'i') "
        "THEN 'the row holds totals, and is no answer'"
    )
    checks += [
        f"WHEN {field}_text IS NULL THEN '{field} is empty'" for field in ("student_id", "item_id")
    ]
    checks.append(
        "WHEN correct_text IS NULL THEN 'correct is empty. If that is a question left blank, "
        "give --blanks skip or --blanks wrong'"
    )
    for field in (*IDS, "topic", "bundle", "course", "response"):
        too_long = f"length({field}) > {limits.ID_LENGTH}"
        checks.append(bad(field, too_long, f"is over {limits.ID_LENGTH} characters long"))
        checks.append(bad(field, f"contains({field}, chr(0))", "holds a NUL character"))
    checks += [
        bad("correct", "credit NOT BETWEEN 0 AND 1", "is not true, false or a number from 0 to 1"),
        bad("score", "number(score_text) NOT BETWEEN 0 AND 1", "is not a number from 0 to 1"),
        bad(
            "elapsed_ms",
            f"duration > {limits.ELAPSED_MS}",
            f"is not a number of {layout.duration_unit.name.lower()}, or a time such as 0:01:30",
        ),
        bad("saw_explanation", "saw_explanation IS NULL", "is not true or false"),
        bad(
            "hints",
            f"hints != number(hints_text) OR hints NOT BETWEEN 0 AND {limits.HINTS}",
            "is not a count",
        ),
        bad("rating", "number(rating_text) NOT IN (1, 2, 3, 4)", "is not 1, 2, 3 or 4"),
    ]
    # Where decimal commas are usual, points group thousands. Milliseconds are whole as a rule.
    separator = layout.sheet.saved_separator
    ambiguous_marks = dict.fromkeys(TIME_FIELDS, "." if separator == ";" else "")
    if layout.duration_unit is TimeUnit.MILLISECONDS:
        ambiguous_marks["elapsed_ms"] = "" if separator == "," else ".,"
    else:
        ambiguous_marks["elapsed_ms"] = "." if separator == ";" else ","
    for field, marks in ambiguous_marks.items():
        grouped = rf"regexp_full_match({field}_text, '[1-9]\d{{0,2}}[{marks}]\d{{3}}')"
        reason = "could have thousands or decimals; save it without a separator"
        checks += [bad(field, grouped, reason)] if marks else []
    hint = "For times in another unit or from another origin, give --time-unit or --time-origin"
    for field in TIME_FIELDS:
        rounded = rf"regexp_full_match({field}_text, '\d[.,]\d{{0,8}}[eE]\+?\d+')"
        checks += [
            bad(field, f"{field} IS NULL", "is not a date or an epoch time"),
            bad(field, rounded, "was rounded by a spreadsheet; save the column as whole numbers"),
            bad(field, f"{field} < {clock.EARLIEST}", f"is before 1980. {hint}"),
            bad(field, f"{field} > {clock.latest()}", f"is in the future. {hint}"),
        ]
    return checks
