"""Inserts, amends and deletes rows of answers. `UnitOfWork` keeps all that follows from them."""

import secrets
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from tutortrace.schemas import clock, limits
from tutortrace.schemas.errors import NotFoundError
from tutortrace.schemas.records import Answer
from tutortrace.schemas.stored import Outcome
from tutortrace.schemas.tables import UNTIMED, answers
from tutortrace.schemas.tutoring_tables import item_voids
from tutortrace.serving.store import sql
from tutortrace.serving.store.answers.deduplication import PendingAnswers
from tutortrace.serving.store.answers.histories import ANSWER_COLUMNS
from tutortrace.serving.store.answers.ownership import visible_to

FEW_ROWS = 16  # go in one plain statement; more are worth the work of a bulk insert
OUTCOME_COLUMNS = answers.c[Outcome._fields]

_INSERTED = (
    "student, item_id, correct, score, moment, elapsed_ms, shown_at, saw_explanation, group_id, "
    "event_id, response, hints, rating, stamped, void, received_at, import_id, owner, estimate"
)


class Change(NamedTuple):
    """The answers that began and ceased to count."""

    added: Sequence[Outcome] = ()
    removed: Sequence[Outcome] = ()
    voided: Mapping[str, int] = {}  # by item, how many more void answers it has


def insert(
    connection: sa.Connection,
    pending: Iterable[PendingAnswers],
    estimates: Iterable[bytes],
    owners: Mapping[tuple[int, str], int],
    import_id: int | None,
) -> list[Outcome]:
    """`estimates` has one entry for each new answer, student by student.

    `owners` has the classes of private answers, by student number and item id.
    """
    now, token, remaining = clock.now(), secrets.token_hex(8), iter(estimates)
    rows: list[tuple[Any, ...]] = []
    for submitted in pending:
        for (place, a, stamped), estimate in zip(submitted.new, remaining, strict=False):
            moment = UNTIMED if a.timestamp is None else a.timestamp
            event_id = a.event_id or f"{token}-{place}"
            fields = *a[:3], moment, *a[4:8], event_id, *a[9:]
            owner = owners.get((submitted.student.id, a.item_id)) if owners else None
            rows.append(
                (submitted.student.id, *fields, stamped, False, now, import_id, owner, estimate)
            )
    if len(rows) <= FEW_ROWS:
        sql.execute_for(connection, f"INSERT INTO answers ({_INSERTED}) VALUES {{rows}}", rows)
    else:
        sql.insert_many(connection, "answers", _INSERTED.split(", "), rows)
    return [Outcome(row[0], row[1], row[2], row[4], row[-1]) for row in rows]


def amend(
    connection: sa.Connection,
    student: int,
    event_id: str,
    changes: Mapping[str, Any],
    key_classes: Collection[int] | None,
) -> tuple[Answer, bool, Change]:
    """Sets `correct`, `score` or `void`. Returns the answer as it now stands, and if it is void."""
    which = (answers.c.student == student) & (answers.c.event_id == event_id)
    old = connection.execute(answers.select().where(which, visible_to(key_classes))).first()
    if old is None:
        raise NotFoundError("This student has no answer with this event_id.", code="unknown_answer")
    values = {"void": old.void, **changes}
    if old.sent_correct is None:  # so that a resend of the original is still known as one
        values |= {"sent_correct": old.correct, "sent_score": old.score}
    returned = *ANSWER_COLUMNS, *answers.c["student", "moment", "estimate", "void"]
    update = answers.update().where(which).values(values)
    new = connection.execute(update.returning(*returned)).one()
    if "void" in changes:  # an answer that is voided or restored alone no longer follows its item
        connection.execute(item_voids.delete().filter_by(answer=old.id))
    change = Change(outcomes([new]), outcomes([old]), {old.item_id: new.void - old.void})
    return Answer._make(new[: len(ANSWER_COLUMNS)]), new.void, change


def delete(connection: sa.Connection, student: int, import_id: int | None) -> Sequence[Any]:
    """Deletes a student's answers, or those that one import stored. Returns the rows."""
    query = answers.delete().filter_by(student=student)
    query = query if import_id is None else query.filter_by(import_id=import_id)
    returned = *OUTCOME_COLUMNS, *answers.c["void", "event_id", "owner"]
    return connection.execute(query.returning(*returned)).all()


def move(connection: sa.Connection, student: int, into: int) -> Sequence[Any]:
    """Gives another student the answers, and returns their rows.

    An event_id that the other has too gains a tilde and the answer's number.
    """
    theirs = answers.alias()
    taken = sa.exists().where(theirs.c.student == into, theirs.c.event_id == answers.c.event_id)
    start = sa.func.substr(answers.c.event_id, 1, limits.ID_LENGTH - 20, type_=sa.Text)
    update = answers.update().where(answers.c.student == student)
    connection.execute(
        update.where(taken).values(event_id=start + "~" + answers.c.id.cast(sa.Text))
    )
    moved = update.values(student=into).returning(*OUTCOME_COLUMNS, answers.c.void)
    return connection.execute(moved).all()


def exist(connection: sa.Connection, student: int) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().where(answers.c.student == student))))


def outcomes(rows: Sequence[Any]) -> list[Outcome]:
    return [
        Outcome(a.student, a.item_id, a.correct, a.moment, a.estimate) for a in rows if not a.void
    ]


def set_estimates(connection: sa.Connection, new: Mapping[tuple[int, int], bytes]) -> Change:
    """Reads the answers again, since their evidence must be taken back exactly."""
    query = f"SELECT id, {', '.join(Outcome._fields)} FROM answers WHERE NOT void AND id IN "
    stored = sql.execute_for(connection, query + "(VALUES {rows})", [key[1:] for key in new])
    old = {row[0]: Outcome._make(row[1:]) for row in stored if (row[1], row[0]) in new}
    added = {n: outcome._replace(estimate=new[outcome.student, n]) for n, outcome in old.items()}
    rows = [(outcome.estimate, number) for number, outcome in added.items()]
    sql.execute_many(connection, "UPDATE answers SET estimate = ? WHERE id = ?", rows)
    return Change(list(added.values()), list(old.values()))
