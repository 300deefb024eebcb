"""Pages of the students."""

from collections.abc import Collection
from functools import partial
from typing import Any

import sqlalchemy as sa

from tutortrace.schemas.class_tables import members
from tutortrace.schemas.tables import answers, students
from tutortrace.schemas.tutoring import StudentSummary
from tutortrace.serving.store.answers.histories import LATEST_FIRST, TIMESTAMP
from tutortrace.serving.store.search import fold, page_of_ids
from tutortrace.serving.store.sql import in_chunks
from tutortrace.serving.store.students import classes

_NO_ANSWERS: dict[str, Any] = {"answers": 0, "last_answer": None}

# The students' own `last_moment` stays where it is when their last answer is voided.
_LAST_ANSWER = (
    sa.select(TIMESTAMP)
    .where(answers.c.student == students.c.id, ~answers.c.void)
    .order_by(*LATEST_FIRST)
    .limit(1)
    .scalar_subquery()
)


def page(
    connection: sa.Connection,
    limit: int,
    cursor: str | None,
    search: str | None,
    class_numbers: Collection[int] | None,
    own_classes: Collection[int] | None,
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
        spellings = sa.select(sa.func.aggregate_strings(named.c.name, " "))
        spellings = spellings.where(classes.names_seen_by(named, own_classes))
        query = query.add_columns(spellings.where(named.c.student_id == student_id).label("names"))
    wanted = partial(_matches, fold(search)) if search else None
    chosen, following = page_of_ids(connection, query, limit, cursor, wanted, search)
    counts = sa.select(students.c.student_id, students.c.answers, _LAST_ANSWER)
    found = {
        row[0]: {"answers": row[1], "last_answer": row[2]}
        for chunk in in_chunks(chosen)
        for row in connection.execute(counts.where(students.c.student_id.in_(chunk)))
    }
    names = classes.names(connection, chosen, class_numbers or (), own_classes)
    return [
        StudentSummary(student_id=one, name=names.get(one), **found.get(one, _NO_ANSWERS))
        for one in chosen
    ], following


def _matches(search: str, student_id: str, names: str | None) -> bool:
    words = search.split()
    return search in fold(student_id) or bool(
        names and words and all(word in fold(names) for word in words)
    )
