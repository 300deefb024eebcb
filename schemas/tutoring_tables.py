"""What the store needs for skills, item statistics and voiding an item."""

from sqlalchemy import BigInteger, Column, ForeignKey, Index, LargeBinary, Table, Text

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

# The answers that were voided with their item. Undoing that leaves those voided one by one.
item_voids = Table(
    "item_voids",
    metadata,
    Column("answer", Serial, ForeignKey("answers.id", ondelete="CASCADE"), primary_key=True),
)
