"""What the store needs to count answers by day, and to watch them."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
)

from tutortrace.schemas.tables import Serial, metadata

IMPORTED = -1  # in place of the hour of posting

# How many answers that are not void have each hour. A writer adds to the rows of its own shard of
# `weight_evidence`, so one count is the sum over the shards. Hours are counted from 1970.
answer_counts = Table(
    "answer_counts",
    metadata,
    Column("hour", BigInteger, primary_key=True),  # of the timestamp; -1 for untimed answers
    Column("posted_hour", BigInteger, primary_key=True),
    Column("shard", BigInteger, primary_key=True),
    Column("answers", BigInteger, nullable=False),
    Index("answer_counts_by_posting", "posted_hour"),
)

# One row: the last answer that the watches have been given.
watch_cursor = Table(
    "watch_cursor",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("answer", BigInteger, nullable=False),
    Column("received_at", BigInteger, nullable=False),  # SQLite may give its number to another
    Column("moved_at", BigInteger, nullable=False),
)

# The store, a key or a class. A row holds nothing of any one student.
watches = Table(
    "watches",
    metadata,
    Column("subject", Text, primary_key=True),
    Column("key_id", Text),
    Column("class_number", Serial, ForeignKey("classes.id", ondelete="CASCADE")),
    Column("pending", LargeBinary, nullable=False),  # numbers of the answers of the next window
    Column("figures", LargeBinary, nullable=False),  # of the latest windows
    Column("last_window", BigInteger, nullable=False),  # the number of its first answer
)

alerts = Table(
    "alerts",
    metadata,
    Column("id", Serial, primary_key=True),  # never reused, so that none is acknowledged unseen
    Column("subject", Text, ForeignKey("watches.subject", ondelete="CASCADE"), nullable=False),
    Column("code", Text, nullable=False),
    Column("finding", Text, nullable=False),
    Column("expected", Double, nullable=False),
    Column("sound_windows", Integer, nullable=False),
    Column("is_acknowledged", Boolean, nullable=False),
    Column("since", BigInteger, nullable=False),  # when the first answer of its window arrived
    Column("sound_before", BigInteger, nullable=False),  # answers of lower numbers are trusted
    Column("sender", Text),  # the key that posted most of that window
    Index("alerts_by_subject", "subject", "code", unique=True),
    sqlite_autoincrement=True,
)
