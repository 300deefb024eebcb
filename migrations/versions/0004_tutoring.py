"""What the tutoring routes need."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

Serial = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_index("answers_by_item", "answers", ["item_id", "void", "moment", "id"])
    op.create_table(
        "skills",
        sa.Column("skill", sa.Text, primary_key=True),
        sa.Column("name", sa.Text),
        sa.Column("prerequisites", sa.Text, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False, index=True),
    )
    answer = sa.ForeignKey("answers.id", ondelete="CASCADE")
    op.create_table("item_voids", sa.Column("answer", Serial, answer, primary_key=True))
