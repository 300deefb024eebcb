"""The store's tables. A change here needs a migration; a test holds the two equal."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

metadata = MetaData()
Serial = BigInteger().with_variant(Integer, "sqlite")  # SQLite numbers only INTEGER keys

UNTIMED = -1  # the `moment` of an answer without a timestamp: first, on every database
NEVER = 2**62  # the `first_moment` where there is no answer
HAS_OWNER = "owner IS NOT NULL AND NOT void"
HAS_UNFOLDED = "unfolded_from IS NOT NULL"
IS_MOVED = "sent_moment IS NOT NULL"
IS_UNSETTLED = "unsettled > 0"

students = Table(
    "students",
    metadata,
    Column("id", Serial, primary_key=True),  # never reused, so caches may key on it
    Column("student_id", Text, nullable=False, unique=True),
    Column("answers", BigInteger, nullable=False),  # that are not void
    # The sum of their credit. SQLite keeps fractions in a column of any type.
    Column("rights", Double().with_variant(BigInteger, "sqlite"), nullable=False),
    Column("last_moment", BigInteger, nullable=False),
    Column("revision", BigInteger, nullable=False),  # rises with each change but an append
    Column("unfolded_from", BigInteger),  # the sums lack their answers from this moment on
    # How many of their answers have changed or come late since their estimates were last renewed.
    Column("unsettled", BigInteger, nullable=False, server_default="0"),
    Index(
        "students_to_settle",
        "unsettled",
        sqlite_where=text(IS_UNSETTLED),
        postgresql_where=text(IS_UNSETTLED),
    ),
    Index(
        "students_to_fold",
        "unfolded_from",
        sqlite_where=text(HAS_UNFOLDED),
        postgresql_where=text(HAS_UNFOLDED),
    ),
    sqlite_autoincrement=True,
)

answers = Table(
    "answers",
    metadata,
    Column("id", Serial, primary_key=True),  # order of arrival
    Column("student", Serial, ForeignKey("students.id"), nullable=False),
    Column("item_id", Text, nullable=False),
    Column("correct", Boolean, nullable=False),
    Column("score", Double),
    Column("moment", BigInteger, nullable=False),
    Column("elapsed_ms", BigInteger),
    Column("shown_at", BigInteger),
    Column("saw_explanation", Boolean),
    Column("group_id", Text),
    Column("event_id", Text, nullable=False),
    Column("stamped", Boolean, nullable=False),  # the moment is the server's, not the sender's
    Column("void", Boolean, nullable=False),
    Column("sent_correct", Boolean),  # these two are set once an answer is amended or regraded
    Column("sent_score", Double),
    Column("received_at", BigInteger, nullable=False),
    Column("import_id", BigInteger),  # of the first import that holds it, unless it was posted
    Column("estimate", LargeBinary),  # the live model's, on arrival; null only during an upgrade
    Column("response", Text),
    Column("hints", Integer),
    Column("rating", Integer),
    Column("owner", BigInteger),  # the class that it is private to, unless its item is shared
    Column("arrival", BigInteger),  # the `id` that it would have, had its import kept file order
    Column("sent_moment", BigInteger),  # if a wrong clock or an amendment has moved it from there
    Column("key_id", Text),  # that posted it; empty for a post without a key, null for an import
    Index(
        "answers_as_sent",
        *("student", "sent_moment"),
        sqlite_where=text(IS_MOVED),
        postgresql_where=text(IS_MOVED),
    ),
    Index("answers_by_event", "student", "event_id", unique=True),
    Index("answers_in_order", "student", "moment", "id"),
    Index("answers_by_arrival", "received_at"),
    Index(
        "answers_by_owner",
        *("student", "owner", "item_id"),
        sqlite_where=text(HAS_OWNER),
        postgresql_where=text(HAS_OWNER),
    ),
)

# A student's state part of the way through their answers. It is derived data, and may be deleted.
checkpoints = Table(
    "checkpoints",
    metadata,
    Column(
        "student",
        Serial,
        ForeignKey("students.id", ondelete="CASCADE"),
        primary_key=True,
        autoincrement=False,
    ),
    Column("answers", BigInteger, nullable=False),
    Column("last_moment", BigInteger, nullable=False),
    Column("catalogue_revision", BigInteger, nullable=False),
    Column("version", Integer, nullable=False),
    Column("state", LargeBinary, nullable=False),
)

items = Table(
    "items",
    metadata,
    Column("item_id", Text, primary_key=True),
    Column("fields", Text, nullable=False),  # JSON, in which a cleared field is null
    Column("revision", BigInteger, nullable=False, index=True),
    Column("tag_revision", BigInteger, nullable=False),
    Column("voided_at", BigInteger, nullable=False),
    Column("owner", BigInteger),  # a class's number, which outlives it; null for a shared item
    Column("source", Text),  # "log" or "quiz", if only a file of answers has brought it in
)

# How many of an owner's items have each feature name and category. Both kinds are limited.
feature_counts = Table(
    "feature_counts",
    metadata,
    Column("owner", BigInteger, primary_key=True, autoincrement=False),  # 0 for shared items
    Column("kind", Text, primary_key=True),
    Column("digest", LargeBinary, primary_key=True),
    Column("items", BigInteger, nullable=False),
)

item_evidence = Table(
    "item_evidence",
    metadata,
    Column("item_id", Text, primary_key=True),
    Column("answers", BigInteger, nullable=False),
    Column("right_answers", BigInteger, nullable=False),
    Column("precision", BigInteger, nullable=False),  # these two are the live model's evidence
    Column("shift", BigInteger, nullable=False),
    Column("first_moment", BigInteger, nullable=False),
    Column("shard", BigInteger, nullable=False),  # these two say which write last changed the row
    Column("version", BigInteger, nullable=False),
    Column("voided", BigInteger, nullable=False),  # answers, which the other columns leave out
    Index("item_evidence_by_write", "shard", "version"),
)

# The evidence that all answers share is the sum over these rows. A writer takes any row that is
# free, or makes one, so no writer waits for another. A row's versions commit in order.
weight_evidence = Table(
    "weight_evidence",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("version", BigInteger, nullable=False),
    Column("weights", LargeBinary, nullable=False),
    Column("first_moment", BigInteger, nullable=False),
    Column("last_moment", BigInteger, nullable=False),  # no answer that it has learned is later
)

# One row. A writer that updates it first also holds a lock that every database understands.
state = Table(
    "state",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("last_revision", BigInteger, nullable=False),  # of the items and the skills
    Column("erasures", BigInteger, nullable=False),
    Column("tombstone_key", LargeBinary, nullable=False),
    Column("pinned", Boolean, nullable=False),  # whether `train --promote` must leave the model
    Column("relearn_pending", Boolean, nullable=False),  # an upgrade has left answers unlearned
    Column("item_removals", BigInteger, nullable=False),  # rises when item ids leave the store
    Column("restored_at", BigInteger, nullable=False),  # on SQLite, in nanoseconds
    Column("drift", BigInteger, nullable=False),  # answers changed or late since the last replay
    Column("settling_until", BigInteger, nullable=False),  # a process's lease on relearning
)

tombstones = Table(
    "tombstones",
    metadata,
    Column("digest", LargeBinary, primary_key=True),  # keyed, of a student or of one event
    Column("erased_at", BigInteger, nullable=False),
)

imports = Table(
    "imports",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("file", Text, nullable=False),
    Column("started_at", BigInteger, nullable=False),
    Column("stored", BigInteger),  # null until it has finished
    Column("class_number", BigInteger),  # that its students joined
    Column("by_teacher", Boolean),  # the class's teachers may then list it, and undo it
    Column("changed", BigInteger),
    Column("members", BigInteger),  # that a roster lists; null for a file of answers
    Column("time_zone", Text),  # in which it read the times that named none
    Column("digest", LargeBinary),  # of the file, and of the flags that choose a part of it
    sqlite_autoincrement=True,
)

models = Table(
    "models",
    metadata,
    Column("version", Serial, primary_key=True),
    Column("digest", Text, nullable=False),
    Column("manifest", Text, nullable=False),
    Column("added_at", BigInteger, nullable=False),
    Column("complete", Boolean, nullable=False),  # every chunk is stored
    Column("rolled_back_at", BigInteger),  # which also removes its promotion
    sqlite_autoincrement=True,
)

model_chunks = Table(
    "model_chunks",
    metadata,
    Column("version", Serial, ForeignKey("models.version"), primary_key=True),
    Column("file", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

# A stack: the last row is the model that serves, and a rollback removes it.
promotions = Table(
    "promotions",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("version", Serial, ForeignKey("models.version"), nullable=False),
    Column("promoted_at", BigInteger, nullable=False),
)

trainings = Table(
    "trainings",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("started_at", BigInteger, nullable=False),
    Column("ended_at", BigInteger),
    Column("outcome", Text, nullable=False),
    Column("version", BigInteger),
    Column("detail", Text),
    Column("seen_at", BigInteger),  # its last sign of life
)

api_keys = Table(
    "api_keys",
    metadata,
    Column("id", Text, primary_key=True),
    Column("digest", LargeBinary, nullable=False, unique=True),
    Column("role", Text, nullable=False),
    Column("name", Text),
    Column("created_at", BigInteger, nullable=False),
    Column("revoked_at", BigInteger),
    Column("bound", Boolean, nullable=False),  # it reaches only the students of its classes
)
