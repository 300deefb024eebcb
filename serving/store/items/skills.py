"""Skills' names and prerequisites."""

import json
from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

import sqlalchemy as sa

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.tables import state
from tutortrace.schemas.tutoring import Skill
from tutortrace.schemas.tutoring_tables import skills
from tutortrace.serving.store import sql

NAMED = 20  # skills of a cycle, in a message


def changed_since(connection: sa.Connection, revision: int) -> list[Skill]:
    query = "SELECT skill, name, prerequisites FROM skills WHERE revision > ?"
    return [
        Skill(skill=skill, name=name, prerequisites=json.loads(prerequisites))
        for skill, name, prerequisites in sql.execute(connection, query, [revision])
    ]


def merged(stored: Mapping[str, Skill], updates: Sequence[Skill]) -> dict[str, Skill]:
    """An omitted field stays. Raises if there would be a cycle."""
    found = dict(stored)
    for given in updates:
        current = found.get(given.skill) or Skill(skill=given.skill)
        found[given.skill] = current.model_copy(update=given.model_dump(exclude_unset=True))
    try:
        TopologicalSorter(
            {n: s.prerequisites for n, s in found.items() if s.prerequisites}
        ).prepare()
    except CycleError as error:
        raise TutorTraceError(_cycle_message(error.args[1]), code="cycle") from None
    return found


def update(connection: sa.Connection, updates: Sequence[Skill]) -> None:
    # This is also a lock, without which two writers could each add half of a cycle.
    raised = state.update().values(last_revision=state.c.last_revision + 1)
    revision = connection.scalar(raised.returning(state.c.last_revision))
    graph = merged({skill.skill: skill for skill in changed_since(connection, 0)}, updates)
    rows = [
        {
            "skill": skill.skill,
            "name": skill.name,
            "prerequisites": json.dumps(list(dict.fromkeys(skill.prerequisites or ()))),
            "revision": revision,
        }
        for skill in {given.skill: graph[given.skill] for given in updates}.values()
    ]
    if rows:
        insert = sql.upsert(connection, skills)
        values = {name: insert.excluded[name] for name in ("name", "prerequisites", "revision")}
        connection.execute(
            insert.on_conflict_do_update(index_elements=["skill"], set_=values), rows
        )


def _cycle_message(cycle: list[str]) -> str:
    names = [repr(skill) for skill in reversed(cycle)]
    if len(names) > NAMED:
        names[NAMED - 2 : -1] = [f"{len(names) - NAMED + 1} others"]
    return f"The prerequisites form a cycle: {' needs '.join(names)}."
