"""Storing what was read from files, and taking an import out again."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from tutortrace.schemas.errors import NotFoundError
from tutortrace.schemas.imports import ImportPage, ImportUndone
from tutortrace.schemas.records import Item
from tutortrace.schemas.stored import SHARED, ItemSource
from tutortrace.serving.engine.undoing import undo_import
from tutortrace.serving.files.options import Format
from tutortrace.serving.files.statements import MOODLE_ATTEMPT
from tutortrace.serving.service.alignment import Alignment, attempt_of
from tutortrace.serving.service.classes import ClassService
from tutortrace.serving.service.namespace import ClassNamespace, honour_erasures
from tutortrace.serving.service.part import ScopedPart
from tutortrace.serving.service.scope import Scope
from tutortrace.serving.service.xapi import StatementService
from tutortrace.serving.store.answers import imports, ownership
from tutortrace.serving.store.items import catalogue, features
from tutortrace.serving.store.sql import in_chunks
from tutortrace.serving.store.students import classes

if TYPE_CHECKING:
    from tutortrace.serving.files.logs.log import Log
    from tutortrace.serving.files.reading import ReadFiles

TRANSACTION = 5000  # items; few enough that a live service's writes hardly wait


class ImportService(ScopedPart):
    """A teacher's files need the `namespace` of their class."""

    def __init__(self, scope: Scope, statements: StatementService, classes: ClassService) -> None:
        super().__init__(scope)
        self._statements, self._classes = statements, classes

    def store_log(
        self,
        files: "ReadFiles",
        place: int,
        *,
        dry_run: bool = False,
        append: bool = False,
        class_id: str | None = None,
        namespace: ClassNamespace | None = None,
        show: Callable[[float, str], None] = lambda done, note: None,
    ) -> None:
        """Stores one of the logs, and adds its counts to `files`."""
        from tutortrace.serving.service import quizzes  # these two need DuckDB
        from tutortrace.serving.service.import_log import ImportClass, LogImport

        log, writer = files.logs[place], namespace.number if namespace else SHARED
        features.check(log.item_updates, writer)
        if namespace:
            stored_ids = namespace.accounts(log.student_ids, claim=not dry_run)
        else:
            stored_ids = self.scope.stored_ids(log.student_ids)
        student_ids = [stored_ids[student_id] for student_id in log.student_ids]
        alignment, reported = Alignment(), {}
        if log.quiz:
            is_named, key_classes = bool(log.options.quiz), [writer] if namespace else None
            with self.database.read() as connection:
                known = catalogue.everything(connection, writer or None)
                may_be_shared = namespace and not is_named
                shared = catalogue.everything(connection, SHARED) if may_be_shared else {}
                name = quizzes.identify(connection, log, student_ids, known, key_classes)
                if name != log.quiz.name:
                    files.replace_log(place, log := log.with_quiz(name))
                alignment = quizzes.align(
                    connection, log, student_ids, known, shared, key_classes, is_named
                )
        elif log.format is Format.XAPI:
            query = "SELECT DISTINCT student, timestamp FROM answers WHERE contains(group_id, ?)"
            ends = log.db.execute(query, [MOODLE_ATTEMPT]).fetchall()
            attempts = {attempt_of(student_ids[number], end) for number, end in ends if end}
            reported = self._statements.reported(attempts)
            alignment = Alignment(passed_over=set(reported), group_mark=MOODLE_ATTEMPT)
        into = ImportClass(writer, True) if namespace else None
        if class_id and not namespace:
            with self.database.write() as connection:
                number = (classes.number_of if dry_run else classes.save)(connection, class_id)
            into = ImportClass(number or 0, False)
        if class_id and not dry_run:
            honour_erasures(self.database, class_id, student_ids)
        importing = LogImport(self.database, log, student_ids, append, into, alignment)
        if dry_run:
            return files.imports.append(importing.preview())
        with self.database.read() as connection:
            answered = ownership.answered(connection, {item.item_id for item in log.item_updates})
        store_items = partial(self._store_items_of, log, writer, answered)
        files.imports.append(importing.store(store_items, self.scope.promoted_prior(), show))
        self._statements.keep_reported(reported, files.imports[-1]["import_id"])
        if log.format is Format.XAPI and not namespace:
            self._statements.void(log.voided)

    def _store_items_of(
        self, log: "Log", writer: int, answered: set[str], rejected: set[str]
    ) -> None:
        source = ItemSource("quiz" if log.item_defaults or writer else "log", answered)
        updates, defaults = (
            [item for item in items if item.item_id not in rejected]
            for items in (log.item_updates, log.item_defaults)
        )
        described = [item for item in updates if len(item.model_fields_set) > 1]
        named = [item for item in updates if len(item.model_fields_set) == 1]
        self._write(self.scope.update_items, described, writer, source)
        self._write(self.scope.fill_items, [*defaults, *named], writer, source)
        with self.database.write() as connection:
            catalogue.keep(connection, [i.item_id for file in log.item_files for i in file.items])

    def store_roster(self, files: "ReadFiles", namespace: ClassNamespace | None = None) -> None:
        """Adds its counts to `files`."""
        if not files.roster or not (updates := files.roster.updates()):
            return
        listed = {member.student_id for member in files.roster.members}
        accounts = namespace.accounts(listed, claim=True) if namespace else None
        with self.database.write() as connection:
            is_one_class = not namespace and len(updates) == 1
            number = classes.save(connection, updates[0].class_id) if is_one_class else None
            import_id = imports.begin(
                connection,
                files.roster.path.name,
                class_number=namespace.number if namespace else number,
                by_teacher=bool(namespace),
            )
        left_out = self._classes.import_roster(updates, import_id, accounts)
        members = len(files.roster.members) - left_out
        with self.database.write() as connection:
            imports.finish(connection, import_id, stored=0, members=members)
        files.roster_import.update(import_id=import_id, members=members, left_out=left_out)

    def store_items(self, updates: Sequence[Item]) -> None:
        features.check(updates, SHARED)
        self._write(self.scope.update_items, updates, SHARED)
        with self.database.write() as connection:
            catalogue.keep(connection, [item.item_id for item in updates])

    def _write(
        self,
        write: Callable[..., object],
        items: Sequence[Item],
        writer: int,
        source: ItemSource | None = None,
    ) -> None:
        for chunk in in_chunks(items, TRANSACTION):
            with self.database.write() as connection:
                write(connection, chunk, writer, source)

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
        undone = undo_import(self.database, import_id)
        self.scope.forget_erased()  # and so the items that have gone
        return undone
