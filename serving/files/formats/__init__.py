"""Maps the columns of each known log format to our fields.

Each format's module has `NAMES`, the column names by which its header is found, and `read`, which
loads the sheet and returns its `Layout`. It is recognised by all of those names, or by its own
`matches`. A quiz export has `find_questions` and `describe` instead, and says what it `NEEDS`.
"""

from types import ModuleType
from typing import cast

import duckdb

from tutortrace.serving.files.formats import (
    assistments,
    blackboard,
    canvas,
    datashop,
    ednet,
    flashcards,
    forms,
    generic,
    matrix,
    moodle,
    pykt,
    riiid,
    three_line,
    xapi,
    zipgrade,
)
from tutortrace.serving.files.formats.layout import Layout, format_error, has_columns
from tutortrace.serving.files.formats.quiz import read_quiz
from tutortrace.serving.files.options import Format, ReadOptions
from tutortrace.serving.files.tables.sheet import Sheet

# In the order in which they are tried.
QUIZ_EXPORTS: dict[Format, ModuleType] = {
    Format.BLACKBOARD: blackboard,
    Format.ZIPGRADE: zipgrade,
    Format.CANVAS: canvas,
    Format.MOODLE: moodle,
    Format.FORMS: forms,
}
MODULES: dict[Format, ModuleType] = {
    Format.EDNET: ednet,
    Format.RIIID: riiid,
    Format.ASSISTMENTS: assistments,
    Format.DATASHOP: datashop,
    Format.FLASHCARDS: flashcards,
    Format.PYKT: pykt,
    Format.TUTORTRACE: generic,
    Format.XAPI: xapi,
    **QUIZ_EXPORTS,
    Format.THREE_LINE: three_line,
    Format.MATRIX: matrix,
}


def recognise(sheet: Sheet, options: ReadOptions) -> Format:
    """Returns the first format that matches, or else ours, whose reader says what is missing."""
    if options.format is not Format.AUTO:
        return options.format
    for format, module in MODULES.items():
        if format in QUIZ_EXPORTS:
            fits = module.find_questions(sheet.header)
        elif hasattr(module, "matches"):
            fits = module.matches(sheet, options)
        else:  # a grid is never detected, since too many other tables look like one
            fits = format is not Format.MATRIX and has_columns(sheet, module.NAMES)
        if fits:
            return format
    return Format.TUTORTRACE


def read(
    db: duckdb.DuckDBPyConnection, sheet: Sheet, format: Format, options: ReadOptions
) -> Layout:
    module = MODULES[format]
    if format not in QUIZ_EXPORTS:
        return cast(Layout, module.read(db, sheet, options))
    if not (questions := module.find_questions(sheet.header)):
        raise format_error(sheet, format, module.NEEDS)
    return read_quiz(db, module.describe(sheet, questions, options), options)
