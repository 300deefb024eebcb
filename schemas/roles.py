"""What a key may do."""

from enum import StrEnum


class Role(StrEnum):
    INGEST = "ingest"  # may send answers and statements, and read nothing
    APP = "app"
    ADMIN = "admin"  # may do all that `app` may
