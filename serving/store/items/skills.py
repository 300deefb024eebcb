"""The skills that were declared, with their names and prerequisites."""

import json
from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

import sqlalchemy as sa

from tutortrace.schemas.errors import ConflictError, TutorTraceError
from tutortrace.schemas.records import SkillId
from tutortrace.schemas.tutoring import Skill
from tutortrace.schemas.tutoring_tables import skills
from tutortrace.serving.store import sql, status
from tutortrace.serving.store.items import skill_order

NAMED = 20  # skills of a cycle, in a message


def changed_since(connection: sa.Connection, revision: int) -> list[Skill]:
    return [
        Skill(
            skill=row.skill,
            name=row.name,
            prerequisites=json.loads(row.prerequisites),
            course=row.course or None,
        )
        for row in connection.execute(skills.select().where(skills.c.revision > revision))
    ]


def declared(connection: sa.Connection) -> dict[SkillId, Skill]:
    return {skill.id: skill for skill in changed_since(connection, 0)}


def merged(stored: Mapping[SkillId, Skill], updates: Sequence[Skill]) -> dict[SkillId, Skill]:
    """An omitted field stays. Raises if there would be a cycle."""
    by_id = dict(stored)
    for change in updates:
        current = by_id.get(change.id) or Skill(skill=change.skill)
        by_id[change.id] = current.model_copy(update=change.model_dump(exclude_unset=True))
    graph = {
        skill: [SkillId(skill.course, name) for name in declared.prerequisites or ()]
        for skill, declared in by_id.items()
    }
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        raise TutorTraceError(_cycle_message(error.args[1]), code="cycle") from None
    return by_id


def update(connection: sa.Connection, updates: Sequence[Skill]) -> None:
    revision = status.raise_catalogue_revision(connection)  # or two could each add half a cycle
    graph = merged(declared(connection), updates)
    rows = [
        {
            "digest": sql.digest(*skill.id),
            "course": skill.id.course,
            "skill": skill.skill,
            "name": skill.name,
            "prerequisites": json.dumps(list(dict.fromkeys(skill.prerequisites or ()))),
            "revision": revision,
        }
        for skill in {change.id: graph[change.id] for change in updates}.values()
    ]
    if rows:
        insert = sql.upsert(connection, skills)
        values = {name: insert.excluded[name] for name in ("name", "prerequisites", "revision")}
        connection.execute(
            insert.on_conflict_do_update(index_elements=["digest"], set_=values), rows
        )
    skill_order.count_items(connection, {change.id: 0 for change in updates})
    skill_order.give(connection, {c.id: c.order for c in updates if "order" in c.model_fields_set})


def remove(connection: sa.Connection, skill: SkillId) -> None:
    status.raise_catalogue_revision(connection)
    for other in changed_since(connection, 0):
        if other.id.course == skill.course and skill.name in (other.prerequisites or ()):
            raise ConflictError(f"The skill {other.skill!r} needs it.", code="skill_in_use")
    delete(connection, skill)
    skill_order.forget_unused(connection)


def delete(connection: sa.Connection, skill: SkillId) -> None:
    connection.execute(skills.delete().filter_by(digest=sql.digest(*skill)))


def count(connection: sa.Connection) -> int:
    return connection.execute(sa.select(sa.func.count()).select_from(skills)).scalar_one()


def _cycle_message(cycle: list[SkillId]) -> str:
    names = [repr(skill.name) for skill in reversed(cycle)]
    if len(names) > NAMED:
        names[NAMED - 2 : -1] = [f"{len(names) - NAMED + 1} others"]
    return f"The prerequisites form a cycle: {' needs '.join(names)}."
