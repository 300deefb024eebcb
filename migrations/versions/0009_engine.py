"""One checkpoint for each student, evidence that is folded in later, and the time of a restore.

A worker of an earlier release would not know which answers the sums lack. Each of its writes of
answers uses the column that is renamed here, and so fails whole.
"""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

Serial = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    # `state` comes first, since every transaction on PostgreSQL begins by locking it.
    op.add_column(
        "state", sa.Column("restored_at", sa.BigInteger, nullable=False, server_default="0")
    )
    op.alter_column("item_evidence", "rights", new_column_name="right_answers")
    op.add_column("students", sa.Column("unfolded_from", sa.BigInteger))
    has_unfolded = sa.text("unfolded_from IS NOT NULL")
    op.create_index(
        "students_to_fold",
        "students",
        ["unfolded_from"],
        sqlite_where=has_unfolded,
        postgresql_where=has_unfolded,
    )

    student = sa.ForeignKey("students.id", ondelete="CASCADE")
    numbers = "answers", "last_moment", "catalogue_revision"
    op.create_table(
        "checkpoints",
        sa.Column("student", Serial, student, primary_key=True, autoincrement=False),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in numbers),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("state", sa.LargeBinary, nullable=False),
    )
    if op.get_bind().dialect.name == "postgresql":  # compressing these costs more than it saves
        op.execute("ALTER TABLE checkpoints ALTER state SET STORAGE EXTERNAL")
    op.execute(
        "INSERT INTO checkpoints SELECT student, kept.answers, kept.last_moment, "
        "catalogue_revision, version, state FROM snapshots AS kept "
        "JOIN students ON students.id = student AND students.revision = kept.revision "
        "WHERE mark = (SELECT max(mark) FROM snapshots WHERE student = kept.student)"
    )
    op.drop_table("snapshots")
    _widen_old_estimates()


def _widen_old_estimates() -> None:
    """Stores from before format 0005 have estimates and sums without the columns of memory."""
    connection, last = op.get_bind(), 0
    short = sa.text(
        "SELECT id, estimate FROM answers WHERE id > :last AND length(estimate) = 106 "
        "ORDER BY id LIMIT 10000"
    )
    while rows := connection.execute(short, {"last": last}).all():
        widened = [{"id": number, "estimate": _widened(bytes(old))} for number, old in rows]
        connection.execute(
            sa.text("UPDATE answers SET estimate = :estimate WHERE id = :id"), widened
        )
        last = rows[-1].id
    for number, weights in connection.execute(
        sa.text("SELECT id, weights FROM weight_evidence")
    ).all():
        update = sa.text("UPDATE weight_evidence SET weights = :weights WHERE id = :id")
        connection.execute(update, {"id": number, "weights": bytes(weights).ljust(11_640, b"\0")})


def _widened(estimate: bytes) -> bytes:
    """It gains its version, 2, and zeros for the new columns of its three parts."""
    shared, of_student, counts = estimate[:8], estimate[8:-4], estimate[-4:]
    return b"\2\0" + shared + bytes(10) + of_student + bytes(34) + counts + bytes(2)
