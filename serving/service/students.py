"""Listing, merging and erasing students."""

from collections.abc import Sequence

from tutortrace.schemas import api
from tutortrace.schemas.classes import Merge, Merged
from tutortrace.schemas.errors import ConflictError, NotFoundError, TutorTraceError
from tutortrace.schemas.tutoring import StudentPage
from tutortrace.serving.engine import merging
from tutortrace.serving.engine.checkpointing import renew_checkpoints
from tutortrace.serving.engine.unit_of_work import UnitOfWork, unit_of_work
from tutortrace.serving.scratch import remove_answer_copies
from tutortrace.serving.service.part import ScopedPart
from tutortrace.serving.store import status
from tutortrace.serving.store.sql import in_chunks
from tutortrace.serving.store.students import (
    accounts,
    classes,
    merges,
    pages,
    rows,
    tombstones,
)

TRANSACTION_STUDENTS = 10  # few, since other writers may have to wait for their erasure
EXAMPLES = 10


class StudentService(ScopedPart):
    def page(
        self, limit: int, cursor: str | None, search: str | None, class_id: str | None
    ) -> StudentPage:
        """A whole email address finds its student even where addresses are stored as hashes."""
        search = search and self.scope.pseudonym(search)
        cursor = self.scope.stored_cursor(cursor)
        with self.database.read() as connection:
            among = self.scope.class_numbers(connection, class_id)
            students, following = pages.page(
                connection, limit, cursor, search, among, self.scope.key.classes
            )
        shown = self.scope.shown_ids([following or "", *(s.student_id for s in students)])
        for student in students:
            student.student_id = shown[student.student_id]
        return StudentPage(students=students, next_cursor=following and shown[following])

    def merge(self, request: Merge) -> Merged:
        """Doing it again moves nothing. Merging into one of the account's aliases renames it."""
        student_id, into = map(self.scope.pseudonym, (request.student_id, request.into))
        if student_id == into:
            raise TutorTraceError("into: it is the same student.")
        with self.database.write() as connection:
            current = merges.current_ids(connection, [student_id, into])
            if current[student_id] != student_id:
                if current[student_id] == current[into]:
                    return Merged(moved=0)
                raise ConflictError(
                    f"student_id: it was merged into {current[student_id]!r}. To merge that whole "
                    "account, name it.",
                    code="already_merged",
                )
            if current[into] == student_id:
                merges.remove(connection, into)
            else:
                into = current[into]
            work = UnitOfWork(connection, [student_id, into])
            moved = merging.merge(work, student_id, into)
            work.finish()
        renew_checkpoints(self.scope.view().caches, [work.status.students[into].id])
        return Merged(moved=moved)

    def accounts(self, student_id: str, exact: bool = False) -> list[str]:
        """Returns the person's ids. With `exact`, only this account's own and its aliases."""
        name = self.scope.pseudonym(student_id)  # which takes a connection of its own
        with self.database.read() as connection:
            if exact:
                merged = accounts.merged_with(connection, [name])
                return sorted(classes.known(connection, merged))
            return accounts.find(connection, student_id, status.read(connection).tombstone_key)

    def require_accounts(self, student_id: str, exact: bool = False) -> list[str]:
        if not (student_accounts := self.accounts(student_id, exact)):
            raise NotFoundError(
                f"No account has the id {student_id!r}. `tutortrace students list --search TEXT` "
                "finds a student by a part of their id or name.",
                code="unknown_student",
            )
        return student_accounts

    def erase(self, student_id: str, dry_run: bool = False, exact: bool = False) -> api.Erased:
        student_accounts = self.accounts(student_id, exact)
        with self.database.read() as connection:
            stored_ids = sorted(set(merges.current_ids(connection, student_accounts).values()))
        if dry_run:
            return self._preview(stored_ids).model_copy(update={"accounts": student_accounts})
        name = self.scope.pseudonym(student_id)
        with self.database.write() as connection:  # for answers that are still on their way
            if exact:
                tombstones.add(connection, [name])
            else:
                names = accounts.merged_with(connection, [name])
                tombstones.add_person(connection, status.read(connection), {student_id, *names})
        deleted = self.erase_stored(stored_ids)
        return api.Erased(
            deleted=deleted, accounts=student_accounts, pending=not self.clear_traces()
        )

    def erase_by_prefix(self, prefix: str, dry_run: bool, expected: int | None) -> api.Erased:
        """`expected` is the number of students that a dry run gave, without which none goes."""
        if expected is None and not dry_run:
            raise TutorTraceError("expected: give the number of students that a dry run finds.")
        with self.database.read() as connection:
            stored_ids = classes.with_prefix(connection, prefix)
        if dry_run:
            return self._preview(stored_ids)
        if len(stored_ids) != expected:
            raise ConflictError(
                f"{len(stored_ids):,} ids have this prefix, not {expected:,}. None was erased.",
                code="unexpected_count",
            )
        deleted = self.erase_stored(stored_ids)
        return api.Erased(
            deleted=deleted, students=len(stored_ids), pending=not self.clear_traces()
        )

    def erase_stored(self, stored_ids: Sequence[str]) -> int:
        """Works in short transactions, and returns the answers that went. `clear_traces` next."""
        deleted = 0
        for chunk in in_chunks(stored_ids, TRANSACTION_STUDENTS):
            with unit_of_work(self.database, chunk) as work:
                deleted += sum(map(work.erase, chunk))
        return deleted

    def clear_traces(self) -> bool:
        """Returns False if a long read keeps erased rows in SQLite's files for now."""
        self.scope.forget_erased()
        remove_answer_copies(self.settings.home)
        return self.database.empty_log()

    def _preview(self, stored_ids: Sequence[str]) -> api.Erased:
        with self.database.read() as connection:
            answers = rows.count_answers(connection, stored_ids)
        examples = list(stored_ids[:: max(1, len(stored_ids) // EXAMPLES)][:EXAMPLES])
        return api.Erased(deleted=answers, students=len(stored_ids), examples=examples)
