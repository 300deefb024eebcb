"""Pages of the students."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from tutortrace.schemas.tables import answers, students
from tutortrace.serving.store.answers.histories import LATEST_FIRST, TIMESTAMP
from tutortrace.serving.store.search import fold, page_of_ids
from tutortrace.serving.store.sql import in_chunks

# The students' own `last_moment` stays where it is when their last answer is voided.
_LAST_ANSWER = (
    sa.select(TIMESTAMP)
    .where(answers.c.student == students.c.id, ~answers.c.void)
    .order_by(*LATEST_FIRST)
    .limit(1)
    .scalar_subquery()
)


def page(
    connection: sa.Connection, limit: int, cursor: str | None, search: str | None
) -> tuple[Sequence[Any], str | None]:
    """Returns rows of `student_id`, `answers` and `last_answer` by id, and the next cursor.

    `search` is a part of the id, spaces included. The student with exactly that id comes first.
    """
    name, part = students.c.student_id, fold(search or "")
    wanted = (lambda student_id: part in fold(student_id)) if search else None
    sizes = sa.select(name, sa.literal(0))  # `limit` alone bounds a page's bytes
    chosen, following = page_of_ids(connection, sizes, limit, cursor, wanted, search)
    query = sa.select(name, students.c.answers, _LAST_ANSWER.label("last_answer"))
    rows = {
        row.student_id: row
        for chunk in in_chunks(chosen)
        for row in connection.execute(query.where(name.in_(chunk)))
    }
    return [rows[student_id] for student_id in chosen], following
