"""Snapshots of a student's whole state, and one revision for items and skills.

A worker of an earlier release may still be running, and would store answers in its own way. Each of
its writes of answers or items uses one of the names that change here, and so fails whole.
"""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

Serial = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    # `state` comes first, since every transaction on PostgreSQL begins by locking it.
    op.alter_column("state", "catalogue_revision", new_column_name="last_revision")
    op.rename_table("live_shards", "weight_evidence")
    op.rename_table("item_tallies", "item_evidence")
    op.drop_index("item_tallies_by_write")
    op.create_index("item_evidence_by_write", "item_evidence", ["shard", "version"])

    op.add_column(
        "items", sa.Column("tag_revision", sa.BigInteger, nullable=False, server_default="0")
    )
    op.execute("UPDATE state SET last_revision = last_revision + 1")
    op.execute("UPDATE skills SET revision = (SELECT last_revision FROM state)")

    op.drop_table("snapshots")
    student = sa.ForeignKey("students.id", ondelete="CASCADE")
    numbers = "revision", "answers", "last_moment", "catalogue_revision"
    op.create_table(
        "snapshots",
        sa.Column("student", Serial, student, primary_key=True),
        sa.Column("mark", sa.BigInteger, primary_key=True),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in numbers),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("state", sa.LargeBinary, nullable=False),
    )
    if op.get_bind().dialect.name == "postgresql":  # compressing these costs more than it saves
        op.execute("ALTER TABLE snapshots ALTER state SET STORAGE EXTERNAL")
