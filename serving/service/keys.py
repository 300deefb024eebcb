"""API keys."""

from collections.abc import Collection
from typing import Any

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.roles import Key, Role
from tutortrace.serving.service.part import OperatorPart
from tutortrace.serving.store import keys
from tutortrace.serving.store.students import classes

TRUST_SECONDS = keys.TRUST_SECONDS


class KeyService(OperatorPart):
    def create(self, role: Role, name: str | None = None, class_ids: Collection[str] = ()) -> str:
        """Makes the classes that do not exist yet."""
        if role is Role.TEACHER and not class_ids:
            raise TutorTraceError("A teacher's key needs a class. Give --class ID.")
        if role is Role.ADMIN and class_ids:
            raise TutorTraceError("An admin's key reaches everyone, so it takes no --class.")
        with self.database.write() as connection:
            numbers = {classes.save(connection, class_id) for class_id in class_ids}
            return keys.create(connection, role, name, numbers)

    def listed(self) -> list[dict[str, Any]]:
        with self.database.read() as connection:
            return keys.listed(connection)

    def find(self, key: str) -> Key | None:
        with self.database.read() as connection:
            return keys.find(connection, key)

    def revoke(self, id_or_key: str) -> None:
        keys.revoke(self.database, id_or_key)
