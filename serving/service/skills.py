"""Skills' names and prerequisites."""

import heapq
import json
from collections.abc import Sequence

from tutortrace.schemas.errors import ConflictError, NotFoundError, TutorTraceError
from tutortrace.schemas.records import SkillId
from tutortrace.schemas.tutoring import Skill, SkillPage, SkillReceipt, SkillRemoved
from tutortrace.serving.files.values.json_values import json_or_none
from tutortrace.serving.model.catalogue import NO_ROWS, Catalogue
from tutortrace.serving.service.part import ScopedPart
from tutortrace.serving.store.items import skills

WARNINGS = 20  # in one reply


class SkillService(ScopedPart):
    def update(self, updates: Sequence[Skill]) -> SkillReceipt:
        with self.database.write() as connection:
            skills.update(connection, updates)
        return SkillReceipt(stored=len(updates), warnings=self.warnings(updates))

    def warnings(self, stored: Sequence[Skill]) -> list[str]:
        """Names the prerequisites that are neither declared nor an item's, as a typo would be."""
        known = _known(self.scope.view().catalogue)
        known |= {SkillId("", skill.name) for skill in known}  # these may serve any course
        return [
            f"The skill {skill.skill!r} needs {name!r}, which is no known skill."
            for skill in stored
            for name in skill.prerequisites or ()
            if SkillId(skill.course or "", name) not in known
        ][:WARNINGS]

    def page(self, limit: int, cursor: str | None, course: str | None = None) -> SkillPage:
        """Lists the skills that were declared, and those of items."""
        catalogue, after = self.scope.view().catalogue, _skill_of_cursor(cursor)
        ids = heapq.nsmallest(
            limit + 1, (s for s in _known(catalogue) if s > after and course in (None, s.course))
        )
        listed = [
            (catalogue.declared(s) or Skill(skill=s.name, prerequisites=[])).model_copy(
                update={"course": s.course or None, "items": len(catalogue.skills.get(s, NO_ROWS))}
            )
            for s in ids[:limit]
        ]
        following = json.dumps(ids[limit - 1], ensure_ascii=False) if len(ids) > limit else None
        return SkillPage(skills=listed, next_cursor=following)

    def remove(self, name: str, course: str | None) -> SkillRemoved:
        """Only one that no item has, and no other skill needs."""
        skill, catalogue = SkillId(course or "", name), self.scope.view().catalogue
        declared = catalogue.declared_skills.get(skill)
        tagged = catalogue.skills.keys() | catalogue.retired_skills.keys()
        if any(s == skill or (declared and catalogue.declared(s) is declared) for s in tagged):
            raise ConflictError("Items have this skill, if only retired ones.", code="skill_in_use")
        if declared is None:
            raise NotFoundError(f"There is no skill {name!r}.", code="unknown_skill")
        with self.database.write() as connection:
            skills.remove(connection, skill)
        return SkillRemoved(removed=1)


def _known(catalogue: Catalogue) -> set[SkillId]:
    return {*catalogue.declared_skills, *catalogue.skills, *catalogue.retired_skills}


def _skill_of_cursor(cursor: str | None) -> SkillId:
    match json_or_none(cursor) if cursor else ["", ""]:
        case [str(course), str(name)]:
            return SkillId(course, name)
    raise TutorTraceError("cursor: not one that this route gave out.", code="bad_cursor")
