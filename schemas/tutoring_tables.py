"""What the store needs for skills and item statistics, and to void and regrade items."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    LargeBinary,
    Table,
    Text,
)

from tutortrace.schemas.tables import Serial, answers, metadata

answers_by_item = Index("answers_by_item", *answers.c["item_id", "void", "moment", "id"])

skills = Table(
    "skills",
    metadata,
    Column("digest", LargeBinary, primary_key=True),  # of course and skill, too long to index
    Column("course", Text, nullable=False),  # empty for a skill without one
    Column("skill", Text, nullable=False),
    Column("name", Text),
    Column("prerequisites", Text, nullable=False),  # a JSON list
    Column("revision", BigInteger, nullable=False, index=True),
)

# Every skill that is declared or that an item has.
skill_order = Table(
    "skill_order",
    metadata,
    Column("digest", LargeBinary, primary_key=True),  # as in `skills`
    Column("course", Text, nullable=False),
    Column("skill", Text, nullable=False),
    Column("arrival", BigInteger, nullable=False),  # the next number in its course, when it came
    Column("given", Double),  # the `order` that was posted
    Column("items", BigInteger, nullable=False),  # retired ones too
)

# The answers that were voided with their item. Undoing that leaves those voided one by one.
item_voids = Table(
    "item_voids",
    metadata,
    Column("answer", Serial, ForeignKey("answers.id", ondelete="CASCADE"), primary_key=True),
)

# The answers that were regraded with their item, and the marks that they had before.
item_regrades = Table(
    "item_regrades",
    metadata,
    Column("answer", Serial, ForeignKey("answers.id", ondelete="CASCADE"), primary_key=True),
    Column("correct", Boolean, nullable=False),
    Column("score", Double),
)

# Voids and regrades of items. Of each kind, the latest that covers an answer decides.
item_rules = Table(
    "item_rules",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("item_id", Text, nullable=False, index=True),
    Column("kind", Text, nullable=False),
    Column("owner", BigInteger, nullable=False),  # the class whose answers it covers, or 0 for all
    Column("until", BigInteger, nullable=False),  # it covers the answers before this moment
    Column("is_undo", Boolean, nullable=False),
    Column("responses", Text, nullable=False),  # JSON: those that are right, and those wrong
    Column("is_checked", Boolean, nullable=False),  # for answers that were stored as it was made
    sqlite_autoincrement=True,
)
