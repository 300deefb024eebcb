"""Skills' names, order and prerequisites."""

import heapq
import json
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from tutortrace.schemas.errors import ConflictError, ForbiddenError, NotFoundError, TutorTraceError
from tutortrace.schemas.records import Item, SkillId
from tutortrace.schemas.stored import SHARED
from tutortrace.schemas.tutoring import (
    Skill,
    SkillPage,
    SkillReceipt,
    SkillRemoved,
    SkillRename,
    SkillRenamed,
)
from tutortrace.serving.files.values.json_values import json_or_none
from tutortrace.serving.model.catalogue import NO_ROWS, Catalogue
from tutortrace.serving.service.part import ScopedPart
from tutortrace.serving.store import status
from tutortrace.serving.store.items import catalogue as stored_items
from tutortrace.serving.store.items import retagging, skill_order, skills

WARNINGS = 20  # in one reply


class SkillService(ScopedPart):
    def update(self, updates: Sequence[Skill]) -> SkillReceipt:
        with self.database.write() as connection:
            skills.update(connection, updates)
        return SkillReceipt(stored=len(updates), warnings=self.warnings(updates))

    def warnings(self, stored: Sequence[Skill]) -> list[str]:
        """Names the prerequisites that are neither declared nor an item's, as a typo would be."""
        known = self.scope.view().catalogue.known_skills()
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
            limit + 1, (s for s in catalogue.known_skills(course=course) if s > after)
        )
        listed = [_described(catalogue, skill) for skill in ids[:limit]]
        following = json.dumps(ids[limit - 1], ensure_ascii=False) if len(ids) > limit else None
        return SkillPage(skills=listed, next_cursor=following)

    def rename(self, request: SkillRename) -> SkillRenamed:
        """A bound key must own every item that it sees with the skill."""
        catalogue = self.scope.view().catalogue
        old = _only_skill(catalogue, request.skill, request.course)
        new, key_classes = SkillId(old.course, request.to), self.scope.key.classes
        rows = [tagged.get(old, NO_ROWS) for tagged in (catalogue.skills, catalogue.retired_skills)]
        item_ids = catalogue.ids(np.concatenate(rows))
        with self.database.write() as connection:
            status.lock(connection)
            owned = {i: (catalogue[i], catalogue.owner_of(i) or SHARED) for i in item_ids}
            for entry in stored_items.changed_since(connection, catalogue.revision):
                if key_classes is None or entry.owner in (SHARED, *key_classes):
                    owned[entry.item.item_id] = entry.item, entry.owner
            by_writer = defaultdict(list)
            for item, owner in owned.values():
                if old in item.skill_ids:
                    names = [new.name if s == old else s.name for s in item.skill_ids]
                    update = Item(item_id=item.item_id, skills=[*dict.fromkeys(names)])
                    by_writer[SHARED if key_classes is None else owner].append(update)
            has_course = (
                key_classes is None or catalogue.course_owners.get(old.course) in key_classes
            )
            if key_classes is not None and (SHARED in by_writer or not (has_course or by_writer)):
                raise ForbiddenError("skill: only an admin may rename a shared one.")
            if has_course and new != old:
                retagging.rename(connection, old, new)
            for writer, updates in by_writer.items():
                self.scope.update_items(connection, updates, writer)
            skill_order.forget_unused(connection)
        return SkillRenamed(items=sum(map(len, by_writer.values())))

    def in_order(self) -> list[Skill]:
        catalogue = self.scope.view().catalogue
        ordered = sorted(
            catalogue.in_order(catalogue.known_skills()), key=lambda skill: skill.course
        )
        return [_described(catalogue, skill) for skill in ordered]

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


def _described(catalogue: Catalogue, skill: SkillId) -> Skill:
    declared = catalogue.declared(skill) or Skill(skill=skill.name, prerequisites=[])
    order, items = catalogue.skill_order.get(skill), len(catalogue.skills.get(skill, NO_ROWS))
    return declared.model_copy(
        update={"course": skill.course or None, "order": order, "items": items}
    )


def _only_skill(catalogue: Catalogue, name: str, course: str | None) -> SkillId:
    """Without a course, it is the skill that has none, or else the only one of that name."""
    known = catalogue.known_skills() | catalogue.prerequisites.keys()
    named = [skill for skill in known if skill.name == name and course in (None, skill.course)]
    if not named:
        raise NotFoundError(f"There is no skill {name!r}.", code="unknown_skill")
    if len(named) > 1 and SkillId("", name) not in named:
        message = "course: several have a skill of this name. Name one."
        raise TutorTraceError(message, code="ambiguous_skill")
    return min(named)


def _skill_of_cursor(cursor: str | None) -> SkillId:
    match json_or_none(cursor) if cursor else ["", ""]:
        case [str(course), str(name)]:
            return SkillId(course, name)
    raise TutorTraceError("cursor: not one that this route gave out.", code="bad_cursor")
