"""Takes an import out of the store again, as if it had never been made."""

from contextlib import suppress

from tutortrace.schemas.imports import ImportUndone
from tutortrace.serving.engine.checkpointing import renew_long_histories
from tutortrace.serving.engine.unit_of_work import StaleViewError, UnitOfWork, unit_of_work
from tutortrace.serving.store import status
from tutortrace.serving.store.answers import holds, imports
from tutortrace.serving.store.database import Database
from tutortrace.serving.store.derived import evidence
from tutortrace.serving.store.items import catalogue
from tutortrace.serving.store.sql import in_chunks
from tutortrace.serving.store.students import classes


def undo_import(database: Database, import_id: int) -> ImportUndone:
    """If it is cut off, the import stays listed, and undoing it again does the rest."""
    undone, item_ids, touched = ImportUndone(removed=0), set[str](), set[int]()
    while True:  # a merge may give its answers to another student meanwhile
        with database.read() as connection:
            students = holds.students_of(connection, import_id)
        if not students:
            break
        touched |= students.keys()
        for student_id in students.values():
            with suppress(StaleViewError), unit_of_work(database, [student_id]) as work:
                removed_from, restored = _take_back(work, student_id, import_id)
                item_ids.update(removed_from)
                undone.removed += len(removed_from)
                undone.restored += restored
    while True:
        with database.write() as connection:
            left = classes.undo_import(connection, import_id)
        if left is None:
            break
        undone.members += left
    for chunk in in_chunks(sorted(item_ids)):
        with database.write() as connection:
            catalogue.withdraw(connection, chunk)
            evidence.delete_unused(connection, chunk)
    with database.write() as connection:
        status.lock(connection)
        imports.delete(connection, import_id)
    renew_long_histories(database, sorted(touched))
    return undone


def _take_back(work: UnitOfWork, student_id: str, import_id: int) -> tuple[list[str], int]:
    """Returns the item of each answer that went, and how many got their earlier marks back."""
    connection, student = work.connection, work.status.students[student_id].id
    holders = holds.of_student(connection, student)
    if holders.pop(import_id, None):
        holds.replace(connection, student, holders)

    def first_holder(number: int, after: int) -> int | None:
        return min((i for i, held in holders.items() if i > after and number in held), default=None)

    # What a later import says of an answer stands. Undoing that one then goes further back.
    changes, restored = holds.take_changes(connection, import_id, student), {}
    later_changes = holds.changes(connection, changes)
    for number, earlier in changes.items():
        if heir := first_holder(number, import_id):
            holds.save_change(
                connection, heir, number, later_changes[number].get(heir, {}) | earlier
            )
        else:
            restored[number] = earlier
    work.replace_sent(restored)

    heirs = {n: first_holder(n, 0) for n in holds.first_stored(connection, import_id, student)}
    holds.set_first_imports(connection, {number: heir for number, heir in heirs.items() if heir})
    removed = work.remove(student_id, [number for number, heir in heirs.items() if not heir])
    return [answer.item_id for answer in removed], len(restored)
