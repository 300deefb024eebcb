"""Snapshots of a student's whole state, courses, more fields of answers, and counts of voids.

A worker of an earlier release may still be running, and would store answers in its own way. Each of
its writes of answers or items uses one of the names that change here, and so fails whole.
"""

import time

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

    for name, kind in (("response", sa.Text), ("hints", sa.Integer), ("rating", sa.Integer)):
        op.add_column("answers", sa.Column(name, kind))
    for table, name in (
        ("items", "tag_revision"),
        ("items", "voided_at"),
        ("item_evidence", "voided"),
    ):
        op.add_column(table, sa.Column(name, sa.BigInteger, nullable=False, server_default="0"))
    _count_voids()
    _give_skills_a_course()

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


def _count_voids() -> None:
    voided = "FROM answers WHERE answers.item_id = item_evidence.item_id AND void = TRUE"
    earlier = f"(SELECT min(moment) {voided} AND moment < item_evidence.first_moment)"
    op.execute(
        f"UPDATE item_evidence SET voided = (SELECT count(*) {voided}), "
        f"first_moment = coalesce({earlier}, first_moment)"
    )
    op.execute(
        f"UPDATE items SET voided_at = {round(1000 * time.time())} "
        "WHERE item_id IN (SELECT item_id FROM item_voids JOIN answers ON answers.id = answer)"
    )


def _give_skills_a_course() -> None:
    """They also take their revision from the same counter as the items."""
    op.execute("UPDATE state SET last_revision = last_revision + 1")
    op.execute("CREATE TABLE earlier_skills AS SELECT skill, name, prerequisites FROM skills")
    op.drop_table("skills")
    op.create_table(
        "skills",
        sa.Column("course", sa.Text, primary_key=True),
        sa.Column("skill", sa.Text, primary_key=True),
        sa.Column("name", sa.Text),
        sa.Column("prerequisites", sa.Text, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False, index=True),
    )
    op.execute(
        "INSERT INTO skills SELECT '', skill, name, prerequisites, last_revision "
        "FROM earlier_skills CROSS JOIN state"
    )
    op.drop_table("earlier_skills")
