"""The ids that a teacher's upload gets, so that it can touch nothing of another class's."""

from functools import cached_property
from itertools import count

from tutortrace.schemas.errors import ForbiddenError, TutorTraceError
from tutortrace.schemas.records import Item
from tutortrace.serving.files.values.names import shortened
from tutortrace.serving.service.scope import Scope
from tutortrace.serving.store.students import classes

COURSE_LENGTH = 60  # characters of a class's id, in the name of its course


class ClassNamespace:
    def __init__(self, scope: Scope, class_id: str | None) -> None:
        """Without `class_id`, it is that of the key's only class."""
        self._scope = scope
        with scope.database.read() as connection:
            numbers = scope.class_numbers(connection, class_id) or ()
            if not (found := classes.page(connection, 2, None, numbers)):
                raise ForbiddenError("This key's classes have all been deleted.")
            if len(found) > 1:
                raise TutorTraceError("class_id: name one of this key's classes.")
            self.number, self.class_id = found[0].id, found[0].class_id
        self._stored_ids: dict[str, str] = {}

    @cached_property
    def _members(self) -> dict[str, str]:
        """Maps their ids, and those of accounts that were merged into theirs, to their ids."""
        with self._scope.database.read() as connection:
            members = classes.member_ids(connection, self.number)
            return classes.former_ids(connection, self.number) | {m: m for m in members}

    def stored_id(self, student_id: str) -> str:
        """Returns a member's own id, and for any other one that only this class has."""
        if student_id not in self._stored_ids:
            stored = self._scope.pseudonym(student_id)
            stored = self._members.get(stored) or self._own_id(stored)
            self._stored_ids |= {student_id: stored, stored: stored}
        return self._stored_ids[student_id]

    def _own_id(self, student_id: str) -> str:
        """`CLASS_ID/id` may be taken by one who has left, or by an earlier class of this id."""
        for number in count(1):
            name = f"{self.class_id}/{student_id}" + (f"~{number}" if number > 1 else "")
            stored = self._scope.pseudonym(shortened(name))
            with self._scope.database.connect() as connection:
                if stored in self._members or not classes.is_known(connection, stored):
                    break
        return self._members.get(stored, stored)

    def course(self, items: dict[str, Item], claim: bool) -> str:
        """Returns the class's course, or else a name that nothing uses, which it may claim.

        The name has no slash, so no other course's ids begin with it and a slash.
        """
        database = self._scope.database
        with database.read() as connection:
            owners = classes.course_owners(connection)
        if own := [course for course, owner in owners.items() if owner == self.number]:
            return own[0]
        taken = {*owners, *(item.course for item in items.values())}
        taken |= {item_id.partition("/")[0] for item_id in items}
        first = f"class {self.class_id[:COURSE_LENGTH].replace('/', '-')}"
        names = (first if number == 1 else f"{first} ({number})" for number in count(1))
        course = next(name for name in names if name not in taken)
        if not claim:
            return course
        with database.write() as connection:
            classes.claim_course(connection, self.number, course)
        return self.course(items, claim)
