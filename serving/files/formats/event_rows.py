"""Logs that mix answers with other events, such as hints, and mark those as not correct."""

import re
from collections import defaultdict
from typing import NamedTuple

import duckdb

from tutortrace.serving.files.formats.layout import Layout
from tutortrace.serving.files.tables.columns import normalized, quoted_list

SAMPLE_ROWS, SAMPLE_COLUMNS = 20_000, 200
EVENT_TYPES = 30  # a column with more distinct values does not hold event types
EVENT_COLUMN = re.compile(r"(event|action|verb|log|row|record)(type|name|kind)?")
CHANCE = 1e-4  # the probability below which a value with no right answers is not a coincidence


class ValueCount(NamedTuple):
    value: str
    rows: int
    right: int
    wrong: int


def where_advice(db: duckdb.DuckDBPyConnection, layout: Layout) -> str | None:
    """Advises `--where` if an unused column has values whose rows are never right."""
    unused = set(layout.unused_columns())
    names = {f"c{i}": name for i, name in enumerate(layout.sheet.header) if name in unused}
    if not names:
        return None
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
        if answers and others and _is_event_type(name, answers, others):
            flags = " ".join(f"--where {name.strip() + '=' + c.value!r}" for c in answers)
            return (
                f"No row is correct where {name!r} is {quoted_list([c.value for c in others])}. "
                f"If those are hints or other events, keep only the answers with {flags}."
            )
    return None


def _is_event_type(name: str, answers: list[ValueCount], others: list[ValueCount]) -> bool:
    if EVENT_COLUMN.fullmatch(normalized(name)):
        return True
    # Counts of hints, and columns that restate the outcome, also have values that are never right.
    first = answers[0]
    if len(answers) > 1 or not first.wrong or not any(map(str.isalpha, first.value)):
        return False
    share = first.rows / (first.rows + sum(count.rows for count in others))
    return bool(share**first.right < CHANCE)
