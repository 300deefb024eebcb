"""Making, listing and deleting classes."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from tutortrace.schemas.classes import (
    ClassDeleted,
    ClassPage,
    ClassReceipt,
    ClassSummary,
    ClassUpdate,
)
from tutortrace.schemas.errors import ConflictError
from tutortrace.serving.service.namespace import ClassNamespace, honour_erasures
from tutortrace.serving.service.part import ScopedPart
from tutortrace.serving.service.scope import Scope
from tutortrace.serving.service.students import StudentService
from tutortrace.serving.store import status
from tutortrace.serving.store.keys import TRUST_SECONDS
from tutortrace.serving.store.sql import in_chunks
from tutortrace.serving.store.students import classes, tombstones

TRANSACTION_MEMBERS = 2000  # few enough that a live service's writes hardly wait
CLASS_COST = 40  # a class takes as long to write as so many members
LISTED = 10  # ids in a message


class ClassService(ScopedPart):
    def __init__(self, scope: Scope, students: StudentService) -> None:
        super().__init__(scope)
        self._students = students

    def update(self, updates: Sequence[ClassUpdate]) -> ClassReceipt:
        stored_ids = self.scope.stored_ids(_all_students(updates))
        for update in updates:
            if update.strict and not update.new:
                self._refuse_second_accounts(update)
                self._require_members(update.class_id, update.remove or (), stored_ids)
        self._enrol(updates, stored_ids)
        return ClassReceipt(stored=len(updates))

    def uploaded_accounts(self, class_id: str, student_ids: Collection[str]) -> dict[str, str]:
        """Returns the account of each whom a teacher's upload has given another id in the class."""
        if not self.exists(class_id):
            return {}
        return ClassNamespace(self.scope, class_id).uploaded_accounts(student_ids)

    def _refuse_second_accounts(self, update: ClassUpdate) -> None:
        if accounts := self.uploaded_accounts(update.class_id, _students(update)):
            one, account = min(accounts.items())
            raise ConflictError(
                f"A teacher's upload has brought {one!r} into the class as {account!r}. Give that "
                "id, or first run `tutortrace students merge` to join the two.",
                code="uploaded_account",
            )

    def _require_members(
        self, class_id: str, student_ids: Sequence[str], stored_ids: Mapping[str, str]
    ) -> None:
        with self.database.read() as connection:
            number = self.scope.class_number(connection, class_id)
            numbers = classes.numbers_by_student(connection, [stored_ids[s] for s in student_ids])
        if others := [one for one in student_ids if number not in numbers[stored_ids[one]]]:
            listed = ", ".join(map(repr, others[:LISTED]))
            more = f" and {len(others) - LISTED:,} more" if len(others) > LISTED else ""
            raise ConflictError(
                f"The class {class_id!r} has no student {listed}{more}.", code="not_in_class"
            )

    def import_roster(
        self, updates: Sequence[ClassUpdate], import_id: int, accounts: Mapping[str, str] | None
    ) -> int:
        """Leaves out students who were erased and have not come back, and returns how many rows.

        A teacher's roster needs the `accounts` of their class's namespace.
        """
        stored_ids = accounts or self.scope.stored_ids(_all_students(updates))
        for update in () if accounts else updates:
            listed = [stored_ids[student_id] for student_id in _students(update)]
            honour_erasures(self.database, update.class_id, listed)
        with self.database.read() as connection:
            marked = tombstones.erased_at(connection, status.read(connection), stored_ids.values())
            erased = marked.keys() - classes.known(connection, marked)
        kept = {sent: stored for sent, stored in stored_ids.items() if stored not in erased}
        self._enrol(updates, kept, import_id)
        return sum(student not in kept for update in updates for student in _students(update))

    def fill_names(self, class_id: str, names: Mapping[str, str], import_id: int | None) -> None:
        """Names those members who have no name yet. Undoing the import takes it back."""
        key = self.scope.key
        for chunk in in_chunks([*self.scope.reachable(names).items()], TRANSACTION_MEMBERS):
            by_stored_id = {stored_id: names[sent] for sent, stored_id in chunk}
            with self.database.write() as connection:
                status.lock(connection)
                number = self.scope.class_number(connection, class_id)
                named = classes.names(connection, list(by_stored_id), (), key.classes)
                missing = {one: name for one, name in by_stored_id.items() if one not in named}
                classes.set_names(connection, number, missing, key.is_bound, import_id)

    def _enrol(
        self,
        updates: Sequence[ClassUpdate],
        stored_ids: Mapping[str, str],
        import_id: int | None = None,
    ) -> None:
        """Works in short transactions. If it is cut off, the same request does the rest."""

        def stored(student_ids: Iterable[str] | None) -> list[str]:
            return [stored_ids[one] for one in student_ids or () if one in stored_ids]

        if new_ids := [update.class_id for update in updates if update.new]:
            with self.database.write() as connection:
                for class_id in new_ids:
                    classes.create(connection, class_id)
        for pieces in _transactions(updates):
            with self.database.write() as connection:
                for piece in pieces:
                    changes = piece.model_dump(include={"name"}, exclude_unset=True)
                    number = classes.save(connection, piece.class_id, changes)
                    named = (piece.names or {}).items()
                    names = {stored_ids[one]: name for one, name in named if one in stored_ids}
                    classes.add(connection, number, [*names, *stored(piece.add)], import_id)
                    classes.set_names(connection, number, names, self.scope.key.is_bound, import_id)
                    classes.remove(connection, number, stored(piece.remove))

    def exists(self, class_id: str) -> bool:
        with self.database.read() as connection:
            return classes.number_of(connection, class_id) is not None

    def page(self, limit: int, cursor: str | None) -> ClassPage:
        with self.database.read() as connection:
            rows = classes.page(connection, limit + 1, cursor, self.scope.key.classes)
        return ClassPage(
            classes=[ClassSummary(**row._asdict()) for row in rows[:limit]],
            next_cursor=rows[limit - 1].class_id if len(rows) > limit else None,
        )

    def delete(self, class_id: str, erase: bool, dry_run: bool) -> ClassDeleted:
        """The class goes last, so if this is cut off, the same request does the rest."""
        with self.database.read() as connection:
            number = self.scope.class_number(connection, class_id)
            if dry_run:
                return ClassDeleted(erased=erase * classes.by_number(connection, number).students)
        erased, is_deleted = 0, False
        while not is_deleted:
            with self.database.read() as connection:
                stored_ids = classes.member_ids(connection, number, TRANSACTION_MEMBERS)
            if erase:
                self._students.erase_stored(stored_ids)
                erased += len(stored_ids)
            with self.database.write() as connection:
                classes.remove(connection, number, stored_ids)
                is_deleted = classes.delete_if_empty(connection, number)
        time.sleep(TRUST_SECONDS)  # until no worker takes its course for that of a key
        return ClassDeleted(erased=erased, pending=not self._students.clear_traces())


def _students(update: ClassUpdate) -> list[str]:
    return [*(update.add or ()), *(update.names or ()), *(update.remove or ())]


def _all_students(updates: Sequence[ClassUpdate]) -> set[str]:
    return {student_id for update in updates for student_id in _students(update)}


def _transactions(updates: Sequence[ClassUpdate]) -> Iterator[list[ClassUpdate]]:
    pieces, size = [], 0
    for piece in (piece for update in updates for piece in _pieces(update)):
        pieces.append(piece)
        if (size := size + CLASS_COST + len(_students(piece))) >= TRANSACTION_MEMBERS:
            yield pieces
            pieces, size = [], 0
    if pieces:
        yield pieces


def _pieces(update: ClassUpdate) -> Iterator[ClassUpdate]:
    """Cuts up an update of many students."""
    if len(_students(update)) <= TRANSACTION_MEMBERS:
        yield update
        return
    bare = update.model_copy(update={"add": None, "names": None, "remove": None})
    for field in ("add", "remove"):
        for chunk in in_chunks(getattr(update, field) or (), TRANSACTION_MEMBERS):
            yield bare.model_copy(update={field: chunk})
    for pairs in in_chunks([*(update.names or {}).items()], TRANSACTION_MEMBERS):
        yield bare.model_copy(update={"names": dict(pairs)})
