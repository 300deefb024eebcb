"""The one place that decides which students, classes and items a key reaches.

The parts of the service that meet any of these are given a `Scope` and no worker. So they can only
get a student's stored id, or a view of the catalogue, by way of its checks.
"""

from collections.abc import Collection, Iterable

import numpy as np
import sqlalchemy as sa

from tutortrace.schemas.errors import ForbiddenError, NotFoundError
from tutortrace.schemas.roles import Key, Role
from tutortrace.serving.catalogue import Catalogue
from tutortrace.serving.store.students import classes
from tutortrace.serving.worker import View, Worker

FOREIGN_STUDENT = "the student is in none of this key's classes"
FOREIGN_ITEM = "the item belongs to another class"


class Scope:
    def __init__(self, worker: Worker, key: Key) -> None:
        self._worker, self.key = worker, key
        self.database, self.settings = worker.database, worker.settings
        self.forget_erased, self.promoted_prior = worker.forget_erased, worker.promoted_prior

    def reachable(self, student_ids: Collection[str]) -> dict[str, str]:
        """Returns the stored ids of those of the students whom the key reaches."""
        stored_ids = self._worker.stored_ids(student_ids)
        if not self.key.is_bound:
            return stored_ids
        with self.database.connect() as connection:
            reached = classes.reached(connection, self.key.id, stored_ids.values())
        return {given: stored for given, stored in stored_ids.items() if stored in reached}

    def stored_ids(self, student_ids: Collection[str]) -> dict[str, str]:
        """Raises unless the key reaches them all."""
        found = self.reachable(student_ids)
        if len(found) < len(set(student_ids)):
            raise ForbiddenError(f"student_id: {FOREIGN_STUDENT}.")
        return found

    def stored_id(self, student_id: str) -> str:
        return self.stored_ids([student_id])[student_id]

    def pseudonym(self, text: str) -> str:
        """Returns the form in which an id is or would be stored. It grants no access."""
        return self._worker.stored_ids([text])[text]

    def view(self, student_ids: Collection[str] = ()) -> View:
        """Raises unless the key reaches these students. The view lacks other classes' courses."""
        if self.key.classes is None:
            return self._worker.view(student_ids)
        if student_ids:
            self.stored_ids(student_ids)
        view = self._worker.view(student_ids)
        return view._replace(catalogue=view.catalogue.seen_by(self.key.classes))

    def hidden_items(self, item_ids: Iterable[str]) -> set[str]:
        if not self.key.is_bound:
            return set()
        return set(filter(self.view().catalogue.rows.hides, item_ids))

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

    def names(self, stored_ids: list[str], class_numbers: Collection[int]) -> dict[str, str]:
        if self.key.role not in (Role.TEACHER, Role.ADMIN):
            return {}
        with self.database.connect() as connection:
            return classes.names(connection, stored_ids, class_numbers, self.key.classes)

    def editable(self, catalogue: Catalogue) -> np.ndarray | None:
        """Marks the rows that the key may change and have statistics of. None stands for all."""
        return None if self.key.classes is None else catalogue.owned_by(self.key.classes)

    def require_editable(self, item_ids: Collection[str]) -> None:
        if self.key.is_bound:
            catalogue = self.view().catalogue
            named = catalogue.mask(catalogue.rows.find(item_ids))
            if np.count_nonzero(named & self.editable(catalogue)) < len(set(item_ids)):
                raise ForbiddenError("item_id: the item is not in a course of this key's classes.")
