"""The first tables."""

import secrets
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

Serial = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def required(name: str, *args: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, *args, nullable=False, **options)


def upgrade() -> None:
    op.create_table(
        "students",
        required("id", Serial, primary_key=True),
        required("student_id", sa.Text, unique=True),
        *(required(n, sa.BigInteger) for n in ("answers", "rights", "last_moment", "revision")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "answers",
        required("id", Serial, primary_key=True),
        required("student", Serial, sa.ForeignKey("students.id")),
        required("item_id", sa.Text),
        required("correct", sa.Boolean),
        sa.Column("score", sa.Double),
        required("moment", sa.BigInteger),
        sa.Column("elapsed_ms", sa.BigInteger),
        sa.Column("shown_at", sa.BigInteger),
        sa.Column("saw_explanation", sa.Boolean),
        sa.Column("group_id", sa.Text),
        required("event_id", sa.Text),
        required("stamped", sa.Boolean),
        required("void", sa.Boolean),
        sa.Column("sent_correct", sa.Boolean),
        sa.Column("sent_score", sa.Double),
        required("received_at", sa.BigInteger),
        sa.Column("import_id", sa.BigInteger),
    )
    op.create_index("answers_by_event", "answers", ["student", "event_id"], unique=True)
    op.create_index("answers_in_order", "answers", ["student", "moment", "id"])
    op.create_index("answers_by_arrival", "answers", ["received_at"])
    op.create_table(
        "items",
        required("item_id", sa.Text, primary_key=True),
        required("fields", sa.Text),
        required("revision", sa.BigInteger, index=True),
    )
    op.create_table(
        "item_tallies",
        required("item_id", sa.Text, primary_key=True),
        *(required(name, sa.BigInteger) for name in ("answers", "rights")),
    )
    state = op.create_table(
        "state",
        required("id", sa.Integer, primary_key=True, autoincrement=False),
        *(required(name, sa.BigInteger) for name in ("catalogue_revision", "erasures")),
        required("tombstone_key", sa.LargeBinary),
        required("pinned", sa.Boolean),
    )
    key = secrets.token_bytes(32)
    op.execute(
        state.insert().values(
            id=1, catalogue_revision=0, erasures=0, tombstone_key=key, pinned=False
        )
    )
    op.create_table(
        "tombstones",
        required("digest", sa.LargeBinary, primary_key=True),
        required("erased_at", sa.BigInteger),
    )
    op.create_table(
        "imports",
        required("id", Serial, primary_key=True),
        required("file", sa.Text),
        required("started_at", sa.BigInteger),
        sa.Column("stored", sa.BigInteger),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "models",
        required("version", Serial, primary_key=True),
        *(required(name, sa.Text) for name in ("digest", "manifest")),
        required("added_at", sa.BigInteger),
        required("complete", sa.Boolean),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "model_chunks",
        required("version", Serial, sa.ForeignKey("models.version"), primary_key=True),
        required("file", sa.Text, primary_key=True),
        required("number", sa.Integer, primary_key=True),
        required("data", sa.LargeBinary),
    )
    op.create_table(
        "promotions",
        required("id", Serial, primary_key=True),
        required("version", Serial, sa.ForeignKey("models.version")),
        required("promoted_at", sa.BigInteger),
    )
    op.create_table(
        "api_keys",
        required("id", sa.Text, primary_key=True),
        required("digest", sa.LargeBinary, unique=True),
        required("role", sa.Text),
        sa.Column("name", sa.Text),
        required("created_at", sa.BigInteger),
        sa.Column("revoked_at", sa.BigInteger),
    )
