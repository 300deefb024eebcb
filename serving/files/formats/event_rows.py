"""Logs that mix answers with other events, such as hints, and mark those as not correct."""

import re
from collections import defaultdict
from typing import NamedTuple

import duckdb

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.formats.layout import Layout
from tutortrace.serving.files.options import Blanks, ReadOptions
from tutortrace.serving.files.tables.columns import normalized, quoted_list

SAMPLE_ROWS, SAMPLE_COLUMNS = 20_000, 200
EVENT_TYPES = 30  # a column with more distinct values does not hold event types
EVENT_COLUMN = re.compile(r"(event|action|verb|log|row|record)(type|name|kind)?")
OTHER_EVENT = re.compile(r"hint|(?<!re)view", re.IGNORECASE)
ANSWER_EVENT = re.compile(r"answer|attempt|try|submi|respon|wrong|correct|fail", re.IGNORECASE)
CHANCE = 1e-4  # the probability below which a value with no right answers is not a coincidence


class ValueCount(NamedTuple):
    value: str
    rows: int
    right: int
    wrong: int


def refuse_other_events(
    db: duckdb.DuckDBPyConnection, layout: Layout, options: ReadOptions
) -> None:
    """Raises if an unused column has values whose rows are never right."""
    unused = set(layout.unused_columns())
    names = {f"c{i}": name for i, name in enumerate(layout.sheet.header) if name in unused}
    if not names:
        return
    columns = list(names)[:SAMPLE_COLUMNS]
    counts = db.execute(
        f"""WITH sample AS (
            SELECT truth({layout.cells["correct"]}) AS credit,
                {", ".join(f"coalesce(trim({c}), '') AS {c}" for c in columns)}
            FROM sheet WHERE NOT blank USING SAMPLE reservoir({SAMPLE_ROWS}) REPEATABLE (0))
        SELECT name, value, count(*), count(*) FILTER (credit > 0), count(*) FILTER (credit = 0)
        FROM (UNPIVOT sample ON {", ".join(columns)}) GROUP BY name, value
        QUALIFY count(*) OVER (PARTITION BY name) <= {EVENT_TYPES} ORDER BY value"""
    ).fetchall()
    by_column = defaultdict(list)
    for column, *count in counts:
        by_column[column].append(ValueCount(*count))
    for column, name in names.items():
        answers = [count for count in by_column[column] if count.right]
        others = [count for count in by_column[column] if not count.right]
        if options.blanks is Blanks.SKIP:  # rows without an outcome are left out anyway
            others = [count for count in others if count.wrong]
        if answers and (events := _other_events(name, answers, others)):
            kept = [count.value for count in by_column[column] if count.value not in events]
            flags = " ".join(f"--where {name.strip() + '=' + value!r}" for value in kept)
            raise TutorTraceError(
                f"{layout.sheet.path}: no row is correct where {name!r} is {quoted_list(events)}. "
                f"Give {flags} if those are hints or other events, or --ignore {name.strip()!r} "
                "if they are wrong answers.",
                code="ambiguous_events",
            )


def _other_events(name: str, answers: list[ValueCount], others: list[ValueCount]) -> list[str]:
    """Those of the values without a right answer that may be kinds of event."""
    values = [
        c.value for c in others if OTHER_EVENT.search(c.value) or not ANSWER_EVENT.search(c.value)
    ]
    if EVENT_COLUMN.fullmatch(normalized(name)) or any(map(OTHER_EVENT.search, values)):
        return values
    # Counts of hints, and columns that restate the outcome, also have values that are never right.
    first = answers[0]
    if len(answers) > 1 or not first.wrong or not any(map(str.isalpha, first.value)):
        return []
    share = first.rows / (first.rows + sum(count.rows for count in others))
    return values if share**first.right < CHANCE else []
