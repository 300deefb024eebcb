"""Keyed hashes that stand in for email addresses."""

import hashlib
import hmac
import re
from collections.abc import Iterable

import sqlalchemy as sa

from tutortrace.schemas.class_tables import merged_ids
from tutortrace.schemas.tables import state, students, tombstones
from tutortrace.serving.store.database import Database

EMAIL = re.compile(r"(?:mailto:)?([^@\s]+@[^@\s]+)", re.IGNORECASE)
SHA1 = re.compile(r"sha1:([0-9a-f]{40})", re.IGNORECASE)  # an xAPI actor's mbox_sha1sum


def stored_ids(database: Database, student_ids: Iterable[str]) -> dict[str, str]:
    """Returns the id under which the store keeps each student.

    The keyed hash is taken of the address's SHA-1, so that a sender may give either. A student
    whom the store already knows in another form keeps it, or an erasure would miss them.
    """
    by_sent_id = {student_id: student_id for student_id in student_ids}
    if addresses := {name: digests for name in by_sent_id if (digests := _digests(name))}:
        with database.read() as connection:
            key = connection.execute(sa.select(state.c.tombstone_key)).scalar_one()
            for name, digests in addresses.items():
                forms = [f"hmac:{_keyed(key, digest).hex()}" for digest in digests]
                by_sent_id[name] = _first_known(connection, key, [name, *forms]) or forms[0]
    return by_sent_id


def folded(student_id: str) -> str:
    """Returns an email address in lower case and without `mailto:`, and any other id as it is."""
    address = EMAIL.fullmatch(student_id) if "@" in student_id else None
    return address[1].lower() if address else student_id


def spellings(student_id: str, key: bytes) -> set[str]:
    """Returns the id, and for an address also its folded form and the hashes that stand for it."""
    digests = _digests(student_id)
    keyed = (f"hmac:{_keyed(key, digest).hex()}" for digest in digests)
    return {student_id, folded(student_id), *keyed, *(f"sha1:{digest}" for digest in digests)}


def _first_known(connection: sa.Connection, key: bytes, candidates: list[str]) -> str | None:
    """An erased student counts as known, so that a resend meets their tombstone."""
    columns = students.c.student_id, merged_ids.c.former_id
    queries = (sa.select(column).where(column.in_(candidates)) for column in columns)
    known = set(connection.scalars(sa.union(*queries)))
    if not known:
        marks = {_keyed(key, candidate): candidate for candidate in candidates}
        erased = sa.select(tombstones.c.digest).where(tombstones.c.digest.in_(marks))
        known = {marks[digest] for digest in connection.scalars(erased)}
    return next((candidate for candidate in candidates if candidate in known), None)


def _keyed(key: bytes, text: str) -> bytes:
    return hmac.digest(key, text.encode(), "sha256")


def _digests(student_id: str) -> list[str]:
    """Returns the SHA-1s that may stand for an address, and none for any other id."""
    if digest := SHA1.fullmatch(student_id):
        return [digest[1].lower()]
    if address := EMAIL.fullmatch(student_id):
        # The standard hashes the address with its scheme, and Open edX without.
        texts = [p + a for p in ("mailto:", "") for a in (address[1].lower(), address[1])]
        return [hashlib.sha1(text.encode()).hexdigest() for text in dict.fromkeys(texts)]
    return []
