"""What a change of items' skills does to the skills: their order, and their prerequisites."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.records import SkillId
from tutortrace.schemas.stored import SHARED
from tutortrace.schemas.tutoring import Skill
from tutortrace.serving.store.items import skill_order, skills
from tutortrace.serving.store.students import classes

Change = tuple[list[SkillId], list[SkillId]]  # an item's skills, before and after


def follow(connection: sa.Connection, changes: Sequence[Change], writer: int) -> None:
    """Counts skills' items. A skill that loses its last ones to others is replaced by those.

    A declared skill may be waiting for new items, so only `rename` merges it into an older one.
    """
    counts, gains = Counter[SkillId](), defaultdict[SkillId, list[set[SkillId]]](list)
    for had, has in changes:
        counts.update(gained := [skill for skill in has if skill not in had])
        for lost in (skill for skill in had if skill not in has):
            counts[lost] -= 1
            gains[lost].append({skill for skill in gained if skill.course == lost.course})
    earlier = skill_order.count_items(connection, counts)
    if not (emptied := [skill for skill in gains if earlier[skill] + counts[skill] == 0]):
        return
    declared, owners = skills.declared(connection), classes.courses(connection)
    for skill in emptied:
        heirs = sorted(set().union(*gains[skill]))
        is_kept = skill in declared and not earlier.keys().isdisjoint(heirs)
        if all(gains[skill]) and not is_kept and writer in (SHARED, owners.get(skill.course)):
            for heir in set(heirs) - earlier.keys():
                skill_order.take_place(connection, heir, of=skill)
            try:
                declared = _replace(connection, declared, skill, heirs)
            except TutorTraceError:  # the heirs would close a cycle
                declared = _replace(connection, declared, skill, [])
    skill_order.forget_unused(connection)


def rename(connection: sa.Connection, skill: SkillId, to: SkillId) -> None:
    """Moves a skill's place and prerequisites, but not its items. Raises on a cycle."""
    declared = skills.declared(connection)
    if _inherits(declared, skill):
        declared = _stop_inheriting(connection, declared, skill.course)
    if to not in skill_order.count_items(connection, {skill: 0, to: 0}):
        skill_order.take_place(connection, to, of=skill)
    _replace(connection, declared, skill, [to])


def _replace(
    connection: sa.Connection, declared: Mapping[SkillId, Skill], old: SkillId, heirs: list[SkillId]
) -> dict[SkillId, Skill]:
    """Returns the declared skills as they are afterwards."""

    def needing(skill: Skill, names: Sequence[str]) -> Skill:
        new = (n for name in names for n in (replacements if name == old.name else [name]))
        return skill.model_copy(update={"prerequisites": [n for n in new if n != skill.skill]})

    replacements = [heir.name for heir in heirs]
    changed = {
        skill.id: needing(skill, skill.prerequisites)
        for skill in declared.values()
        if skill.id.course == old.course and skill.prerequisites and old.name in skill.prerequisites
    }
    if leaving := declared.get(old):
        for heir in heirs:
            kept = declared.get(heir) or leaving.model_copy(update={"skill": heir.name})
            changed[heir] = needing(
                kept, [*(kept.prerequisites or ()), *(leaving.prerequisites or ())]
            )
    if not (changed or leaving):
        return dict(declared)
    skills.merged({s: skill for s, skill in declared.items() if s != old}, [*changed.values()])
    for namesake in skill_order.named(connection, old.name) if not old.course else ():
        if _inherits(declared, namesake):
            _stop_inheriting(connection, declared, namesake.course)
    skills.delete(connection, old)
    skills.update(connection, [*changed.values()])
    return skills.declared(connection)


def _inherits(declared: Mapping[SkillId, Skill], skill: SkillId) -> bool:
    """Whether the skill's course takes the declarations without a course, and they name it."""
    shared = (other for other in declared.values() if not other.course)
    is_named = any(skill.name in (other.skill, *(other.prerequisites or ())) for other in shared)
    return is_named and all(other.course != skill.course for other in declared)


def _stop_inheriting(
    connection: sa.Connection, declared: Mapping[SkillId, Skill], course: str
) -> dict[SkillId, Skill]:
    """Gives the course a copy of what it has inherited, so that the two can change apart."""
    copies = [s.model_copy(update={"course": course}) for s in declared.values() if not s.course]
    skills.update(connection, copies)
    for copy in copies:
        skill_order.take_place(connection, copy.id, of=SkillId("", copy.skill))
    return skills.declared(connection)
