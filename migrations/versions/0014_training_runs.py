"""A sign of life from each training run, and when a model was last rolled back."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.add_column("trainings", sa.Column("seen_at", sa.BigInteger))
    op.add_column("models", sa.Column("rolled_back_at", sa.BigInteger))
