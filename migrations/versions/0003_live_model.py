"""The live model. The process that runs this learns the stored answers afterwards."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

Serial = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.add_column("answers", sa.Column("estimate", sa.LargeBinary))
    defaults = {"precision": 0, "shift": 0, "first_moment": 2**62, "shard": 0, "version": 0}
    for name, default in defaults.items():
        column = sa.Column(name, sa.BigInteger, nullable=False, server_default=str(default))
        op.add_column("item_tallies", column)
    op.create_index("item_tallies_by_write", "item_tallies", ["shard", "version"])
    op.create_table(
        "live_shards",
        sa.Column("id", Serial, primary_key=True),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("weights", sa.LargeBinary, nullable=False),
        sa.Column("first_moment", sa.BigInteger, nullable=False),
    )
    student = sa.ForeignKey("students.id", ondelete="CASCADE")
    numbers = "revision", "answers", "last_moment", "fingerprint"
    op.create_table(
        "snapshots",
        sa.Column("student", Serial, student, primary_key=True),
        sa.Column("mark", sa.BigInteger, primary_key=True),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in numbers),
        sa.Column("beliefs", sa.LargeBinary, nullable=False),
    )
    if op.get_bind().dialect.name == "postgresql":  # compressing these costs more than it saves
        op.execute("ALTER TABLE live_shards ALTER weights SET STORAGE EXTERNAL")
        op.execute("ALTER TABLE snapshots ALTER beliefs SET STORAGE EXTERNAL")
    pending = sa.Column("relearn_pending", sa.Boolean, nullable=False, server_default=sa.false())
    op.add_column("state", pending)
    op.execute("UPDATE state SET relearn_pending = EXISTS (SELECT 1 FROM answers)")
