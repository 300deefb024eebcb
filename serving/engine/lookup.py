"""Finds the accounts behind the ids that requests name, as far as their keys reach them."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from tutortrace.schemas.records import Interaction
from tutortrace.schemas.roles import Key
from tutortrace.schemas.tables import NEVER
from tutortrace.serving.store import status
from tutortrace.serving.store.database import Database
from tutortrace.serving.store.status import Lookup, StoreStatus
from tutortrace.serving.store.students import classes, pseudonyms, tombstones

Names = dict[str, str]  # for each id as it was sent, the one under which it is stored


class ViewRequest(NamedTuple):
    key: Key
    student_ids: Collection[str]
    posted: Sequence[Interaction] = ()  # the status says which of their students are suspects


class StudentLookup:
    def __init__(self, database: Database, hash_emails: bool) -> None:
        self._database, self._hash_emails = database, hash_emails

    def pseudonyms(self, student_ids: Collection[str]) -> Names:
        """Returns the form in which each id is stored. It may be the alias of a merged account."""
        if self._hash_emails:
            return pseudonyms.stored_ids(self._database, student_ids)
        return {student_id: student_id for student_id in student_ids}

    def __call__(
        self, requests: Sequence[ViewRequest], tombstone_key: bytes
    ) -> tuple[StoreStatus, list[Names]]:
        """Returns the store's status, and the accounts that each request reaches."""
        names = [self.pseudonyms(request.student_ids) for request in requests]
        now = self._read(requests, names, tombstone_key)
        reached = [_reached(r.key, n, now) for r, n in zip(requests, names, strict=True)]
        is_aliased = False
        for request, asked, accounts in zip(requests, names, reached, strict=True):
            if len(accounts) < len(asked):  # a bound key knows a tagged account by its alias
                unreached = {sent: asked[sent] for sent in asked.keys() - accounts.keys()}
                with self._database.connect() as connection:
                    tagged = classes.by_alias(connection, request.key.id, unreached.values())
                asked |= {sent: tagged[name] for sent, name in unreached.items() if name in tagged}
                is_aliased |= bool(tagged)
        if is_aliased:
            now = self._read(requests, names, tombstone_key)
            reached = [_reached(r.key, n, now) for r, n in zip(requests, names, strict=True)]
        return now, reached

    def _read(
        self, requests: Sequence[ViewRequest], names: list[Names], tombstone_key: bytes
    ) -> StoreStatus:
        lookups = []
        for (key, _, posted), asked in zip(requests, names, strict=True):
            key_id = key.id if key.is_bound else ""
            for answer in posted:
                name = asked[answer.student_id]
                moment = min(max(answer.timestamp or 0, 0), NEVER)
                digests = tombstones.digests(tombstone_key, name)
                lookups.append(Lookup(name, key_id, answer.event_id or "", moment, *digests))
            others = asked.keys() - {answer.student_id for answer in posted}
            lookups += [Lookup(asked[sent], key_id) for sent in others]
        with self._database.connect() as connection:
            return status.look_up(connection, lookups)


def _reached(key: Key, names: Names, now: StoreStatus) -> Names:
    accounts = {sent: now.merged.get(name, name) for sent, name in names.items()}
    if key.is_bound:
        return {sent: name for sent, name in accounts.items() if (key.id, name) in now.classes}
    return accounts
