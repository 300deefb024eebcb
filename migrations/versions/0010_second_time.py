"""What imports hold and change, rules on items, and the backlog of relearning."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

Serial = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def _count(name: str, default: int = 0) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger, nullable=False, server_default=str(default))


def _key(name: str, target: str | None = None) -> sa.Column[int]:
    if target is None:
        return sa.Column(name, sa.BigInteger, primary_key=True, autoincrement=False)
    return sa.Column(name, Serial, sa.ForeignKey(target, ondelete="CASCADE"), primary_key=True)


def upgrade() -> None:
    _add_backlog()  # `state` comes first, since every transaction on PostgreSQL begins with it
    _add_import_tables()
    _add_rules()
    _recover_file_order()


def _add_backlog() -> None:
    op.add_column("state", _count("drift"))
    op.add_column("state", _count("settling_until"))
    op.add_column("students", _count("unsettled"))
    where = sa.text("unsettled > 0")
    op.create_index(
        "students_to_settle", "students", ["unsettled"], sqlite_where=where, postgresql_where=where
    )
    op.add_column("weight_evidence", _count("last_moment", -1))
    latest = "(SELECT coalesce(max(last_moment), -1) FROM students)"
    op.execute(f"UPDATE weight_evidence SET last_moment = {latest}")
    # Earlier releases kept no record of the changes that call for a replay.
    op.execute(f"UPDATE state SET drift = {2**32} WHERE EXISTS (SELECT 1 FROM students)")


def _add_import_tables() -> None:
    op.add_column("items", sa.Column("source", sa.Text))
    op.add_column("answers", sa.Column("arrival", sa.BigInteger))
    op.add_column("imports", sa.Column("changed", sa.BigInteger))
    op.add_column("imports", sa.Column("members", sa.BigInteger))
    op.add_column("imports", sa.Column("time_zone", sa.Text))
    op.add_column("imports", sa.Column("digest", sa.LargeBinary))
    op.execute("UPDATE imports SET time_zone = 'UTC'")  # the default, since none was recorded
    op.create_table(
        "import_holds",
        _key("import_id"),
        _key("student", "students.id"),
        sa.Column("answers", sa.LargeBinary, nullable=False),
    )
    op.create_index("import_holds_by_student", "import_holds", ["student"])
    op.create_table(
        "import_changes",
        _key("import_id"),
        _key("answer", "answers.id"),
        sa.Column("earlier", sa.Text, nullable=False),
    )
    op.create_index("import_changes_by_answer", "import_changes", ["answer"])
    op.create_table(
        "import_members",
        _key("import_id"),
        sa.Column("class_number", Serial, primary_key=True, autoincrement=False),
        sa.Column("student_id", sa.Text, primary_key=True),
        sa.Column("earlier", sa.Text),
        sa.ForeignKeyConstraint(
            ["class_number", "student_id"],
            ["members.class_number", "members.student_id"],
            ondelete="CASCADE",
        ),
    )
    op.create_index("import_members_by_member", "import_members", ["student_id", "class_number"])
    op.execute(
        "INSERT INTO import_members (import_id, class_number, student_id) "
        "SELECT import_id, class_number, student_id FROM members WHERE import_id IS NOT NULL "
        "UNION SELECT imports.id, members.class_number, members.student_id FROM members "
        "JOIN students ON students.student_id = members.student_id "
        "JOIN answers ON answers.student = students.id "
        "JOIN imports ON imports.id = answers.import_id "
        "WHERE members.import_id IS NOT NULL AND imports.class_number = members.class_number"
    )
    op.create_table(
        "withdrawn_items",
        sa.Column("item_id", sa.Text, primary_key=True),
        sa.Column("fields", sa.Text, nullable=False),
        sa.Column("owner", sa.BigInteger, nullable=False),
    )


def _add_rules() -> None:
    op.create_table(
        "item_regrades",
        _key("answer", "answers.id"),
        sa.Column("correct", sa.Boolean, nullable=False),
        sa.Column("score", sa.Double),
    )
    op.create_table(
        "item_rules",
        sa.Column("id", Serial, primary_key=True),
        sa.Column("item_id", sa.Text, nullable=False, index=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("owner", sa.BigInteger, nullable=False),
        sa.Column("until", sa.BigInteger, nullable=False),
        sa.Column("is_undo", sa.Boolean, nullable=False),
        sa.Column("responses", sa.Text, nullable=False),
        sa.Column("is_checked", sa.Boolean, nullable=False),
        sqlite_autoincrement=True,
    )
    # An earlier void is known to reach as far as the last answer that it met.
    op.execute(
        "INSERT INTO item_rules (item_id, kind, owner, until, is_undo, responses, is_checked) "
        "SELECT item_id, 'void', coalesce(owner, 0), max(moment) + 1, false, '[[], null]', true "
        "FROM item_voids JOIN answers ON answers.id = item_voids.answer GROUP BY item_id, owner"
    )


def _recover_file_order() -> None:
    """An event_id that the store made up ends in the answer's place in its file.

    Without timestamps, only that place says in which order several students' answers came.
    """
    connection = op.get_bind()
    select = sa.text(
        "SELECT id, import_id, event_id FROM answers WHERE id > :last AND moment = -1 "
        "AND import_id IS NOT NULL AND substr(event_id, 17, 1) = '-' ORDER BY id LIMIT 10000"
    )
    first_numbers: dict[int, int] = {}  # by import
    last = 0
    while rows := connection.execute(select, {"last": last}).all():
        arrivals = [
            {"id": number, "arrival": first_numbers.setdefault(import_id, number) + int(place)}
            for number, import_id, event_id in rows
            if (place := event_id[17:]).isdecimal() and len(place) < 12
        ]
        if arrivals:
            update = sa.text("UPDATE answers SET arrival = :arrival WHERE id = :id")
            connection.execute(update, arrivals)
        last = rows[-1].id
