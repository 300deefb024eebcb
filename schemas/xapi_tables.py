"""What the store needs to void an answer by its xAPI statement's id. Neither names a student."""

from sqlalchemy import Column, Index, Table, Text, text

from tutortrace.schemas.tables import answers, metadata

# A statement's id is a UUID. Other answers stay out of the index, and cost no more to store.
HAS_UUID = "length(event_id) = 36"

answers_by_statement = Index(
    "answers_by_statement",
    answers.c.event_id,
    sqlite_where=text(HAS_UUID),
    postgresql_where=text(HAS_UUID),
)

# A voiding statement may arrive before the one that it voids, and waits here.
pending_voids = Table(
    "pending_voids",
    metadata,
    Column("statement_id", Text, primary_key=True),
    Column("key_id", Text, primary_key=True),  # of a bound key that sent it, or else empty
)
