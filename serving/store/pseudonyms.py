"""Keyed hashes that stand in for email addresses."""

import hmac
import re
from functools import cached_property

import sqlalchemy as sa

from tutortrace.schemas.tables import state
from tutortrace.serving.store.database import Database

EMAIL = re.compile(r"(?:mailto:)?([^@\s]+@[^@\s]+)", re.IGNORECASE)


class Pseudonyms:
    def __init__(self, database: Database, enabled: bool) -> None:
        self._database, self._enabled = database, enabled

    def stored_id(self, student_id: str) -> str:
        """Returns the id under which the store keeps this student."""
        address = EMAIL.fullmatch(student_id) if self._enabled else None
        if address is None:
            return student_id
        return "hmac:" + hmac.digest(self._key, address[1].lower().encode(), "sha256").hex()

    @cached_property
    def _key(self) -> bytes:
        with self._database.read() as connection:
            return connection.execute(sa.select(state.c.tombstone_key)).scalar_one()
