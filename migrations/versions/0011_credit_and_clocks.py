"""Answers that are placed at another time than they were sent with, and sums of credit."""

from collections import defaultdict

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    # The live model now starts elsewhere, and learns from credit.
    op.execute(f"UPDATE state SET drift = {2**32} WHERE EXISTS (SELECT 1 FROM students)")
    op.add_column("answers", sa.Column("sent_moment", sa.BigInteger))
    where = sa.text("sent_moment IS NOT NULL")
    columns = ["student", "sent_moment"]
    op.create_index(
        "answers_as_sent", "answers", columns, sqlite_where=where, postgresql_where=where
    )
    # A score of 0 or 1 used to yield to `correct`, so an amendment could leave it behind.
    op.execute(
        "UPDATE answers SET score = 1 - score WHERE sent_correct <> correct AND score = sent_score "
        "AND score = CASE WHEN correct THEN 0 ELSE 1 END"
    )
    _count_credit()


def _count_credit() -> None:
    connection = op.get_bind()
    if connection.dialect.name != "sqlite":
        op.alter_column("students", "rights", type_=sa.Double)
    query = sa.text(
        "SELECT student, correct, score, coalesce(hints, 0), count(*) FROM answers "
        "WHERE NOT void AND (score IS NOT NULL OR hints > 0) GROUP BY 1, 2, 3, 4"
    )
    differences = defaultdict[int, float](float)
    for student, correct, score, hints, count in connection.execute(query):
        credit = (correct if score is None else score) * 2 / (2 + hints)
        differences[student] += count * (round(credit * 1024) / 1024 - correct)
    if rows := [{"id": number, "more": more} for number, more in differences.items() if more]:
        update = sa.text("UPDATE students SET rights = rights + :more WHERE id = :id")
        connection.execute(update, rows)
