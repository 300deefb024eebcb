"""A sign of life from each training run."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.add_column("trainings", sa.Column("seen_at", sa.BigInteger))
