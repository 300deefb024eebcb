"""Alerts that are held until their figure recovers or is acknowledged, and counts by the hour."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

Serial = sa.BigInteger().with_variant(sa.Integer, "sqlite")
HOUR_MS = 3_600_000


def upgrade() -> None:
    op.add_column("answers", sa.Column("key_id", sa.Text))
    op.execute("UPDATE answers SET key_id = '' WHERE import_id IS NULL")
    _count_answers()
    _add_watches()


def _count_answers() -> None:
    op.create_table(
        "answer_counts",
        sa.Column("hour", sa.BigInteger, primary_key=True),
        sa.Column("posted_hour", sa.BigInteger, primary_key=True),
        sa.Column("shard", sa.BigInteger, primary_key=True),
        sa.Column("answers", sa.BigInteger, nullable=False),
    )
    op.create_index("answer_counts_by_posting", "answer_counts", ["posted_hour"])
    op.execute(
        "INSERT INTO answer_counts "
        f"SELECT CASE WHEN moment < 0 THEN -1 ELSE moment / {HOUR_MS} END, "
        f"CASE WHEN key_id IS NULL THEN -1 ELSE received_at / {HOUR_MS} END, 0, count(*) "
        "FROM answers JOIN students ON students.id = student "
        "WHERE NOT void AND (unfolded_from IS NULL OR moment < unfolded_from) GROUP BY 1, 2"
    )


def _add_watches() -> None:
    op.create_table(
        "watch_cursor",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("answer", sa.BigInteger, nullable=False),
        sa.Column("received_at", sa.BigInteger, nullable=False),
        sa.Column("moved_at", sa.BigInteger, nullable=False),
    )
    # The watches learn what is usual from the latest answers.
    op.execute("INSERT INTO watch_cursor VALUES (1, 0, 0, 0)")
    op.execute(
        "UPDATE watch_cursor SET (answer, received_at) = "
        "(SELECT id, received_at FROM answers ORDER BY id DESC LIMIT 1 OFFSET 20000) "
        "WHERE EXISTS (SELECT 1 FROM answers LIMIT 1 OFFSET 20000)"
    )
    op.create_table(
        "watches",
        sa.Column("subject", sa.Text, primary_key=True),
        sa.Column("key_id", sa.Text),
        sa.Column("class_number", Serial, sa.ForeignKey("classes.id", ondelete="CASCADE")),
        sa.Column("pending", sa.LargeBinary, nullable=False),
        sa.Column("figures", sa.LargeBinary, nullable=False),
        sa.Column("last_window", sa.BigInteger, nullable=False),
    )
    watch = sa.ForeignKey("watches.subject", ondelete="CASCADE")
    op.create_table(
        "alerts",
        sa.Column("id", Serial, primary_key=True),
        sa.Column("subject", sa.Text, watch, nullable=False),
        sa.Column("code", sa.Text, nullable=False),
        sa.Column("finding", sa.Text, nullable=False),
        sa.Column("expected", sa.Double, nullable=False),
        sa.Column("sound_windows", sa.Integer, nullable=False),
        sa.Column("is_acknowledged", sa.Boolean, nullable=False),
        sa.Column("since", sa.BigInteger, nullable=False),
        sa.Column("sound_before", sa.BigInteger, nullable=False),
        sa.Column("sender", sa.Text),
        sqlite_autoincrement=True,
    )
    op.create_index("alerts_by_subject", "alerts", ["subject", "code"], unique=True)
