"""A sign of life from each training run."""

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    pass
