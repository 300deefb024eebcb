"""Takes an import out of the store again."""

import sqlalchemy as sa

from tutortrace.schemas import tables
from tutortrace.serving.engine.checkpointing import renew_long_histories
from tutortrace.serving.engine.unit_of_work import unit_of_work
from tutortrace.serving.store import status
from tutortrace.serving.store.database import Database
from tutortrace.serving.store.derived import evidence
from tutortrace.serving.store.sql import in_chunks
from tutortrace.serving.store.students import classes


def undo_import(database: Database, import_id: int) -> int:
    """Removes the answers that an import stored, and gives their number. Items stay."""
    answers, imports = tables.answers, tables.imports
    with database.read() as connection:
        touched = sa.select(answers.c.student).filter_by(import_id=import_id)
        query = sa.select(*tables.students.c["id", "student_id"])
        students = connection.execute(query.where(tables.students.c.id.in_(touched))).all()
    removed, item_ids = 0, set[str]()
    for _, student_id in students:
        with unit_of_work(database, [student_id]) as work:
            rows = work.remove(student_id, import_id)
        removed += len(rows)
        item_ids.update(answer.item_id for answer in rows)
    with database.read() as connection:
        joined = classes.joined_by(connection, import_id)
    for chunk in in_chunks(joined):
        with database.write() as connection:
            classes.undo_joining(connection, chunk)
    with database.write() as connection:
        status.lock(connection)
        evidence.delete_unused(connection, item_ids)  # of an import that never finished
        connection.execute(imports.delete().filter_by(id=import_id))
    renew_long_histories(database, [number for number, _ in students])
    return removed
