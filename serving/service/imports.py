"""Storing what was read from files, and taking an import out again."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from tutortrace.schemas.errors import NotFoundError
from tutortrace.schemas.imports import ImportPage, ImportUndone
from tutortrace.schemas.records import Item
from tutortrace.schemas.stored import SHARED
from tutortrace.serving.engine.undoing import undo_import
from tutortrace.serving.files.options import Format
from tutortrace.serving.service.namespace import honour_erasures
from tutortrace.serving.service.part import ScopedPart
from tutortrace.serving.service.scope import Scope
from tutortrace.serving.service.xapi import StatementService
from tutortrace.serving.store.answers import imports
from tutortrace.serving.store.items import features
from tutortrace.serving.store.sql import in_chunks
from tutortrace.serving.store.students import classes

if TYPE_CHECKING:
    from tutortrace.serving.files.logs.log import Log

ERASED_NOTE = (
    "Left out {:,} of the roster's students, who were erased. An admin can add them by id."
)
TRANSACTION = 5000  # items; few enough that a live service's writes hardly wait
DUPLICATE_WARNING = (
    "Warning: import {} stored as many answers from a file of this name. If these are the same "
    "ones, read another way, {}."
)


class ImportService(ScopedPart):
    def __init__(self, scope: Scope, statements: StatementService) -> None:
        super().__init__(scope)
        self._statements = statements

    def store(
        self,
        log: "Log",
        *,
        append: bool = False,
        class_id: str | None = None,
        accounts: Mapping[str, str] | None = None,
        show: Callable[[float, str], None] = lambda done, note: None,
    ) -> dict[str, int]:
        """Returns the counts. A teacher's log needs the `accounts` of their class's namespace."""
        from tutortrace.serving.service.import_log import ImportClass, import_log  # needs DuckDB

        into, is_teacher = None, self.scope.key.is_bound
        if class_id or is_teacher:
            with self.database.write() as connection:
                find = self.scope.class_number if is_teacher else classes.save
                into = ImportClass(find(connection, class_id or ""), is_teacher)
        writer = into.number if into and is_teacher else SHARED
        features.check(log.item_updates, writer)

        def store_items(rejected: set[str]) -> None:
            updates, defaults = (
                [item for item in items if item.item_id not in rejected]
                for items in (log.item_updates, log.item_defaults)
            )
            described = [item for item in updates if len(item.model_fields_set) > 1]
            named = [item for item in updates if len(item.model_fields_set) == 1]
            self._write(self.scope.update_items, described, writer)
            self._write(self.scope.fill_items, [*defaults, *named], writer)

        stored_ids = accounts or self.scope.stored_ids(log.student_ids)
        student_ids = [stored_ids[student_id] for student_id in log.student_ids]
        if class_id and not is_teacher:
            honour_erasures(self.database, class_id, student_ids)
        prior = self.scope.promoted_prior()
        done = import_log(
            self.database, log, student_ids, store_items, prior, append=append, into=into, show=show
        )
        if log.format is Format.XAPI and not is_teacher:
            self._statements.void(log.voided)
        return asdict(done)

    def store_items(self, updates: Sequence[Item]) -> None:
        features.check(updates, SHARED)
        self._write(self.scope.update_items, updates, SHARED)

    def _write(self, write: Callable[..., object], items: Sequence[Item], writer: int) -> None:
        for chunk in in_chunks(items, TRANSACTION):
            with self.database.write() as connection:
                write(connection, chunk, writer)

    def find_duplicate(self, counts: dict[str, int]) -> int | None:
        """Returns an earlier import that may have stored the same answers."""
        latest, *earlier = self.page(None, counts["import_id"]).imports
        same = (e.id for e in earlier if (e.file, e.stored) == (latest.file, latest.stored))
        return next(same, None) if latest.stored and not counts["duplicates"] else None

    def page(
        self, limit: int | None, up_to: int | None = None, class_id: str | None = None
    ) -> ImportPage:
        with self.database.read() as connection:
            among = self.scope.class_numbers(connection, class_id)
            entries = imports.latest(
                connection, limit and limit + 1, up_to, among, self.scope.key.is_bound
            )
        following = str(entries.pop().id) if limit and len(entries) > limit else None
        return ImportPage(imports=entries, next_cursor=following)

    def undo(self, import_id: int) -> ImportUndone:
        if [entry.id for entry in self.page(1, import_id).imports] != [import_id]:
            raise NotFoundError(f"There is no import {import_id}.", code="unknown_import")
        return ImportUndone(removed=undo_import(self.database, import_id))
