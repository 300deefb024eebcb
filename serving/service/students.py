"""Listing, merging and erasing students."""

from collections.abc import Sequence

from tutortrace.schemas import api
from tutortrace.schemas.classes import Merge, Merged
from tutortrace.schemas.errors import ConflictError, TutorTraceError
from tutortrace.schemas.tutoring import StudentPage
from tutortrace.serving.service.part import ScopedPart
from tutortrace.serving.store.sql import in_chunks
from tutortrace.serving.store.students import classes, pages, rows
from tutortrace.serving.writing.snapshots import renew_snapshots
from tutortrace.serving.writing.unit_of_work import unit_of_work

TRANSACTION_STUDENTS = 10  # few, since other writers may have to wait for their erasure
EXAMPLES = 10


class StudentService(ScopedPart):
    def page(
        self, limit: int, cursor: str | None, search: str | None, class_id: str | None
    ) -> StudentPage:
        """A whole email address finds its student even where addresses are stored as hashes."""
        search = search and self.scope.pseudonym(search)
        with self.database.read() as connection:
            among = self.scope.class_numbers(connection, class_id)
            students, following = pages.page(
                connection, limit, cursor, search, among, self.scope.key.classes
            )
        return StudentPage(students=students, next_cursor=following)

    def merge(self, request: Merge) -> Merged:
        stored_ids = self.scope.stored_ids([request.student_id, request.into])
        student_id, into = stored_ids[request.student_id], stored_ids[request.into]
        if student_id == into:
            raise TutorTraceError("into: it is the same student.")
        with unit_of_work(self.database, [student_id, into]) as work:
            moved = work.merge(student_id, into)
        renew_snapshots(self.scope.view().caches, [work.status.students[into].id])
        return Merged(moved=moved)

    def erase(self, student_id: str, dry_run: bool = False) -> api.Erased:
        stored_ids = [self.scope.stored_id(student_id)]
        if dry_run:
            with self.database.read() as connection:
                return self._foreseen([s for s in stored_ids if classes.is_known(connection, s)])
        deleted = self.erase_stored(stored_ids)
        return api.Erased(deleted=deleted, pending=not self.clear_traces())

    def erase_by_prefix(self, prefix: str, dry_run: bool, expected: int | None) -> api.Erased:
        """`expected` is the number of students that a dry run gave, without which none goes."""
        if expected is None and not dry_run:
            raise TutorTraceError("expected: give the number of students that a dry run finds.")
        with self.database.read() as connection:
            stored_ids = list(self.scope.stored_ids(classes.with_prefix(connection, prefix)))
        if dry_run:
            return self._foreseen(stored_ids)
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
        return self.database.empty_log()

    def _foreseen(self, stored_ids: Sequence[str]) -> api.Erased:
        with self.database.read() as connection:
            answers = rows.count_answers(connection, stored_ids)
        examples = list(stored_ids[:: max(1, len(stored_ids) // EXAMPLES)][:EXAMPLES])
        return api.Erased(deleted=answers, students=len(stored_ids), examples=examples)
