"""The order of a course's skills."""

import hashlib
import json
from collections import Counter

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    table = op.create_table(
        "skill_order",
        sa.Column("digest", sa.LargeBinary, primary_key=True),
        sa.Column("course", sa.Text, nullable=False),
        sa.Column("skill", sa.Text, nullable=False),
        sa.Column("arrival", sa.BigInteger, nullable=False),
        sa.Column("given", sa.Double),
        sa.Column("items", sa.BigInteger, nullable=False),
    )
    rows, arrivals = [], Counter[str]()
    for (course, skill), items in _skills_as_they_came().items():
        arrivals[course] += 1
        digest = hashlib.sha256(f"{course}\0{skill}".encode()).digest()[:16]
        names = {"digest": digest, "course": course, "skill": skill}
        rows.append(names | {"arrival": arrivals[course], "items": items})
    op.bulk_insert(table, rows)


def _skills_as_they_came() -> Counter[tuple[str, str]]:
    """Counts each skill's items. Within one write, only the rows' places tell which came first."""
    connection = op.get_bind()
    place = "rowid" if connection.dialect.name == "sqlite" else "ctid"
    mentions = []
    for number, course, skill in connection.execute(
        sa.text(f"SELECT revision, course, skill FROM skills ORDER BY {place}")
    ):
        mentions.append((number, course, skill, 0))
    for number, fields in connection.execute(
        sa.text(f"SELECT tag_revision, fields FROM items ORDER BY {place}")
    ):
        item = json.loads(fields)
        names = dict.fromkeys(item.get("skills") or ())
        mentions += [(number, item.get("course") or "", skill, 1) for skill in names]
    counts = Counter[tuple[str, str]]()
    for _, course, skill, items in sorted(mentions, key=lambda mention: mention[0]):
        counts[course, skill] += items
    return counts
