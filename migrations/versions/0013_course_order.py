"""The order of a course's skills."""

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    pass
