"""Voids and regrades of items. Each is kept as a rule, which also meets later answers."""

import json
from collections.abc import Collection, Sequence
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from tutortrace.schemas.stored import SHARED
from tutortrace.schemas.tables import NEVER, answers, students
from tutortrace.schemas.tutoring_tables import item_regrades, item_rules, item_voids
from tutortrace.serving.store import sql, status
from tutortrace.serving.store.answers import recording
from tutortrace.serving.store.answers.histories import HISTORY_ORDER
from tutortrace.serving.store.answers.ownership import owned_by
from tutortrace.serving.store.answers.recording import Change

Kind = Literal["void", "regrade"]
KINDS: tuple[Kind, ...] = "regrade", "void"
TRANSACTION_ANSWERS = 500  # few, since other writers may have to wait for them

_ANSWERS = (
    sa.select(answers, students.c.student_id, item_voids.c.answer.label("voided_with_item"))
    .add_columns(*(item_regrades.c[name].label(f"earlier_{name}") for name in ("correct", "score")))
    .join_from(answers, students)
    .outerjoin(item_voids)
    .outerjoin(item_regrades)
)


class Rule(NamedTuple):
    item_id: str
    kind: Kind
    until: int = NEVER
    is_undo: bool = False
    right: Sequence[str] = ()
    wrong: Sequence[str] | None = None  # by default, every other response
    owner: int = SHARED

    def covers(self, answer: Any) -> bool:
        is_owned = self.owner in (SHARED, answer.owner)
        return is_owned and answer.item_id == self.item_id and answer.moment < self.until

    def marks(self, response: str | None, correct: bool, score: float | None) -> dict[str, Any]:
        """Returns what a regrade makes of an answer. A partial score of a wrong one stays."""
        is_right = response in self.right
        is_wrong = response is not None and (self.wrong is None or response in self.wrong)
        if self.is_undo or is_right == correct or not (is_right or is_wrong):
            return {"correct": correct, "score": score}
        return {"correct": is_right, "score": None if score is None else float(is_right)}


def add(connection: sa.Connection, rule: Rule) -> None:
    """The rules that it wholly overrides go."""
    status.raise_catalogue_revision(connection)
    overridden = item_rules.delete().filter_by(item_id=rule.item_id, kind=rule.kind)
    overridden = overridden.where(item_rules.c.until <= rule.until)
    connection.execute(overridden.filter_by(owner=rule.owner) if rule.owner else overridden)
    fields = rule._asdict()
    responses = json.dumps([fields.pop("right"), fields.pop("wrong")])
    connection.execute(item_rules.insert().values(**fields, responses=responses, is_checked=False))


def of_items(connection: sa.Connection, item_ids: Collection[str] | None = None) -> list[Rule]:
    """Returns the rules of these items or of all, each item's latest first."""
    query = item_rules.select().order_by(item_rules.c.id.desc())
    if item_ids is None:
        rows = list(connection.execute(query))
    else:
        rows = sql.where_in(connection, query, item_rules.c.item_id, item_ids)
    return [
        Rule(row.item_id, row.kind, row.until, row.is_undo, right, wrong, row.owner)
        for row in rows
        for right, wrong in [json.loads(row.responses)]
    ]


def voided_from_now_on(rules: Sequence[Rule]) -> dict[str, int]:
    """Returns the items whose next answer would be void, each with the owner of that rule."""
    latest = {r.item_id: r for r in reversed(rules) if (r.kind, r.until) == ("void", NEVER)}
    return {item_id: rule.owner for item_id, rule in latest.items() if not rule.is_undo}


def unchecked(connection: sa.Connection) -> Sequence[Any]:
    query = sa.select(*item_rules.c["id", "item_id", "kind"]).where(~item_rules.c.is_checked)
    return connection.execute(query).all()


def mark_checked(connection: sa.Connection, number: int) -> None:
    connection.execute(item_rules.update().filter_by(id=number).values(is_checked=True))


def next_answers(
    connection: sa.Connection,
    item_id: str,
    void: bool,
    key_classes: Collection[int] | None,
    last: Any,
) -> Sequence[Any]:
    """Returns some of an item's void answers, or of its others, which follow the row `last`."""
    query = _ANSWERS.where(answers.c.item_id == item_id, answers.c.void == void)
    query = query.where(owned_by(key_classes)).order_by(*HISTORY_ORDER)
    if last is not None:
        query = query.where(sa.tuple_(*HISTORY_ORDER) > (last.moment, last.id))
    return connection.execute(query.limit(TRANSACTION_ANSWERS)).all()


def by_number(connection: sa.Connection, numbers: Collection[int]) -> list[Any]:
    return sql.where_in(connection, _ANSWERS, answers.c.id, numbers)


def by_event(connection: sa.Connection, student: int, event_ids: Collection[str]) -> list[Any]:
    query = _ANSWERS.where(answers.c.student == student)
    return sql.where_in(connection, query, answers.c.event_id, event_ids)


def marks_before_regrade(answer: Any) -> tuple[bool, float | None]:
    if answer.earlier_correct is None:
        return answer.correct, answer.score
    return answer.earlier_correct, answer.earlier_score


def is_amended(answer: Any) -> bool:
    sent = answer.sent_correct, answer.sent_score
    return answer.sent_correct is not None and marks_before_regrade(answer) != sent


def has_amended_time(answer: Any) -> bool:
    return answer.sent_moment is not None and answer.sent_correct is not None


def was_changed_alone(kind: Kind, answer: Any) -> bool:
    """Whether an amendment may be the reason that the answer departs from a rule of this kind."""
    if kind == "regrade":
        return is_amended(answer)
    return answer.sent_correct is not None and answer.earlier_correct is None and not answer.void


def sent_values(answer: Any, names: Collection[str]) -> dict[str, Any]:
    """Returns these fields of the answer as it was sent."""
    fields = answer._asdict() | {"timestamp": answer.sent_moment or answer.moment}
    if answer.sent_correct is not None:
        fields |= {"correct": answer.sent_correct, "score": answer.sent_score}
    return {name: fields[name] for name in names}


def required_values(rules: Sequence[Rule], kind: Kind, answer: Any) -> dict[str, Any]:
    """Returns the columns to set for the answer to follow the rules, which may be none."""
    rule = next((rule for rule in rules if rule.kind == kind and rule.covers(answer)), None)
    if rule is None:
        return {}
    if kind == "void":  # an undo leaves the answers that were voided one by one
        is_due = answer.voided_with_item if rule.is_undo else not answer.void
        return {"void": not rule.is_undo} if is_due else {}
    marks = rule.marks(answer.response, *marks_before_regrade(answer))
    return {} if marks == {"correct": answer.correct, "score": answer.score} else marks


def follow(
    connection: sa.Connection, rules: Sequence[Rule], kind: Kind, stored: Sequence[Any]
) -> tuple[int, Change]:
    """Returns how many of the answers had to change. Their students must be locked."""
    due = [(a, values) for a in stored if (values := required_values(rules, kind, a))]
    table = item_voids if kind == "void" else item_regrades
    sql.where_in(connection, table.delete(), table.c.answer, [answer.id for answer, _ in due])
    kept = []
    for answer, values in due:
        correct, score = marks_before_regrade(answer)
        if kind == "void":
            kept += [{"answer": answer.id}] if values["void"] else []
        elif values != {"correct": correct, "score": score}:
            kept.append({"answer": answer.id, "correct": correct, "score": score})
            values |= recording.kept_marks(answer)
    if kept:
        connection.execute(table.insert(), kept)
    return len(due), recording.rewrite(connection, due)


def replace_sent(connection: sa.Connection, answer: Any, fields: dict[str, Any]) -> Change:
    """Changes an answer as if it had been sent so. A regrade must then be followed again.

    An amendment stays in force, as it does when the answer is resent.
    """
    values = dict(fields)
    if (timestamp := values.pop("timestamp", None)) is not None:
        values["sent_moment"] = timestamp
        if has_amended_time(answer):
            values.pop("shown_at", None)
        elif timestamp > answer.received_at:
            values |= recording.moved_to(answer, timestamp)
        else:
            values = recording.moved_to(answer, timestamp) | values | {"sent_moment": None}
    if answer.sent_correct is not None:
        marks = values.pop("correct", answer.sent_correct), values.pop("score", answer.sent_score)
        values["sent_correct"], values["sent_score"] = marks
        if not is_amended(answer):
            values["correct"], values["score"] = marks
            connection.execute(item_regrades.delete().filter_by(answer=answer.id))
    return recording.rewrite(connection, [(answer, values)])
