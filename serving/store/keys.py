"""API keys. Only a hash is stored; a key is random enough that a quick one will do."""

import hashlib
import secrets
import time
from typing import Any

import sqlalchemy as sa

from tutortrace.schemas import clock
from tutortrace.schemas.errors import NotFoundError
from tutortrace.schemas.roles import Role
from tutortrace.schemas.tables import api_keys
from tutortrace.serving.store.database import Database

TRUST_SECONDS = 0.5  # that a worker goes on believing a key which it has looked up

_ROLE = sa.select(api_keys.c.role).where(
    api_keys.c.digest == sa.bindparam("digest"), api_keys.c.revoked_at.is_(None)
)


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()


def create(connection: sa.Connection, role: Role, name: str | None = None) -> str:
    key_id = secrets.token_hex(6)
    key = f"tt_{key_id}_{secrets.token_hex(24)}"
    row = {"id": key_id, "digest": _digest(key), "role": role.value, "name": name}
    connection.execute(api_keys.insert().values(**row, created_at=clock.now()))
    return key


def role_of(connection: sa.Connection, key: str) -> Role | None:
    role = connection.scalar(_ROLE, {"digest": _digest(key)})
    return Role(role) if role else None


def listed(connection: sa.Connection) -> list[dict[str, Any]]:
    return [
        {
            "id": row.id,
            "role": row.role,
            "name": row.name,
            "created_at": clock.to_iso(row.created_at),
            "revoked_at": row.revoked_at and clock.to_iso(row.revoked_at),
        }
        for row in connection.execute(api_keys.select().order_by(api_keys.c.created_at))
    ]


def revoke(database: Database, id_or_key: str) -> None:
    """Returns once no worker accepts the key."""
    which = (api_keys.c.id == id_or_key) | (api_keys.c.digest == _digest(id_or_key))
    moment = sa.func.coalesce(api_keys.c.revoked_at, clock.now())
    with database.write() as connection:
        found = connection.execute(
            api_keys.update().where(which).values(revoked_at=moment)
        ).rowcount
    if not found:
        raise NotFoundError("There is no such key. `tutortrace keys list` shows their ids.")
    time.sleep(TRUST_SECONDS)
