"""Makes an item's stored answers follow its voids and regrades, in short transactions."""

from collections.abc import Collection

from tutortrace.serving.engine.unit_of_work import StaleViewError, unit_of_work
from tutortrace.serving.store.answers import rules
from tutortrace.serving.store.database import Database


def sweep(
    database: Database,
    item_id: str,
    kind: rules.Kind,
    key_classes: Collection[int] | None = None,
    spare_amended: bool = False,
) -> int:
    """Returns the number of answers that changed."""
    changed = 0
    for void in (True, False):
        last = None
        while True:
            with database.read() as connection:
                item_rules = rules.of_items(connection, [item_id])
                stored = rules.next_answers(connection, item_id, void, key_classes, last)
            if not stored:
                break
            due = [
                answer
                for answer in stored
                if rules.required_values(item_rules, kind, answer)
                and not (spare_amended and rules.was_changed_alone(kind, answer))
            ]
            try:
                changed += _follow(database, kind, {a.id: a.student_id for a in due}) if due else 0
            except StaleViewError:  # a student has just been merged, so these are read again
                continue
            last = stored[-1]
    return changed


def _follow(database: Database, kind: rules.Kind, students_by_answer: dict[int, str]) -> int:
    with unit_of_work(database, set(students_by_answer.values())) as work:
        stored = rules.by_number(work.connection, students_by_answer)
        return work.follow_rules(kind, [a for a in stored if a.student_id in work.status.students])


def check_new_rules(database: Database) -> None:
    """Finishes sweeps that were cut off, and catches the answers that were stored during one."""
    with database.read() as connection:
        unchecked = rules.unchecked(connection)
    for number, item_id, kind in unchecked:
        sweep(database, item_id, kind, spare_amended=True)
        with database.write() as connection:
            rules.mark_checked(connection, number)
