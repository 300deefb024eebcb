"""Pages of the students."""

from collections.abc import Collection
from functools import partial
from typing import Any

import sqlalchemy as sa

from tutortrace.schemas.class_tables import members
from tutortrace.schemas.tables import answers, students
from tutortrace.schemas.tutoring import StudentSummary
from tutortrace.serving.store.answers.histories import LATEST_FIRST, TIMESTAMP
from tutortrace.serving.store.answers.ownership import hidden_counts, visible_to
from tutortrace.serving.store.search import fold, page_of_ids
from tutortrace.serving.store.sql import where_in
from tutortrace.serving.store.students import classes, tags

_NO_ANSWERS: dict[str, Any] = {"answers": 0, "last_answer": None}


def page(
    connection: sa.Connection,
    limit: int,
    cursor: str | None,
    search: str | None,
    class_numbers: Collection[int] | None,
    key_classes: Collection[int] | None,
) -> tuple[list[StudentSummary], str | None]:
    """Returns the students who have answers, or else the classes' members, by id.

    `search` is a part of the id, spaces included, or words of the name. The student with exactly
    that id comes first.
    """
    student_id = students.c.student_id if class_numbers is None else members.c.student_id
    query: Any = sa.select(student_id, sa.literal(0))  # `limit` bounds a page's bytes
    if class_numbers is not None:
        query = query.where(members.c.class_number.in_(class_numbers)).distinct()
    if search:
        named = members.alias()
        name = classes.name_seen_by(named, key_classes)
        spellings = sa.select(sa.func.aggregate_strings(name, " "))
        query = query.add_columns(spellings.where(named.c.student_id == student_id).label("names"))
    wanted = partial(_matches, fold(search), key_classes is not None) if search else None
    chosen, following = page_of_ids(connection, query, limit, cursor, wanted, search)
    figures = _figures(connection, chosen, key_classes)
    names = classes.names(connection, chosen, class_numbers or (), key_classes)
    return [
        StudentSummary(student_id=one, name=names.get(one), **figures.get(one, _NO_ANSWERS))
        for one in chosen
    ], following


def _figures(
    connection: sa.Connection, student_ids: list[str], key_classes: Collection[int] | None
) -> dict[str, dict[str, Any]]:
    """Returns the number and the last time of each student's answers that the key may read."""
    # The students' own `last_moment` stays where it is when their last answer is voided.
    last_answer = (
        sa.select(TIMESTAMP)
        .where(answers.c.student == students.c.id, ~answers.c.void, visible_to(key_classes))
        .order_by(*LATEST_FIRST)
        .limit(1)
        .label("last")
    )
    query = sa.select(*students.c["id", "student_id", "answers"], last_answer)
    rows = where_in(connection, query, students.c.student_id, student_ids)
    numbers = [] if key_classes is None else [row.id for row in rows]
    hidden = hidden_counts(connection, numbers, key_classes or ())
    return {
        row.student_id: {"answers": row.answers - hidden[row.id].total(), "last_answer": row.last}
        for row in rows
    }


def _matches(search: str, hides_tags: bool, student_id: str, names: str | None) -> bool:
    words = search.replace(",", " ").split()  # an export may write "Lee, Grace"
    if hides_tags:
        student_id = tags.untagged(student_id) or student_id
    return search in fold(student_id) or bool(
        names and words and all(word in fold(names) for word in words)
    )
