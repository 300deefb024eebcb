"""What a key may do."""

from enum import StrEnum


class Role(StrEnum):
    APP = "app"
    ADMIN = "admin"  # may do all that `app` may
