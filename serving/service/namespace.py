"""The ids that a teacher's upload gets, so that it can touch nothing of another class's."""

from collections.abc import Collection
from functools import cached_property
from itertools import count

from tutortrace.schemas.errors import ForbiddenError, TutorTraceError
from tutortrace.schemas.records import Item
from tutortrace.serving.files.values.names import shortened
from tutortrace.serving.service.scope import Scope
from tutortrace.serving.store import status
from tutortrace.serving.store.answers import ownership
from tutortrace.serving.store.database import Database
from tutortrace.serving.store.students import classes, merges, tags, tombstones
from tutortrace.serving.store.students.pseudonyms import folded


class ClassNamespace:
    """A file is read with `shown_id`, so that no report has a tag, and stored with `accounts`."""

    def __init__(self, scope: Scope, class_id: str | None) -> None:
        """Without `class_id`, it is that of the key's only class."""
        self._scope = scope
        with scope.database.read() as connection:
            numbers = scope.class_numbers(connection, class_id) or ()
            if not (candidates := classes.page(connection, 2, None, numbers)):
                raise ForbiddenError("This key's classes have all been deleted.")
            if len(candidates) > 1:
                raise TutorTraceError("class_id: name one of this key's classes.")
            self.number, self.class_id = candidates[0].id, candidates[0].class_id
        self._shown_ids: dict[str, str] = {}
        self._newcomers: dict[str, str] = {}  # the shown id of each, with the id in the file

    @cached_property
    def _members(self) -> dict[str, str]:
        """Maps their ids, aliases and the ids of accounts that were merged into theirs to them."""
        with self._scope.database.read() as connection:
            member_ids = classes.member_ids(connection, self.number)
            merged = merges.of_class(connection, self.number)
            aliases = classes.aliases(connection, self.number)
        aliases |= {alias: m for former, m in merged.items() if (alias := tags.untagged(former))}
        members = aliases | merged | {member: member for member in member_ids}
        return {folded(name): member for name, member in members.items()} | members

    def _member(self, name: str) -> str | None:
        """An email address may differ from the member's in its letter case."""
        return self._members.get(name) or self._members.get(folded(name))

    def _prefixed(self, name: str) -> str:
        return self._scope.pseudonym(shortened(f"{self.class_id}/{name}"))

    def shown_id(self, student_id: str) -> str:
        """Returns a member's own id, and for any other one `CLASS_ID/id`."""
        if student_id not in self._shown_ids:
            shown = name = self._scope.pseudonym(student_id)
            if not self._member(name):
                shown = self._prefixed(name)
            if member := self._member(shown):
                alias = tags.untagged(member) or ""
                shown = alias if self._members.get(alias) == member else member
            else:
                self._newcomers[shown] = name
            self._shown_ids |= {student_id: shown, shown: shown}
        return self._shown_ids[student_id]

    def newcomers(self, student_ids: Collection[str]) -> int:
        """Returns how many of them are not members yet."""
        return sum(self.shown_id(student_id) in self._newcomers for student_id in student_ids)

    def uploaded_accounts(self, student_ids: Collection[str]) -> dict[str, str]:
        """Maps those ids that are no member's to the `CLASS_ID/id` that an upload made of them."""
        accounts = {}
        for student_id in student_ids:
            name = self._scope.pseudonym(student_id)
            prefixed = self._prefixed(name)
            member = None if self._member(name) else self._member(prefixed)
            if member and folded(tags.untagged(member) or member) == folded(prefixed):
                accounts[student_id] = member
        return accounts

    def accounts(self, student_ids: Collection[str], claim: bool) -> dict[str, str]:
        """Returns each student's stored id. With `claim`, one who was once erased stays so."""
        shown_ids = {student_id: self.shown_id(student_id) for student_id in student_ids}
        with self._scope.database.write() as connection:
            taken = classes.known(connection, self._newcomers)
            new = {one: tags.tagged(one) if one in taken else one for one in self._newcomers}
            now = status.read(connection)
            sources = {
                new[shown]: tombstones.person_digest(now.tombstone_key, name)
                for shown, name in self._newcomers.items()
            }
            tombstones.inherit(connection, now, sources if claim else {})
        return {one: new.get(shown) or self._members[shown] for one, shown in shown_ids.items()}

    def course(self, items: dict[str, Item], claim: bool) -> str:
        """Returns the class's course, or else a name that nothing uses, which it may claim."""
        database = self._scope.database
        with database.read() as connection:
            owners = classes.courses(connection)
            if claimed := [course for course, owner in owners.items() if owner == self.number]:
                return claimed[0]
            first = classes.course_name(self.class_id)
            answered = ownership.foreign_ids(connection, first, self.number)
        taken = {*owners, *(item.course for item in items.values())}
        taken |= {item_id.partition("/")[0] for item_id in (*items, *answered)}
        names = (first if number == 1 else f"{first} ({number})" for number in count(1))
        course = next(name for name in names if name not in taken)
        if not claim:
            return course
        with database.write() as connection:
            classes.claim_course(connection, self.number, course)
        return self.course(items, claim)


def honour_erasures(database: Database, class_id: str, stored_ids: Collection[str]) -> None:
    """Keeps a file for a class from bringing back an erased `CLASS_ID/id` as `id`."""
    with database.read() as connection:
        now = status.read(connection)
        students = status.read(connection, stored_ids).students if now.erasures else {}
    new_ids = [student_id for student_id, row in students.items() if not row.id]
    if new_ids:
        key = now.tombstone_key
        sources = {one: tombstones.account_digest(key, f"{class_id}/{one}") for one in new_ids}
        with database.write() as connection:
            tombstones.inherit(connection, now, sources)
