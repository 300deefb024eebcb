"""The train.csv of Riiid's 2020 competition."""

import duckdb

from tutortrace.serving.files.formats.generic import with_column_overrides
from tutortrace.serving.files.formats.layout import Layout, NamedColumns
from tutortrace.serving.files.options import Format, ReadOptions, TimeUnit
from tutortrace.serving.files.tables.sheet import Sheet

NAMES = {"contentid", "contenttypeid", "taskcontainerid"}


def read(db: duckdb.DuckDBPyConnection, sheet: Sheet, options: ReadOptions) -> Layout:
    """A group's time and explanation stand on the rows of the student's next group."""
    column = NamedColumns(sheet, Format.RIIID)
    student, group, time = column("user_id"), column("task_container_id"), column("timestamp")
    is_answer = f"number({column('content_type_id')}) IS DISTINCT FROM 1"
    following = f"""(
        SELECT s, g, t, lead(spent) OVER later AS spent, lead(explained) OVER later AS explained
        FROM (SELECT {student} AS s, {group} AS g, {time} AS t, min(position) AS place,
                any_value({column("prior_question_elapsed_time")}) AS spent,
                any_value({column("prior_question_had_explanation")}) AS explained
            FROM sheet WHERE {is_answer} GROUP BY s, g, t)
        WINDOW later AS (PARTITION BY s ORDER BY number(t), place))"""
    sheet.load(db)
    layout = Layout(
        sheet=sheet,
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
        non_answers="lectures",
        origins={
            "elapsed_ms": "'prior_question_elapsed_time' of the next group",
            "saw_explanation": "'prior_question_had_explanation' of the next group",
        },
    )
    return with_column_overrides(db, layout, options)
