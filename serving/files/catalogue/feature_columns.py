"""The `feature.NAME` columns of an item file."""

import duckdb

from tutortrace.serving.files.tables.sheet import Sheet

FEATURE_PREFIX = "feature."


def feature_columns(sheet: Sheet) -> dict[str, int]:
    return {
        name.strip()[len(FEATURE_PREFIX) :].strip().casefold(): i
        for i, name in enumerate(sheet.header)
        if name.strip().casefold().startswith(FEATURE_PREFIX)
    }


def feature_cell(db: duckdb.DuckDBPyConnection, sheet: Sheet, column: int) -> str:
    """SQL for a feature column. In a mostly numeric column, numbers are typed as numbers."""
    text = f"cell_value(c{column})"
    number = f"number({_without_thousands(db, sheet, column)})"
    query = f"SELECT 2 * count({number}) > count({text}) FROM sheet WHERE NOT blank"
    if not db.execute(query).fetchall()[0][0]:
        return f"cell_text(c{column})"
    union_type = "UNION(number DOUBLE, category VARCHAR)"
    text = f"if(regexp_full_match({text}, '#.*[!?]'), NULL, {text})"  # a spreadsheet's #DIV/0!
    return f"if({number} IS NULL, {text}::{union_type}, {number}::{union_type})"


def _without_thousands(db: duckdb.DuckDBPyConnection, sheet: Sheet, column: int) -> str:
    """SQL for the cell's text. The column's other numbers show whether 1,200 is 1200 or 1.2."""
    text = f"cell_value(c{column})"
    spaced = rf"regexp_full_match({text}, '-?\d{{1,3}}(['' \x{{a0}}\x{{202f}}]\d{{3}})+([.,]\d+)?')"
    cell = rf"if({spaced}, regexp_replace({text}, '[^\d.,-]', '', 'g'), {text})"
    decimal_mark = "," if sheet.saved_separator == ";" else "."
    for mark, other in (",.", ".,"):
        grouped = rf"regexp_full_match({text}, '-?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([{other}]\d+)?')"
        ((first, thousands, decimals, padded, whole),) = db.execute(
            rf"""SELECT min(position) FILTER (is_grouped),
                bool_or(is_grouped AND regexp_matches(text, '[.,].*[.,]')),
                bool_or(NOT is_grouped AND regexp_full_match(text, '-?\d*[{mark}]\d+')),
                bool_or(is_grouped AND ends_with(text, '0')),
                bool_or(regexp_full_match(text, '-?[1-9]\d{{0,2}}'))
            FROM (SELECT position, {text} AS text, {grouped} AS is_grouped
                FROM sheet WHERE NOT blank)"""
        ).fetchall()
        if first is None or (not thousands and decimals):
            continue
        # A column that pads 1,200 to three decimals would also write 950 as 950,000.
        if thousands or (padded and whole and (mark == "," or decimal_mark == ",")):
            return f"if({grouped}, replace({text}, '{mark}', ''), {cell})"
        if mark != decimal_mark:
            raise sheet.error(
                first,
                f"the number under {sheet.header[column]!r} could have thousands or decimals. "
                "Save the column without a thousands separator, or with fewer decimals.",
            )
    return cell
