"""What a key may do, and whom it reaches."""

from enum import StrEnum
from typing import NamedTuple


class Role(StrEnum):
    INGEST = "ingest"  # may send answers and statements, and read nothing
    APP = "app"
    TEACHER = "teacher"  # may read what `app` may, and upload for their classes
    ADMIN = "admin"  # may do all that the others may


class Key(NamedTuple):
    id: str
    role: Role
    classes: frozenset[int] | None = None  # the numbers of the classes that it is bound to

    @property
    def is_bound(self) -> bool:
        """Whether the key reaches only its classes. It stays bound when the last is deleted."""
        return self.classes is not None


OPERATOR = Key("", Role.ADMIN)  # the command line, and a service that asks for no keys
