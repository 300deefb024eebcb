"""Alerts that are held until their figure recovers or someone acknowledges them."""

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    pass
