"""EdNet's KT1: a file for each student, whose answers are marked against questions.csv."""

import duckdb

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.formats.generic import with_column_overrides
from tutortrace.serving.files.formats.layout import Layout, NamedColumns, has_columns
from tutortrace.serving.files.options import Blanks, Format, ReadOptions
from tutortrace.serving.files.tables.sheet import Sheet

NAMES = {"solvingid", "questionid", "useranswer"}


def read(db: duckdb.DuckDBPyConnection, sheet: Sheet, options: ReadOptions) -> Layout:
    column = NamedColumns(sheet, Format.EDNET)
    student, item, response = column("student_id"), column("question_id"), column("user_answer")
    if not db.execute("FROM duckdb_tables() WHERE table_name = 'solutions'").fetchall():
        raise TutorTraceError(
            "EdNet's logs do not say which answers are right. Give its contents/questions.csv "
            "with --items."
        )
    sheet.load(db)
    layout = Layout(
        sheet=sheet,
        source=f"sheet LEFT JOIN solutions ON question = {item}",
        cells={
            "student_id": student,
            "item_id": item,
            "correct": f"({response} = solution)::VARCHAR",
            "timestamp": column("timestamp"),
            "elapsed_ms": f"cell_value({column('elapsed_time')})",
            "group_id": column("solving_id"),
            "response": response,
        },
        problem="NULL::VARCHAR"
        if "correct" in options.columns
        else f"if(solution IS NULL, 'item ' || {item}[:40] || ' is not in questions.csv', NULL)",
        is_blank=f"{response} IS NULL",
        blanks=Blanks.SKIP,  # students practise freely here, and may leave at any question
        origins={
            "student_id": "each file's name",
            "correct": "'user_answer', against the answers in questions.csv",
        },
    )
    return with_column_overrides(db, layout, options)


def question_cells(db: duckdb.DuckDBPyConnection, sheet: Sheet) -> dict[str, str] | None:
    """Item fields, if the sheet is EdNet's or Riiid's questions.csv. Also fills `solutions`."""
    if not has_columns(sheet, {"questionid", "bundleid", "correctanswer", "part", "tags"}):
        return None
    column = NamedColumns(sheet, Format.EDNET)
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
