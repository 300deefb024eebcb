"""The one place that decides which students, classes, items and answers a key reaches.

The parts of the service that meet any of these are given a `Scope` and no worker. So they can only
get a student's stored id, a view of the catalogue or a way to write to it by way of its checks.
"""

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np
import sqlalchemy as sa

from tutortrace.schemas.errors import ForbiddenError, NotFoundError
from tutortrace.schemas.records import Item
from tutortrace.schemas.roles import Key, Role
from tutortrace.schemas.stored import SHARED, ItemSource
from tutortrace.serving.engine.steps import Engine
from tutortrace.serving.engine.view import FOREIGN_STUDENT, View
from tutortrace.serving.engine.worker import Worker
from tutortrace.serving.model.catalogue import Catalogue
from tutortrace.serving.store.answers import ownership
from tutortrace.serving.store.items import catalogue
from tutortrace.serving.store.students import classes, tags

NOT_EDITABLE = "item_id: the item does not belong to one of this key's classes."


class Scope:
    def __init__(self, worker: Worker, engine: Engine, key: Key) -> None:
        self._worker, self.key = worker, key
        self.database, self.settings = worker.database, worker.settings
        self.forget_erased, self.promoted_prior = worker.forget_erased, worker.promoted_prior
        self.submit = partial(engine.submit, key)

    def reachable(self, student_ids: Collection[str]) -> dict[str, str]:
        """Returns the stored ids of those of the students whom the key reaches."""
        return self._worker.stored_ids(student_ids, self.key)

    def stored_ids(self, student_ids: Collection[str]) -> dict[str, str]:
        """Raises unless the key reaches them all."""
        stored_ids = self.reachable(student_ids)
        if len(stored_ids) < len(set(student_ids)):
            raise ForbiddenError(f"student_id: {FOREIGN_STUDENT}.")
        return stored_ids

    def stored_id(self, student_id: str) -> str:
        return self.stored_ids([student_id])[student_id]

    def shown_ids(self, stored_ids: Collection[str]) -> dict[str, str]:
        """Returns the id by which the key knows each student. A bound key is shown no tag."""
        aliases = {
            s: alias for s in stored_ids if self.key.is_bound and (alias := tags.untagged(s))
        }
        named = self.reachable(aliases.values()) if aliases else {}
        return {s: aliases[s] if named.get(aliases.get(s, "")) == s else s for s in stored_ids}

    def stored_cursor(self, cursor: str | None) -> str | None:
        """Returns the place among the stored ids of a cursor that is a shown one."""
        stored_id = self.reachable([cursor]).get(cursor) if cursor and self.key.is_bound else None
        return stored_id if stored_id and tags.untagged(stored_id) == cursor else cursor

    def pseudonym(self, text: str) -> str:
        """Returns the form in which an id is or would be stored. It grants no access."""
        return self._worker.pseudonyms([text])[text]

    def view(self, student_ids: Collection[str] = ()) -> View:
        """Raises unless the key reaches these students. The view lacks other classes' items."""
        view = self.partial_view(student_ids)
        for student_id in student_ids:
            view.student_row(student_id)
        return view

    def partial_view(self, student_ids: Collection[str]) -> View:
        """Leaves out the students whom the key does not reach."""
        return self._worker.view(student_ids, self.key)

    def class_number(self, connection: sa.Connection, class_id: str) -> int:
        number = classes.number_of(connection, class_id)
        if self.key.classes is not None and number not in self.key.classes:
            raise ForbiddenError("class_id: the class is not one of this key's.")
        if number is None:
            raise NotFoundError(f"There is no class {class_id!r}.", code="unknown_class")
        return number

    def class_numbers(
        self, connection: sa.Connection, class_id: str | None
    ) -> Collection[int] | None:
        """Returns the class that is named, or else the key's own. None stands for everyone."""
        return [self.class_number(connection, class_id)] if class_id else self.key.classes

    def members(
        self, class_id: str, count: int, cursor: str | None = None
    ) -> tuple[int, list[str], bool]:
        """Returns the class's number, a page of its shown student ids, and whether more follow."""
        after = self.stored_cursor(cursor)
        with self.database.read() as connection:
            number = self.class_number(connection, class_id)
            stored_ids = classes.member_ids(connection, number, count + 1, after)
        return number, [*self.shown_ids(stored_ids[:count]).values()], len(stored_ids) > count

    def names(self, stored_ids: list[str], class_numbers: Collection[int]) -> dict[str, str]:
        if self.key.role not in (Role.TEACHER, Role.ADMIN):
            return {}
        with self.database.connect() as connection:
            return classes.names(connection, stored_ids, class_numbers, self.key.classes)

    def editable(self, items: Catalogue) -> np.ndarray | None:
        """Marks the rows that the key may change and have statistics of. None stands for all."""
        return None if self.key.classes is None else items.owned_by(self.key.classes)

    def writers(self, item_ids: Collection[str]) -> dict[str, int]:
        """Returns on whose behalf the key handles each item. Raises if it may not handle one.

        A class handles its own items, and its own answers to an id that it sees no item for.
        """
        if self.key.classes is None:
            return dict.fromkeys(item_ids, SHARED)
        known = self.view().catalogue
        owners = {item_id: known.owner_of(item_id) for item_id in item_ids if item_id in known}
        writers = {item_id: owner for item_id, owner in owners.items() if owner}
        with self.database.connect() as connection:
            for number in sorted(self.key.classes):
                unlisted = set(item_ids) - owners.keys() - writers.keys()
                answered = ownership.answered_by(connection, unlisted, number)
                writers |= dict.fromkeys(answered, number)
        if len(writers) < len(set(item_ids)):
            raise ForbiddenError(NOT_EDITABLE)
        return writers

    def update_items(
        self,
        connection: sa.Connection,
        updates: Sequence[Item],
        writer: int,
        source: ItemSource | None = None,
    ) -> bool:
        return catalogue.update(connection, updates, self._allowed(writer), source)

    def fill_items(
        self,
        connection: sa.Connection,
        defaults: Sequence[Item],
        writer: int,
        source: ItemSource | None = None,
    ) -> None:
        catalogue.fill(connection, defaults, self._allowed(writer), source)

    def _allowed(self, writer: int) -> int:
        if self.key.classes is not None and writer not in self.key.classes:
            raise ForbiddenError(NOT_EDITABLE)
        return writer
