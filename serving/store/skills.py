"""Skills' names and prerequisites, and a worker's copy of them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

import sqlalchemy as sa

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.tables import state
from tutortrace.schemas.tutoring import Skill
from tutortrace.schemas.tutoring_tables import skills
from tutortrace.serving.store.database import upsert

NAMED = 20  # skills of a cycle, in a message
_NEWER = skills.select().where(skills.c.revision > sa.bindparam("revision"))


@dataclass(frozen=True)
class SkillGraph:
    """The declared skills at one revision. It never changes, so threads may share it."""

    revision: int = 0
    skills: dict[str, Skill] = field(default_factory=dict)

    def refreshed(self, connection: sa.Connection) -> "SkillGraph":
        rows = connection.execute(_NEWER, {"revision": self.revision}).all()
        if not rows:
            return self
        changed = {
            skill: Skill(skill=skill, name=name, prerequisites=json.loads(prerequisites))
            for skill, name, prerequisites, _ in rows
        }
        return SkillGraph(max(row.revision for row in rows), self.skills | changed)

    @cached_property
    def prerequisites(self) -> dict[str, list[str]]:
        """Of the skills that have any."""
        return {key: s.prerequisites for key, s in self.skills.items() if s.prerequisites}

    def merged(self, updates: Sequence[Skill]) -> "SkillGraph":
        """Returns the next revision. An omitted field stays. Raises if there would be a cycle."""
        merged = dict(self.skills)
        for given in updates:
            current = merged.get(given.skill) or Skill(skill=given.skill)
            merged[given.skill] = current.model_copy(update=given.model_dump(exclude_unset=True))
        graph = SkillGraph(self.revision + 1, merged)
        try:
            TopologicalSorter(graph.prerequisites).prepare()
        except CycleError as error:
            raise TutorTraceError(_cycle_message(error.args[1]), code="cycle") from None
        return graph


def update(connection: sa.Connection, updates: Sequence[Skill]) -> None:
    # Without the lock, two writers could each add half of a cycle.
    connection.execute(sa.select(state.c.id).with_for_update())
    graph = SkillGraph().refreshed(connection).merged(updates)
    rows = [
        {
            "skill": skill.skill,
            "name": skill.name,
            "prerequisites": json.dumps(list(dict.fromkeys(skill.prerequisites or ()))),
            "revision": graph.revision,
        }
        for skill in {given.skill: graph.skills[given.skill] for given in updates}.values()
    ]
    if rows:
        insert = upsert(connection, skills)
        values = {name: insert.excluded[name] for name in ("name", "prerequisites", "revision")}
        connection.execute(
            insert.on_conflict_do_update(index_elements=["skill"], set_=values), rows
        )


def _cycle_message(cycle: list[str]) -> str:
    names = [repr(skill) for skill in reversed(cycle)]
    if len(names) > NAMED:
        names[NAMED - 2 : -1] = [f"{len(names) - NAMED + 1} others"]
    return f"The prerequisites form a cycle: {' needs '.join(names)}."
