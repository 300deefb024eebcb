"""What the store needs to undo an import exactly."""

from sqlalchemy import (
    BigInteger,
    Column,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    LargeBinary,
    Table,
    Text,
)

from tutortrace.schemas.tables import Serial, metadata

# The answers of one student that an import found stored already. They stay while it does.
import_holds = Table(
    "import_holds",
    metadata,
    Column("import_id", BigInteger, primary_key=True, autoincrement=False),
    Column("student", Serial, ForeignKey("students.id", ondelete="CASCADE"), primary_key=True),
    Column("answers", LargeBinary, nullable=False),  # their numbers, compressed
    Index("import_holds_by_student", "student"),
)

import_changes = Table(
    "import_changes",
    metadata,
    Column("import_id", BigInteger, primary_key=True, autoincrement=False),
    Column("answer", Serial, ForeignKey("answers.id", ondelete="CASCADE"), primary_key=True),
    Column("earlier", Text, nullable=False),  # JSON: the fields that it changed, as they had been
    Index("import_changes_by_answer", "answer"),
)

# The members of a class that an import listed.
import_members = Table(
    "import_members",
    metadata,
    Column("import_id", BigInteger, primary_key=True, autoincrement=False),
    Column("class_number", Serial, primary_key=True, autoincrement=False),
    Column("student_id", Text, primary_key=True),
    Column("earlier", Text),  # JSON: the member's names as they had been, if it gave one
    ForeignKeyConstraint(
        ["class_number", "student_id"],
        ["members.class_number", "members.student_id"],
        ondelete="CASCADE",
    ),
    Index("import_members_by_member", "student_id", "class_number"),
)

# Tagged questions that left with their import. They get their tags back if they come again.
withdrawn_items = Table(
    "withdrawn_items",
    metadata,
    Column("item_id", Text, primary_key=True),
    Column("fields", Text, nullable=False),
    Column("owner", BigInteger, nullable=False),
)
