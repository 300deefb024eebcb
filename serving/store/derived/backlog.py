"""How far the stored estimates may be from those of a replay, and who is mending that."""

from collections.abc import Mapping
from typing import NamedTuple

import sqlalchemy as sa

from tutortrace.schemas import clock
from tutortrace.schemas.tables import IS_UNSETTLED, item_evidence, state, students
from tutortrace.schemas.tutoring_tables import item_rules
from tutortrace.serving.store import sql

ANSWERS_PER_CHANGE = 2000  # a replay is due once one answer in this many has changed or come late
ANY_SIZE = 2**32  # drift that makes a replay due in any store

_ADD = (
    "UPDATE students SET unsettled = unsettled + column2 FROM (VALUES {rows}) AS changed "
    "WHERE id = column1"
)


class Backlog(NamedTuple):
    answers: int  # in the store; not counted while nothing has changed
    drift: int
    unsettled: int  # the sum over the students
    has_new_rules: bool

    @property
    def needs_replay(self) -> bool:
        return (self.drift + self.unsettled) * ANSWERS_PER_CHANGE > self.answers

    @property
    def is_settled(self) -> bool:
        return not (self.unsettled or self.has_new_rules or self.needs_replay)


def read(connection: sa.Connection) -> Backlog:
    unsettled = sa.select(sa.func.sum(students.c.unsettled)).where(sa.text(IS_UNSETTLED))
    unchecked = sa.exists().where(~item_rules.c.is_checked)
    drift, changed, has_new_rules = connection.execute(
        sa.select(state.c.drift, unsettled.scalar_subquery(), unchecked)
    ).one()
    total = sa.select(sa.func.sum(item_evidence.c.answers))
    answers = connection.scalar(total) if drift or changed else 0
    return Backlog(int(answers or 0), drift, int(changed or 0), bool(has_new_rules))


def add_drift(connection: sa.Connection, answers: int) -> None:
    if answers:
        connection.execute(state.update().values(drift=state.c.drift + answers))


def request_replay(connection: sa.Connection) -> None:
    """For a change of an item or of the model, which bears on answers that it does not touch."""
    if connection.scalar(sa.select(sa.exists(students.select()))):
        add_drift(connection, ANY_SIZE)


def add_unsettled(connection: sa.Connection, by_student: Mapping[int, int]) -> None:
    """The caller holds the students' locks."""
    sql.execute_for(connection, _ADD, [row for row in by_student.items() if row[1]])


def unsettled_students(connection: sa.Connection) -> list[tuple[int, str, int]]:
    """Returns the number, the id and the count of each."""
    query = sa.select(*students.c["id", "student_id", "unsettled"]).where(sa.text(IS_UNSETTLED))
    return sorted(map(tuple, connection.execute(query)))


def mark_settled(connection: sa.Connection, by_student: Mapping[int, int]) -> None:
    """Takes off the counts that were read earlier, so that changes since then still count."""
    less = students.c.unsettled - sa.bindparam("count")
    update = students.update().filter_by(id=sa.bindparam("number")).where(less >= 0)
    if rows := [{"number": number, "count": count} for number, count in by_student.items()]:
        connection.execute(update.values(unsettled=less), rows)


def mark_replayed(connection: sa.Connection, drift: int) -> None:
    """Likewise."""
    connection.execute(
        state.update().where(state.c.drift >= drift).values(drift=state.c.drift - drift)
    )


def is_leased(connection: sa.Connection) -> bool:
    return bool(connection.scalar(sa.select(state.c.settling_until > clock.now())))


def lease(connection: sa.Connection, until: int, held_until: int | None = None) -> bool:
    """Takes a free lease, or moves the end of one that the caller holds. Returns whether it did."""
    end = state.c.settling_until
    update = state.update().where(end <= clock.now() if held_until is None else end == held_until)
    return bool(connection.execute(update.values(settling_until=until)).rowcount)
