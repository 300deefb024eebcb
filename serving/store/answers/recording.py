"""Inserts, amends and deletes rows of answers. `UnitOfWork` keeps all that follows from them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import sqlalchemy as sa

from tutortrace.schemas import clock, event_ids, limits
from tutortrace.schemas.errors import NotFoundError
from tutortrace.schemas.records import Answer
from tutortrace.schemas.stored import Outcome
from tutortrace.schemas.tables import UNTIMED, answers
from tutortrace.schemas.tutoring_tables import item_regrades, item_voids
from tutortrace.serving.store import sql
from tutortrace.serving.store.answers.histories import ANSWER_COLUMNS
from tutortrace.serving.store.answers.ownership import visible_to
from tutortrace.serving.store.answers.pending import PendingAnswers

FEW_ROWS = 16  # go in one plain statement; more are worth the work of a bulk insert
OUTCOME_COLUMNS, _OUTCOME = answers.c[Outcome._fields], attrgetter(*Outcome._fields)

_INSERTED = (
    "student, item_id, correct, score, moment, elapsed_ms, shown_at, saw_explanation, group_id, "
    "event_id, response, hints, rating, stamped, void, received_at, import_id, arrival, owner, "
    "sent_moment, estimate, key_id"
)
_INSERTED_OUTCOME = itemgetter(*map(_INSERTED.split(", ").index, Outcome._fields))


class Change(NamedTuple):
    """The answers that began and ceased to count."""

    added: Sequence[Outcome] = ()
    removed: Sequence[Outcome] = ()
    voided: Mapping[str, int] = {}  # by item, how many more void answers it has


class Importing(NamedTuple):
    import_id: int
    arrivals: Mapping[int, int]  # by the place of each new answer in the file


def insert(
    connection: sa.Connection,
    pending: Iterable[PendingAnswers],
    estimates: Iterable[bytes],
    owners: Mapping[tuple[int, str], int],
    key_ids: Mapping[int, str | None],
    importing: Importing | None = None,
) -> tuple[list[Outcome], list[str]]:
    """Returns the new answers, and their event_ids.

    `estimates` has one entry for each, student by student. `owners` has the classes of private
    answers, by student number and item id, and `key_ids` the senders, by student number.
    """
    now, prefix, remaining = clock.now(), event_ids.new_prefix(), iter(estimates)
    rows: list[tuple[Any, ...]] = []
    for submitted in pending:
        student = submitted.student.id
        for (place, a, stamped, sent_moment), estimate in zip(
            submitted.new, remaining, strict=False
        ):
            moment = UNTIMED if a.timestamp is None else a.timestamp
            fields = *a[:3], moment, *a[4:8], a.event_id or f"{prefix}{place}", *a[9:]
            origin = (importing[0], importing[1].get(place)) if importing else (None, None)
            owner = owners.get((student, a.item_id)) if owners else None
            order = moment, sent_moment or moment, place
            rest = stamped, False, now, *origin, owner, sent_moment, estimate, key_ids[student]
            rows.append((student, *fields, *rest, order))
    if not importing:  # a replay takes the answers of one moment in the order of their numbers
        rows.sort(key=itemgetter(-1))
    rows = [row[:-1] for row in rows]
    if len(rows) <= FEW_ROWS:
        sql.execute_for(connection, f"INSERT INTO answers ({_INSERTED}) VALUES {{rows}}", rows)
    else:
        sql.insert_many(connection, "answers", _INSERTED.split(", "), rows)
    return [Outcome._make(_INSERTED_OUTCOME(row)) for row in rows], [row[9] for row in rows]


def rewrite(connection: sa.Connection, changes: Sequence[tuple[Any, dict[str, Any]]]) -> Change:
    """Each change is an answer's row as it is, and the columns to set."""
    by_columns, added, voided = defaultdict(list), [], Counter[str]()
    for old, values in changes:
        if values:
            by_columns[frozenset(values)].append(values | {"number": old.id})
        new = old._asdict() | values
        added += [] if new["void"] else [Outcome._make(map(new.get, Outcome._fields))]
        voided[old.item_id] += new["void"] - old.void
    for rows in by_columns.values():
        connection.execute(answers.update().filter_by(id=sa.bindparam("number")), rows)
    return Change(added, outcomes([old for old, _ in changes]), voided)


def kept_marks(answer: Any) -> dict[str, Any]:
    """Returns the columns that keep its marks as sent, by which a resend is still known as one."""
    if answer.sent_correct is not None:
        return {}
    return {"sent_correct": answer.correct, "sent_score": answer.score}


def moved_to(answer: Any, moment: int) -> dict[str, Any]:
    """Returns the columns that place it at this moment, or at its arrival if that is earlier."""
    moment = min(moment, answer.received_at)
    has_span = answer.shown_at and answer.moment != UNTIMED
    shown_at = answer.shown_at + moment - answer.moment if has_span else answer.shown_at
    return {"moment": moment, "shown_at": shown_at}


def amend(
    connection: sa.Connection,
    student: int,
    event_id: str,
    changes: Mapping[str, Any],
    key_classes: Collection[int] | None,
) -> tuple[Answer, bool, Change]:
    """Sets `correct`, `score`, `moment` or `void`. Returns the answer now, and if it is void."""
    which = (answers.c.student == student) & (answers.c.event_id == event_id)
    old = connection.execute(answers.select().where(which, visible_to(key_classes))).first()
    if old is None:
        raise NotFoundError("This student has no answer with this event_id.", code="unknown_answer")
    values = {**changes, **kept_marks(old)}
    if "correct" in changes and old.score in (0, 1):  # which only repeats the outcome
        values.setdefault("score", float(changes["correct"]))
    if "moment" in changes:
        values |= moved_to(old, changes["moment"])
        values["sent_moment"] = old.moment if old.sent_moment is None else old.sent_moment
    change = rewrite(connection, [(old, values)])
    # What is changed for one answer alone no longer follows its item.
    if "void" in changes:
        connection.execute(item_voids.delete().filter_by(answer=old.id))
    if changes.keys() & {"correct", "score"}:
        connection.execute(item_regrades.delete().filter_by(answer=old.id))
    *fields, void = connection.execute(
        sa.select(*ANSWER_COLUMNS, answers.c.void).where(which)
    ).one()
    return Answer._make(fields), void, change


def delete(
    connection: sa.Connection, student: int, numbers: Collection[int] | None = None
) -> Sequence[Any]:
    """Deletes these answers of a student, or all. Returns the rows."""
    returned = *OUTCOME_COLUMNS, *answers.c["void", "event_id", "owner", "sent_moment"]
    query = answers.delete().filter_by(student=student).returning(*returned)
    if numbers is None:
        return connection.execute(query).all()
    return sql.where_in(connection, query, answers.c.id, numbers)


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
    return [Outcome._make(_OUTCOME(row)) for row in rows if not row.void]


def set_estimates(connection: sa.Connection, new: Mapping[tuple[int, int], bytes]) -> Change:
    """Reads the answers again, since their evidence must be taken back exactly."""
    query = f"SELECT id, {', '.join(Outcome._fields)} FROM answers WHERE NOT void AND id IN "
    stored = sql.execute_for(connection, query + "(VALUES {rows})", [key[1:] for key in new])
    old = {row[0]: Outcome._make(row[1:]) for row in stored if (row[1], row[0]) in new}
    added = {n: outcome._replace(estimate=new[outcome.student, n]) for n, outcome in old.items()}
    rows = [(outcome.estimate, number) for number, outcome in added.items()]
    sql.execute_many(connection, "UPDATE answers SET estimate = ? WHERE id = ?", rows)
    return Change(list(added.values()), list(old.values()))


def set_event_ids(connection: sa.Connection, by_answer: Mapping[int, str]) -> None:
    rows = [(event_id, number) for number, event_id in by_answer.items()]
    sql.execute_many(connection, "UPDATE answers SET event_id = ? WHERE id = ?", rows)
