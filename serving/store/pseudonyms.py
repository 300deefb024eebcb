"""Keyed hashes that stand in for email addresses."""

import hashlib
import hmac
import re
from collections.abc import Iterable
from functools import cached_property

import sqlalchemy as sa

from tutortrace.schemas.tables import state, students, tombstones
from tutortrace.serving.store.database import Database
from tutortrace.serving.store.deduplication import Submission

EMAIL = re.compile(r"(?:mailto:)?([^@\s]+@[^@\s]+)", re.IGNORECASE)
SHA1 = re.compile(r"sha1:([0-9a-f]{40})", re.IGNORECASE)  # an xAPI actor's mbox_sha1sum
REMEMBERED = 20_000  # addresses, in each process


class KeyChangedError(Exception):
    """A backup of another store was restored after some ids had been hashed."""


class Pseudonyms:
    def __init__(self, database: Database, enabled: bool) -> None:
        self._database, self._enabled = database, enabled
        self._settled: dict[str, str] = {}

    def stored_id(self, student_id: str) -> str:
        """Returns the id under which the store keeps this student.

        The keyed hash is taken of the address's SHA-1, so that a sender may give either. A student
        whom the store already knows in another form keeps it, or an erasure would miss them.
        """
        forms = self._forms(student_id) if self._enabled else None
        if not forms:
            return student_id
        if settled := self._settled.get(student_id):
            return settled
        known = self._first_known([student_id, *forms])
        if known:
            if len(self._settled) >= REMEMBERED:
                self._settled.clear()
            self._settled[student_id] = known
        return known or forms[0]

    def has_key(self, key: bytes) -> bool:
        """Whether no id has been hashed with another key than this."""
        return vars(self).get("_key", key) == key

    def _forms(self, student_id: str) -> list[str]:
        if digest := SHA1.fullmatch(student_id):
            digests = [digest[1].lower()]
        elif address := EMAIL.fullmatch(student_id):
            # The standard hashes the address with its scheme, and Open edX without.
            texts = [p + a for p in ("mailto:", "") for a in (address[1].lower(), address[1])]
            digests = [hashlib.sha1(text.encode()).hexdigest() for text in dict.fromkeys(texts)]
        else:
            return []
        return [f"hmac:{self._keyed(digest).hex()}" for digest in digests]

    def _first_known(self, candidates: list[str]) -> str | None:
        """An erased student counts as known, so that a resend meets their tombstone."""
        marks = {self._keyed(candidate): candidate for candidate in candidates}
        with self._database.read() as connection:
            column = students.c.student_id
            known = set(connection.scalars(sa.select(column).where(column.in_(candidates))))
            if not known:
                erased = sa.select(tombstones.c.digest).where(tombstones.c.digest.in_(marks))
                known = {marks[digest] for digest in connection.scalars(erased)}
        return next((candidate for candidate in candidates if candidate in known), None)

    def _keyed(self, text: str) -> bytes:
        return hmac.digest(self._key, text.encode(), "sha256")

    @cached_property
    def _key(self) -> bytes:
        with self._database.read() as connection:
            return connection.execute(sa.select(state.c.tombstone_key)).scalar_one()


class HashedBatches(dict[str, list[Submission]]):
    """Answers by their students' stored ids, with what made those ids."""

    def __init__(self, pseudonyms: Pseudonyms, answers: Iterable[tuple[str, Submission]]) -> None:
        self.pseudonyms = pseudonyms
        for student_id, submission in answers:
            self.setdefault(pseudonyms.stored_id(student_id), []).append(submission)
