"""API keys. Only a hash is stored; a key is random enough that a quick one will do."""

import hashlib
import secrets
import time
from collections import defaultdict
from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from tutortrace.schemas import clock
from tutortrace.schemas.class_tables import classes, key_classes
from tutortrace.schemas.errors import NotFoundError
from tutortrace.schemas.roles import Key, Role
from tutortrace.schemas.tables import api_keys
from tutortrace.serving.store.database import Database

TRUST_SECONDS = 0.5  # that a worker goes on believing a key which it has looked up

_FIND = (
    sa.select(*api_keys.c["id", "role", "bound"], key_classes.c.class_number)
    .outerjoin(key_classes)
    .where(api_keys.c.digest.in_(sa.bindparam("digests")), api_keys.c.revoked_at.is_(None))
)


def _digest(key: str, is_bound: bool) -> bytes:
    """A bound key is hashed again, so that a worker which knows no classes cannot find it."""
    digest = hashlib.sha256(key.encode()).digest()
    return hashlib.sha256(b"bound" + digest).digest() if is_bound else digest


def _digests(key: str) -> list[bytes]:
    return [_digest(key, is_bound) for is_bound in (False, True)]


def create(
    connection: sa.Connection, role: Role, name: str | None, class_numbers: Collection[int]
) -> str:
    key_id = secrets.token_hex(6)
    key = f"tt_{key_id}_{secrets.token_hex(24)}"
    is_bound = bool(class_numbers)
    row = {"id": key_id, "digest": _digest(key, is_bound), "role": role.value, "name": name}
    connection.execute(api_keys.insert().values(**row, created_at=clock.now(), bound=is_bound))
    for number in class_numbers:
        connection.execute(key_classes.insert().values(key_id=key_id, class_number=number))
    return key


def find(connection: sa.Connection, key: str) -> Key | None:
    if not (rows := connection.execute(_FIND, {"digests": _digests(key)}).all()):
        return None
    numbers = frozenset(row.class_number for row in rows if row.class_number)
    return Key(rows[0].id, Role(rows[0].role), numbers if rows[0].bound else None)


def listed(connection: sa.Connection) -> list[dict[str, Any]]:
    """`classes` is null for a key that reaches every student."""
    class_ids = defaultdict(list)
    bindings = sa.select(key_classes.c.key_id, classes.c.class_id).join(classes)
    for key_id, class_id in connection.execute(bindings.order_by("class_id")):
        class_ids[key_id].append(class_id)
    return [
        {
            "id": row.id,
            "role": row.role,
            "name": row.name,
            "created_at": clock.to_iso(row.created_at),
            "revoked_at": row.revoked_at and clock.to_iso(row.revoked_at),
            "classes": class_ids[row.id] if row.bound else None,
        }
        for row in connection.execute(api_keys.select().order_by(api_keys.c.created_at))
    ]


def revoke(database: Database, id_or_key: str) -> None:
    """Returns once no worker accepts the key."""
    which = (api_keys.c.id == id_or_key) | api_keys.c.digest.in_(_digests(id_or_key))
    moment = sa.func.coalesce(api_keys.c.revoked_at, clock.now())
    with database.write() as connection:
        count = connection.execute(
            api_keys.update().where(which).values(revoked_at=moment)
        ).rowcount
    if not count:
        raise NotFoundError("There is no such key. `tutortrace keys list` shows their ids.")
    time.sleep(TRUST_SECONDS)
