"""Owners of items and answers, aliases, counts of features, and keys that older workers refuse."""

import hashlib
import json
import re
from collections import Counter

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    # `state` comes first, since every transaction on PostgreSQL begins by locking it.
    op.add_column(
        "state", sa.Column("item_removals", sa.BigInteger, nullable=False, server_default="0")
    )
    op.execute("UPDATE state SET last_revision = last_revision + 1")
    _rehash_bound_keys()
    _add_owners()
    _count_features()
    _key_skills_by_digest()
    _add_names_and_aliases()
    op.execute(
        "DELETE FROM item_evidence WHERE answers = 0 AND voided = 0 "
        "AND item_id NOT IN (SELECT item_id FROM items)"
    )
    # An id that got answers or a class again after its merge is an account of its own.
    op.execute(
        "DELETE FROM merged_ids WHERE former_id IN "
        "(SELECT student_id FROM students UNION SELECT student_id FROM members)"
    )


def _select(query: str) -> list[sa.Row]:
    return list(op.get_bind().execute(sa.text(query)))


def _execute_for_each(statement: str, rows: list[dict[str, object]]) -> None:
    if rows:
        op.get_bind().execute(sa.text(statement), rows)


def _rehash_bound_keys() -> None:
    """A worker from before classes would find such a key, and take it for an unbound one."""
    _execute_for_each(
        "UPDATE api_keys SET digest = :digest WHERE id = :id",
        [
            {"id": key_id, "digest": hashlib.sha256(b"bound" + bytes(digest)).digest()}
            for key_id, digest in _select("SELECT id, digest FROM api_keys WHERE bound")
        ],
    )


def _add_owners() -> None:
    """Until now, an item belonged to the class whose course it was in."""
    op.add_column("items", sa.Column("owner", sa.BigInteger))
    op.add_column("answers", sa.Column("owner", sa.BigInteger))
    if course_owners := dict(_select("SELECT course, class_number FROM owned_courses")):
        owners = {
            item_id: course_owners.get(item_id.partition("/")[0])
            for (item_id,) in _select("SELECT item_id FROM item_evidence")
        }
        for item_id, fields in _select("SELECT item_id, fields FROM items"):
            owners[item_id] = course_owners.get(json.loads(fields).get("course"))
        owned = [{"item_id": i, "owner": owner} for i, owner in owners.items() if owner]
        _execute_for_each("UPDATE items SET owner = :owner WHERE item_id = :item_id", owned)
        # A class could move a shared item into its course. Outsiders' answers stay their own.
        uploaded = [row for row in owned if str(row["item_id"]).partition("/")[0] in course_owners]
        to_item = "UPDATE answers SET owner = :owner WHERE item_id = :item_id"
        _execute_for_each(to_item, uploaded)
        _execute_for_each(
            f"{to_item} AND owner IS NULL AND student IN (SELECT students.id FROM students "
            "JOIN members ON members.student_id = students.student_id WHERE class_number = :owner)",
            owned,
        )
    has_owner = sa.text("owner IS NOT NULL AND NOT void")
    op.create_index(
        "answers_by_owner",
        "answers",
        ["student", "owner", "item_id"],
        sqlite_where=has_owner,
        postgresql_where=has_owner,
    )


def _digest(*texts: str) -> bytes:
    return hashlib.sha256("\0".join(texts).encode()).digest()[:16]


def _count_features() -> None:
    op.create_table(
        "feature_counts",
        sa.Column("owner", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("digest", sa.LargeBinary, primary_key=True),
        sa.Column("items", sa.BigInteger, nullable=False),
    )
    counts = Counter[tuple[int, str, bytes]]()
    for owner, fields in _select("SELECT coalesce(owner, 0), fields FROM items"):
        item = json.loads(fields)
        features = {k: v for k, v in (item.get("features") or {}).items() if v is not None}
        names = {*features, *(name for part in item.get("parts") or () for name in part)}
        counts.update((owner, "name", _digest(name)) for name in names)
        counts.update(
            (owner, "category", _digest(name, value))
            for name, value in features.items()
            if isinstance(value, str)
        )
    _execute_for_each(
        "INSERT INTO feature_counts VALUES (:owner, :kind, :digest, :items)",
        [
            {"owner": owner, "kind": kind, "digest": digest, "items": items}
            for (owner, kind, digest), items in counts.items()
        ],
    )


def _key_skills_by_digest() -> None:
    """A course and a name together can be too long for an index of PostgreSQL's."""
    rows = _select("SELECT course, skill, name, prerequisites, revision FROM skills")
    op.drop_table("skills")
    op.create_table(
        "skills",
        sa.Column("digest", sa.LargeBinary, primary_key=True),
        sa.Column("course", sa.Text, nullable=False),
        sa.Column("skill", sa.Text, nullable=False),
        sa.Column("name", sa.Text),
        sa.Column("prerequisites", sa.Text, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False, index=True),
    )
    _execute_for_each(
        "INSERT INTO skills VALUES (:digest, :course, :skill, :name, :prerequisites, :revision)",
        [row._asdict() | {"digest": _digest(row.course, row.skill)} for row in rows],
    )


def _add_names_and_aliases() -> None:
    op.add_column("members", sa.Column("shared_name", sa.Text))
    op.execute("UPDATE members SET shared_name = name WHERE named_by_teacher IS NOT TRUE")
    op.drop_column("members", "named_by_teacher")
    op.add_column("members", sa.Column("alias", sa.Text))
    op.create_index("members_by_alias", "members", ["alias"])
    # An upload used to add `~2` or a higher number to an id that someone else had.
    numbered = _select(
        "SELECT class_number, class_id, student_id FROM members "
        "JOIN classes ON classes.id = class_number WHERE student_id LIKE '%/%~%'"
    )
    _execute_for_each(
        "UPDATE members SET alias = :alias WHERE class_number = :number AND student_id = :student",
        [
            {"alias": match[1], "number": number, "student": student_id}
            for number, class_id, student_id in numbered
            if (match := re.fullmatch(rf"({re.escape(class_id)}/.+)~\d+", student_id))
        ],
    )
