"""API keys."""

from typing import Any

from tutortrace.schemas.roles import Role
from tutortrace.serving.service.part import ServicePart
from tutortrace.serving.store import keys

TRUST_SECONDS = keys.TRUST_SECONDS


class KeyService(ServicePart):
    def create(self, role: Role, name: str | None = None) -> str:
        with self.database.write() as connection:
            return keys.create(connection, role, name)

    def listed(self) -> list[dict[str, Any]]:
        with self.database.read() as connection:
            return keys.listed(connection)

    def role_of(self, key: str) -> Role | None:
        with self.database.read() as connection:
            return keys.role_of(connection, key)

    def revoke(self, id_or_key: str) -> None:
        keys.revoke(self.database, id_or_key)
