"""Keyed hashes that stand in for email addresses."""

import hashlib
import hmac
import re
from collections.abc import Iterable
from contextlib import nullcontext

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
        self._key = b""  # the store's, from the first id that is hashed
        self._settled: dict[str, str] = {}

    def stored_id(self, student_id: str, connection: sa.Connection | None = None) -> str:
        """Returns the id under which the store keeps this student.

        The keyed hash is taken of the address's SHA-1, so that a sender may give either. A student
        whom the store already knows in another form keeps it, or an erasure would miss them.
        A caller that holds a connection passes it, since the pool may have no second one.
        """
        digests = _digests(student_id) if self._enabled else None
        if not digests:
            return student_id
        if settled := self._settled.get(student_id):
            return settled
        with nullcontext(connection) if connection else self._database.read() as reading:
            self._key = self._key or reading.execute(sa.select(state.c.tombstone_key)).scalar_one()
            forms = [f"hmac:{self._keyed(digest).hex()}" for digest in digests]
            known = self._first_known(reading, [student_id, *forms])
        if known:
            if len(self._settled) >= REMEMBERED:
                self._settled.clear()
            self._settled[student_id] = known
        return known or forms[0]

    def has_key(self, key: bytes) -> bool:
        """Whether no id has been hashed with another key than this."""
        return not self._key or self._key == key

    def _first_known(self, connection: sa.Connection, candidates: list[str]) -> str | None:
        """An erased student counts as known, so that a resend meets their tombstone."""
        column = students.c.student_id
        known = set(connection.scalars(sa.select(column).where(column.in_(candidates))))
        if not known:
            marks = {self._keyed(candidate): candidate for candidate in candidates}
            erased = sa.select(tombstones.c.digest).where(tombstones.c.digest.in_(marks))
            known = {marks[digest] for digest in connection.scalars(erased)}
        return next((candidate for candidate in candidates if candidate in known), None)

    def _keyed(self, text: str) -> bytes:
        return hmac.digest(self._key, text.encode(), "sha256")


def _digests(student_id: str) -> list[str]:
    """Returns the SHA-1s that may stand for an address, and none for any other id."""
    if digest := SHA1.fullmatch(student_id):
        return [digest[1].lower()]
    if address := EMAIL.fullmatch(student_id):
        # The standard hashes the address with its scheme, and Open edX without.
        texts = [p + a for p in ("mailto:", "") for a in (address[1].lower(), address[1])]
        return [hashlib.sha1(text.encode()).hexdigest() for text in dict.fromkeys(texts)]
    return []


class HashedBatches(dict[str, list[Submission]]):
    """Answers by their students' stored ids, with what made those ids."""

    def __init__(self, pseudonyms: Pseudonyms, answers: Iterable[tuple[str, Submission]]) -> None:
        self.pseudonyms = pseudonyms
        for student_id, submission in answers:
            self.setdefault(pseudonyms.stored_id(student_id), []).append(submission)
