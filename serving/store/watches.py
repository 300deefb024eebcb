"""The watches over the store, its keys and its classes, their alerts, and the answers they read."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from tutortrace.schemas import clock
from tutortrace.schemas.class_tables import classes
from tutortrace.schemas.quality_tables import alerts, watch_cursor, watches
from tutortrace.schemas.tables import answers, api_keys
from tutortrace.serving.store import sql

HISTORY_MS = 7 * clock.DAY_MS  # an imported answer that is older than this is not watched
COMMIT_MS = 15_000  # within which nearly every transaction ends


class Cursor(NamedTuple):
    answer: int
    received_at: int
    moved_at: int


class Arrival(NamedTuple):
    id: int
    received_at: int
    moment: int
    key_id: str | None
    owner: int | None
    student: int
    student_id: str
    item_id: str
    correct: bool
    score: float | None
    hints: int | None
    estimate: bytes | None


_ARRIVALS = (
    f"SELECT answers.{', '.join(Arrival._fields)} FROM answers "
    "CROSS JOIN students WHERE students.id = student AND NOT void"
)


def cursor(connection: sa.Connection) -> Cursor:
    query = f"SELECT {', '.join(Cursor._fields)} FROM watch_cursor"
    return Cursor._make(sql.execute(connection, query)[0])


def move_cursor(connection: sa.Connection, old: Cursor, new: Cursor) -> bool:
    """Returns False if another worker has moved it first."""
    update = watch_cursor.update().filter_by(**old._asdict()).values(new._asdict())
    return bool(connection.execute(update).rowcount)


def last_answer(connection: sa.Connection, up_to: int) -> tuple[int, int]:
    """Returns the number and the arrival of the last answer up to this number, or zeros."""
    query = "SELECT id, received_at FROM answers WHERE id <= ? ORDER BY id DESC LIMIT 1"
    return next(map(tuple, sql.execute(connection, query, [up_to])), (0, 0))


def place_of(connection: sa.Connection, at: Cursor) -> int:
    """Returns the number after which answers are new. SQLite reuses those of deleted answers."""
    if last_answer(connection, at.answer) == at[:2]:
        return at.answer
    query = sa.select(answers.c.id).where(answers.c.received_at <= at.received_at)
    latest = answers.c.received_at.desc(), answers.c.id.desc()
    last = connection.scalar(query.order_by(*latest).limit(1))
    return min(at.answer, last or 0)


def next_number(connection: sa.Connection, after: int) -> int | None:
    return sql.execute(connection, "SELECT min(id) FROM answers WHERE id > ?", [after])[0][0]


def committed_until(connection: sa.Connection, after: int, up_to: int) -> int:
    """Stops short of recent answers if numbers are missing, which PostgreSQL may yet commit."""
    if sql.on_sqlite(connection):
        return up_to
    query = (
        "SELECT count(*), max(id), max(id) FILTER (WHERE received_at < ?) FROM answers "
        "WHERE id > ? AND id <= ?"
    )
    ((count, last, old),) = sql.execute(connection, query, [clock.now() - COMMIT_MS, after, up_to])
    return last if last == after + count else old or after


def arrivals(connection: sa.Connection, after: int, up_to: int, count: int) -> list[Arrival]:
    query = (
        f"{_ARRIVALS} AND answers.id > ? AND answers.id <= ? AND (key_id IS NOT NULL "
        f"OR moment > received_at - {HISTORY_MS}) ORDER BY answers.id LIMIT ?"
    )
    return [*map(Arrival._make, sql.execute(connection, query, [after, up_to, count]))]


def by_number(connection: sa.Connection, numbers: Collection[int]) -> list[Arrival]:
    query = _ARRIVALS + " AND answers.id IN (VALUES {rows})"
    return [*map(Arrival._make, sql.execute_for(connection, query, [(n,) for n in numbers]))]


def last_estimates(
    connection: sa.Connection, column: str, values: Collection[Any], before: int, until: int
) -> dict[Any, bytes]:
    """Returns the estimate of each item's or student's last answer before a number and a moment."""
    query = (
        f"SELECT column1, (SELECT estimate FROM answers WHERE {column} = column1 AND void = FALSE "
        "AND id < ? AND moment <= ? ORDER BY moment DESC, id DESC LIMIT 1) "
        "FROM (VALUES {rows}) AS wanted"
    )
    rows = sql.execute_for(connection, query, [(value,) for value in values], [before, until])
    return {value: estimate for value, estimate in rows if estimate}


def of_subjects(connection: sa.Connection, subjects: Collection[str]) -> dict[str, Any]:
    rows = sql.where_in(connection, watches.select(), watches.c.subject, subjects)
    return {row.subject: row for row in rows}


def alerts_of(connection: sa.Connection, subjects: Collection[str]) -> list[Any]:
    return sql.where_in(connection, alerts.select(), alerts.c.subject, subjects)


def save(connection: sa.Connection, rows: list[dict[str, Any]]) -> None:
    if rows:
        insert = sql.upsert(connection, watches)
        changed = {name: insert.excluded[name] for name in ("pending", "figures", "last_window")}
        connection.execute(
            insert.on_conflict_do_update(index_elements=["subject"], set_=changed), rows
        )


def save_alerts(
    connection: sa.Connection, rows: Sequence[dict[str, Any]], ended: Collection[int]
) -> None:
    """A row with an `id` is of an alert that goes on, and leaves its acknowledgement as it is."""
    sql.where_in(connection, alerts.delete(), alerts.c.id, ended)
    for row in rows:
        if "id" in row:
            update = alerts.update().filter_by(id=row["id"])
            connection.execute(update.values(sound_windows=row["sound_windows"]))
        else:
            connection.execute(alerts.insert(), row)


def held(connection: sa.Connection, class_numbers: Collection[int] | None = None) -> Sequence[Any]:
    """Returns the alerts that nobody has acknowledged: all, or those of some classes."""
    query = (
        sa.select(alerts, watches.c.key_id, classes.c.class_id, api_keys.c.name.label("key_name"))
        .select_from(alerts.join(watches).outerjoin(classes))
        .outerjoin(api_keys, api_keys.c.id == alerts.c.sender)
        .where(~alerts.c.is_acknowledged)
        .order_by(alerts.c.id)
    )
    if class_numbers is not None:
        query = query.where(classes.c.id.in_(class_numbers))
    return connection.execute(query).all()


def acknowledge(connection: sa.Connection, numbers: Collection[int]) -> None:
    sql.where_in(connection, alerts.update().values(is_acknowledged=True), alerts.c.id, numbers)
