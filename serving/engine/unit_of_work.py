"""A transaction that changes answers, and keeps all that follows from them in step."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from tutortrace.schemas.errors import BusyError
from tutortrace.schemas.records import Answer
from tutortrace.schemas.stored import Outcome, summable_credit
from tutortrace.schemas.tables import NEVER
from tutortrace.serving.engine.sums import update_sums
from tutortrace.serving.store import sql, status
from tutortrace.serving.store.answers import recording, rules
from tutortrace.serving.store.answers.pending import PendingAnswers
from tutortrace.serving.store.answers.recording import Change
from tutortrace.serving.store.database import Database
from tutortrace.serving.store.derived import backlog, checkpoints, evidence, unfolded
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
        self._unsettled = Counter[int]()
        self.revised: dict[int, int] = {}  # students, each with the moment of their first change

    def add(
        self, pending: Collection[PendingAnswers], inserted: Sequence[Outcome], late_before: int
    ) -> None:
        """Counts new answers. Those before `late_before` were not estimated as in a replay."""
        self._added += inserted
        for answers in pending:
            self._unsettled[answers.student.id] += answers.count_late(late_before)
            if answers.is_late:
                self.revised[answers.student.id] = answers.new[0].moment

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
        self.revise(change)
        if "moment" not in changes:
            return answer, void
        row = self._follow_rules_after_move(number, event_id, keeps_void="void" in changes)
        return answer._replace(correct=row.correct, score=row.score), row.void

    def _follow_rules_after_move(self, student: int, event_id: str, keeps_void: bool) -> Any:
        """The answer may have entered or left the reach of a rule. Returns its row."""
        (row,) = rules.by_event(self.connection, student, [event_id])
        item_rules = rules.of_items(self.connection, [row.item_id])
        for kind in rules.KINDS:
            if not (keeps_void if kind == "void" else rules.is_amended(row)):
                otherwise = rules.Rule(row.item_id, kind, is_undo=True)
                self.revise(rules.follow(self.connection, [*item_rules, otherwise], kind, [row])[1])
                (row,) = rules.by_event(self.connection, student, [event_id])
        return row

    def follow_rules(self, kind: rules.Kind, stored: Sequence[Any]) -> int:
        """Takes rows of `rules`, and returns the number of answers that changed."""
        item_rules = rules.of_items(self.connection, {answer.item_id for answer in stored})
        count, change = rules.follow(self.connection, item_rules, kind, stored)
        self.revise(change)
        return count

    def replace_sent(self, by_answer: Mapping[int, dict[str, Any]]) -> None:
        """Changes these fields of answers, as if they had been sent so."""
        for answer in rules.by_number(self.connection, by_answer):
            self.revise(rules.replace_sent(self.connection, answer, by_answer[answer.id]))
        changed = rules.by_number(self.connection, by_answer)
        self.follow_rules("regrade", [a for a in changed if not rules.is_amended(a)])

    def remove(self, student_id: str, numbers: Collection[int] | None = None) -> Sequence[Any]:
        """Deletes these answers of a student, or all. Returns their rows."""
        student = self.status.students[student_id].id
        removed = recording.delete(self.connection, student, numbers)
        self.revise(Change(removed=recording.outcomes(removed)))
        self._voided.subtract(answer.item_id for answer in removed if answer.void)
        if not recording.exist(self.connection, student):
            self._emptied.add(student)
        return removed

    def move(self, student_id: str, into: str) -> int:
        """Returns the number of answers that moved, void ones included."""
        student, other = self.status.students[student_id].id, self.status.students[into].id
        moved = recording.move(self.connection, student, other)
        added = recording.outcomes(moved)
        self.revise(Change(added, [outcome._replace(student=student) for outcome in added]))
        if moved:  # even if all are void, since a student who was never revised is taken for new
            self.revised.setdefault(other, NEVER)
            self._emptied.discard(other)
        self._emptied.add(student)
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
        self._count(recording.set_estimates(self.connection, new))

    def revise(self, change: Change) -> None:
        self._count(change)
        added, removed = (Counter(o.student for o in one) for one in (change.added, change.removed))
        self._unsettled += added | removed

    def _count(self, change: Change) -> None:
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
        counts, rights = Counter[int](), defaultdict[int, float](float)
        last_moments = {number: row.last_moment for number, row in before.items()}
        for sign, outcomes in ((1, self._added), (-1, self._removed)):
            for outcome in outcomes:
                student = outcome.student
                counts[student] += sign
                rights[student] += sign * summable_credit(outcome)
                last_moments[student] = max(last_moments[student], outcome.moment)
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
        gone = [row.id for row in after if row.is_fresh or row.id in self._emptied]
        rows.delete(self.connection, gone)
        backlog.add_drift(self.connection, sum(self._unsettled.pop(number, 0) for number in gone))
        backlog.add_unsettled(self.connection, self._unsettled)
        checkpoints.discard_outdated(self.connection, self.revised)


@contextmanager
def unit_of_work(database: Database, student_ids: Collection[str] = ()) -> Iterator[UnitOfWork]:
    with database.write() as connection:
        work = UnitOfWork(connection, student_ids)
        yield work
        work.finish()
