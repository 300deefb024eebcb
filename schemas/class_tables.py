"""What the store needs for classes, and for the keys and courses that belong to them."""

from sqlalchemy import BigInteger, Column, ForeignKey, Index, Table, Text

from tutortrace.schemas.tables import Serial, metadata

classes = Table(
    "classes",
    metadata,
    Column("id", Serial, primary_key=True),  # never reused, so a new class inherits nothing
    Column("class_id", Text, nullable=False, unique=True),
    Column("name", Text),
    Column("students", BigInteger, nullable=False),
    sqlite_autoincrement=True,
)

members = Table(
    "members",
    metadata,
    Column("class_number", Serial, ForeignKey("classes.id"), primary_key=True),
    Column("student_id", Text, primary_key=True),  # as it is stored; they may have no answers yet
    Column("name", Text),
    Column("shared_name", Text),  # the latest that an admin gave, which other classes see too
    Column("alias", Text),  # the id by which the class's keys know an account with a tag
    Column("import_id", BigInteger),  # set if only an import added them; undoing it removes them
    Index("members_by_student", "student_id", "class_number"),
    Index("members_by_alias", "alias"),
)

# The id of an account that was merged into another stays an alias of that one.
merged_ids = Table(
    "merged_ids",
    metadata,
    Column("former_id", Text, primary_key=True),
    Column("student_id", Text, nullable=False, index=True),
)

key_classes = Table(
    "key_classes",
    metadata,
    Column("key_id", Text, ForeignKey("api_keys.id"), primary_key=True),
    Column("class_number", Serial, ForeignKey("classes.id", ondelete="CASCADE"), primary_key=True),
)

# The course of a class's uploads. Item ids that begin with it and a slash are reserved for the
# class. A row outlives its class.
owned_courses = Table(
    "owned_courses",
    metadata,
    Column("course", Text, primary_key=True),
    Column("class_number", BigInteger, nullable=False, unique=True),
)
