"""Pages of the students."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from tutortrace.schemas import limits
from tutortrace.schemas.tables import answers, students
from tutortrace.serving.store.answers.histories import LATEST_FIRST, TIMESTAMP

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
    """Returns rows of `student_id`, `answers` and `last_answer` by id, and the next cursor."""
    name = students.c.student_id
    later = sa.select(name).where(name > (cursor or "")).order_by(name)
    query, end = later.add_columns(students.c.answers, _LAST_ANSWER.label("last_answer")), None
    if search:
        query = query.where(name.icontains(search, autoescape=True))
        if end := connection.scalar(later.offset(limits.SEARCHED - 1).limit(1)):
            query = query.where(name <= end)
    rows = connection.execute(query.limit(limit + 1)).all()
    return rows[:limit], rows[limit - 1].student_id if len(rows) > limit else end
