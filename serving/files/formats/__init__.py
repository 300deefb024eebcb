"""Maps the columns of each known log format to our fields.

Each format's module has `NAMES`, the column names by which its header is found; `matches`, which
recognises it; and `read`, which loads the sheet and returns its `Layout`.
"""

from types import ModuleType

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
from tutortrace.serving.files.options import Format, ReadOptions
from tutortrace.serving.files.tables.sheet import Sheet

# In the order in which they are tried.
MODULES: dict[Format, ModuleType] = {
    Format.EDNET: ednet,
    Format.RIIID: riiid,
    Format.ASSISTMENTS: assistments,
    Format.DATASHOP: datashop,
    Format.FLASHCARDS: flashcards,
    Format.PYKT: pykt,
    Format.TUTORTRACE: generic,
    Format.XAPI: xapi,
    Format.BLACKBOARD: blackboard,
    Format.ZIPGRADE: zipgrade,
    Format.CANVAS: canvas,
    Format.MOODLE: moodle,
    Format.FORMS: forms,
    Format.THREE_LINE: three_line,
    Format.MATRIX: matrix,
}


def recognise(sheet: Sheet, options: ReadOptions) -> Format:
    """Returns the first format that matches, or else ours, whose reader says what is missing."""
    if options.format is not Format.AUTO:
        return options.format
    fitting = (name for name, module in MODULES.items() if module.matches(sheet, options))
    return next(fitting, Format.TUTORTRACE)
