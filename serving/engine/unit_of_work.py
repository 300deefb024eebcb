"""A transaction that changes answers, and keeps all that follows from them in step."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from tutortrace.schemas.errors import BusyError
from tutortrace.schemas.records import Answer
from tutortrace.schemas.stored import Batches, Outcome
from tutortrace.schemas.tables import NEVER
from tutortrace.serving.engine.owners import SenderClasses, answer_owners
from tutortrace.serving.engine.sums import update_sums
from tutortrace.serving.model.catalogue import Catalogue
from tutortrace.serving.model.features import estimates
from tutortrace.serving.store import sql, status
from tutortrace.serving.store.answers import recording, voiding
from tutortrace.serving.store.answers.deduplication import PendingAnswers, deduplicate
from tutortrace.serving.store.answers.recording import Change
from tutortrace.serving.store.database import Database
from tutortrace.serving.store.derived import checkpoints, evidence, unfolded
from tutortrace.serving.store.students import classes, merges, rows, tombstones


class StaleViewError(BusyError):
    """A merge or a restore came between looking the students up and locking them."""

    def __init__(self) -> None:
        super().__init__("The store has just changed. Try again.", code="overloaded")


class UnitOfWork:
    """It holds the locks of the students that it was begun for, and changes only their answers.

    When it ends, it writes their counts and revisions and the store's sums, and discards the
    checkpoints that no longer hold. It replays nothing, so estimates must be made before it begins.
    """

    def __init__(self, connection: sa.Connection, student_ids: Collection[str]) -> None:
        self.connection = connection
        if sql.on_sqlite(connection):  # a write holds the whole database already
            self.status = status.read(connection, student_ids)
            new = [name for name, row in self.status.students.items() if not row.id]
            self.status.students.update(rows.lock(connection, new))
        else:
            locked = rows.lock(connection, student_ids)
            self.status = status.read(connection, student_ids)._replace(students=locked)
        if self.status.merged:
            raise StaleViewError
        behind = [row.id for row in self.status.students.values() if row.unfolded_from]
        self._folded = unfolded.take(connection, behind)
        self._added: list[Outcome] = []
        self._removed: list[Outcome] = []
        self._voided = Counter[str]()
        self._emptied: set[int] = set()
        self._erased_items: set[str] = set()
        self.revised: dict[int, int] = {}  # students, each with the moment of their first change

    def record(
        self,
        batches: Batches,
        estimates_by_place: Mapping[tuple[str, int], bytes],
        catalogue: Catalogue,
        sender_classes: SenderClasses,
        in_sequence: bool = False,
        import_id: int | None = None,
    ) -> dict[str, PendingAnswers]:
        """Stores the answers that are new. Their estimates are found by student id and place."""
        by_student = deduplicate(self.connection, self.status, batches, in_sequence)
        pending = [by_student[student_id] for student_id in sorted(by_student)]
        places = (
            (name, sent.place) for name in sorted(by_student) for sent in by_student[name].new
        )
        # An answer lacks an estimate only if its stored twin has been removed in the meantime.
        packed = (estimates_by_place.get(place, estimates.UNLEARNED) for place in places)
        owners = answer_owners(self.connection, by_student, catalogue, sender_classes)
        self._added += recording.insert(self.connection, pending, packed, owners, import_id)
        self.revised |= {
            answers.student.id: answers.new[0].moment for answers in pending if answers.is_late
        }
        return by_student

    def amend(
        self,
        student_id: str,
        event_id: str,
        changes: Mapping[str, Any],
        key_classes: Collection[int] | None,
    ) -> tuple[Answer, bool]:
        """Returns the answer as it now stands, and whether it is void.

        An answer that a key of these classes may not read is not found.
        """
        number = self.status.students[student_id].id
        answer, void, change = recording.amend(
            self.connection, number, event_id, changes, key_classes
        )
        self._revise(change)
        return answer, void

    def set_void(self, item_id: str, answer_numbers: Sequence[int], void: bool) -> int:
        """Returns the number of answers that changed."""
        change = voiding.set_void(self.connection, item_id, answer_numbers, void)
        self._revise(change)
        return len(change.added) + len(change.removed)

    def remove(self, student_id: str, import_id: int | None = None) -> Sequence[Any]:
        """Deletes what an import stored of a student, or else all. Returns the answers' rows."""
        student = self.status.students[student_id].id
        removed = recording.delete(self.connection, student, import_id)
        self._revise(Change(removed=recording.outcomes(removed)))
        self._voided.subtract(answer.item_id for answer in removed if answer.void)
        if not recording.exist(self.connection, student):
            self._emptied.add(student)
        return removed

    def merge(self, student_id: str, into: str) -> int:
        """Returns the number of answers that moved, void ones included."""
        student, other = self.status.students[student_id].id, self.status.students[into].id
        moved = recording.move(self.connection, student, other)
        added = recording.outcomes(moved)
        self._revise(Change(added, [outcome._replace(student=student) for outcome in added]))
        if moved:  # even if all are void, since a student who was never revised is taken for new
            self.revised.setdefault(other, NEVER)
        self._emptied.add(student)
        had_class = classes.move_student(self.connection, student_id, into)
        if moved or had_class or merges.former_ids(self.connection, [student_id]):  # not a typo
            merges.add(self.connection, student_id, into)
        return len(moved)

    def erase(self, student_id: str, erased_at: int | None = None) -> int:
        """Returns the number of answers that went, void ones included."""
        removed = self.remove(student_id)
        left = classes.leave_all(self.connection, student_id)
        # The next upload of a class that they were in would make them anew under another id.
        numbers = {number for number, *_ in left} | {a.owner for a in removed if a.owner}
        uploaded = {f"{one}/{student_id}" for one in classes.ids(self.connection, numbers)}
        names = {student_id, *merges.forget(self.connection, student_id)}
        names |= uploaded - classes.known(self.connection, uploaded)
        tombstones.add(self.connection, names, removed, erased_at)
        self._erased_items.update(answer.item_id for answer in removed)
        return len(removed)

    def replace_estimates(self, new: Mapping[tuple[int, int], bytes]) -> None:
        """Each is found by its student's and its answer's number, unless that has gone since."""
        self._revise(recording.set_estimates(self.connection, new))

    def _revise(self, change: Change) -> None:
        self._added += change.added
        self._removed += change.removed
        self._voided.update(change.voided)
        for outcome in (*change.added, *change.removed):
            self.revised[outcome.student] = min(
                outcome.moment, self.revised.get(outcome.student, NEVER)
            )

    def finish(self) -> None:
        self._save_students()
        added = self._folded + self._added
        if added or self._removed or any(self._voided.values()):
            update_sums(self.connection, added, self._removed, self._voided)
        evidence.delete_unused(self.connection, self._erased_items)

    def _save_students(self) -> None:
        before = {row.id: row for row in self.status.students.values()}
        counts, rights = Counter[int](), Counter[int]()
        last_moments = {number: row.last_moment for number, row in before.items()}
        for sign, outcomes in ((1, self._added), (-1, self._removed)):
            for student, _, correct, moment, _ in outcomes:
                counts[student] += sign
                rights[student] += sign * correct
                last_moments[student] = max(last_moments[student], moment)
        after = [
            row._replace(
                answers=row.answers + counts[number],
                revision=row.revision + (number in self.revised),
                rights=row.rights + rights[number],
                last_moment=last_moments[number],
            )
            for number, row in before.items()
        ]
        rows.save(self.connection, [row for row in after if row != before[row.id]])
        rows.delete(self.connection, [r.id for r in after if r.is_fresh or r.id in self._emptied])
        checkpoints.discard_outdated(self.connection, self.revised)


@contextmanager
def unit_of_work(database: Database, student_ids: Collection[str] = ()) -> Iterator[UnitOfWork]:
    with database.write() as connection:
        work = UnitOfWork(connection, student_ids)
        yield work
        work.finish()
