"""What voiding an xAPI statement needs."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    has_uuid = sa.text("length(event_id) = 36")
    op.create_index(
        "answers_by_statement",
        "answers",
        ["event_id"],
        sqlite_where=has_uuid,
        postgresql_where=has_uuid,
    )
    op.create_table("pending_voids", sa.Column("statement_id", sa.Text, primary_key=True))
