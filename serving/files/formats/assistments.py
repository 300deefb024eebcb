"""The skill-builder CSV of ASSISTments 2009."""

import duckdb

from tutortrace.serving.files.formats.generic import with_column_overrides
from tutortrace.serving.files.formats.layout import Layout, NamedColumns
from tutortrace.serving.files.options import Format, ReadOptions
from tutortrace.serving.files.tables.delimited import Delimited
from tutortrace.serving.files.tables.sheet import Sheet

NAMES = {"orderid", "assistmentid", "problemid"}


def read(db: duckdb.DuckDBPyConnection, sheet: Sheet, options: ReadOptions) -> Layout:
    """Rows with one order_id are one answer with several skills."""
    column = NamedColumns(sheet, Format.ASSISTMENTS)
    skill = options.skill_model or options.columns.get("skills", "skill_id")
    order = column("order_id")
    # The collapsed edition has one row an answer, with _ between its skill ids.
    skills = f"replace({column(skill)}, '_', ';')" if skill == "skill_id" else column(skill)
    layout = Layout(
        sheet=sheet,
        cells={
            "student_id": column("user_id"),
            "item_id": column("problem_id"),
            "correct": column("correct"),
            "elapsed_ms": f"cell_value({column.optional('ms_first_response')})",
            "event_id": order,
            "skills": f"cell_value({skills})",
        },
        order=f"try_cast({order} AS BIGINT)",
    )
    # The data set is Latin-1, so bad bytes are allowed in unused cells.
    if isinstance(file := sheet.source, Delimited):
        file.errors = "replace"
    sheet.load(db)
    layout = with_column_overrides(db, layout, options)
    garbled = f"contains(concat({', '.join(layout.cells.values())}), '\N{REPLACEMENT CHARACTER}')"
    for (position,) in db.execute(f"SELECT position FROM sheet WHERE {garbled} LIMIT 1").fetchall():
        raise sheet.error(
            position, "a name is not UTF-8 text. For the published file, give --encoding latin-1."
        )
    return layout
