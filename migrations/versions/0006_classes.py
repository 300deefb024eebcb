"""Classes, their members and courses, and keys that are bound to them."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

Serial = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "classes",
        sa.Column("id", Serial, primary_key=True),
        sa.Column("class_id", sa.Text, nullable=False, unique=True),
        sa.Column("name", sa.Text),
        sa.Column("students", sa.BigInteger, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "members",
        sa.Column("class_number", Serial, sa.ForeignKey("classes.id"), primary_key=True),
        sa.Column("student_id", sa.Text, primary_key=True),
        sa.Column("name", sa.Text),
        sa.Column("named_by_teacher", sa.Boolean),
        sa.Column("import_id", sa.BigInteger),
    )
    op.create_table(
        "merged_ids",
        sa.Column("former_id", sa.Text, primary_key=True),
        sa.Column("student_id", sa.Text, nullable=False, index=True),
    )
    op.create_index("members_by_student", "members", ["student_id", "class_number"])
    with_its_class = sa.ForeignKey("classes.id", ondelete="CASCADE")
    op.create_table(
        "key_classes",
        sa.Column("key_id", sa.Text, sa.ForeignKey("api_keys.id"), primary_key=True),
        sa.Column("class_number", Serial, with_its_class, primary_key=True),
    )
    op.create_table(
        "owned_courses",
        sa.Column("course", sa.Text, primary_key=True),
        sa.Column("class_number", sa.BigInteger, nullable=False, unique=True),
    )
    op.add_column(
        "api_keys", sa.Column("bound", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.add_column("imports", sa.Column("class_number", sa.BigInteger))
    op.add_column("imports", sa.Column("by_teacher", sa.Boolean))

    op.execute("CREATE TABLE earlier_voids AS SELECT statement_id FROM pending_voids")
    op.drop_table("pending_voids")
    op.create_table(
        "pending_voids",
        sa.Column("statement_id", sa.Text, primary_key=True),
        sa.Column("key_id", sa.Text, primary_key=True),
    )
    op.execute("INSERT INTO pending_voids SELECT statement_id, '' FROM earlier_voids")
    op.drop_table("earlier_voids")
