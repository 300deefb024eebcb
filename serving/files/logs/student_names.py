"""Finds the students' names in a quiz's export."""

from tutortrace.schemas import limits
from tutortrace.serving.files.catalogue.roster_file import COLUMNS
from tutortrace.serving.files.formats.converted import table_rows
from tutortrace.serving.files.logs.log import Log
from tutortrace.serving.files.options import Format
from tutortrace.serving.files.tables.columns import normalized

# In any other format, a column headed "name" may as well be the question's.
EXPORTS = (
    Format.MOODLE,
    Format.CANVAS,
    Format.FORMS,
    Format.BLACKBOARD,
    Format.ZIPGRADE,
    Format.MATRIX,
)


def names_in(log: Log) -> dict[str, str]:
    """Returns the names that it has, by the log's `student_ids`."""
    header = log.source_sheet.header
    ids = [i for i, heading in enumerate(header) if repr(heading) == log.columns.get("student_id")]
    unused = {normalized(heading): i for i, heading in enumerate(header) if i not in ids}

    def column(field: str) -> list[int]:
        columns = (unused[name] for name in COLUMNS[field] if name in unused)
        return [i for i in columns if header[i] in log.unused_columns][:1]

    parts = column("name") or column("first_name") + column("last_name")
    if log.format not in EXPORTS or not ids or not parts:
        return {}
    names, answered = {}, set(log.student_ids)
    for _, cells in table_rows(log.source_sheet):
        student_id = cells[ids[0]].strip()
        if student_id and log.options.stored_id:
            student_id = log.options.stored_id(student_id)
        name = " ".join(" ".join(cells[i] for i in parts).replace("\0", "").split())
        if student_id in answered and 0 < len(name) <= limits.ID_LENGTH:
            names[student_id] = name
    return names
