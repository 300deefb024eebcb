"""Ranks a whole class by who needs help. Statuses need no prediction, so no network runs."""

import math
from collections import Counter
from collections.abc import Collection
from statistics import fmean

from tutortrace.schemas import clock, limits
from tutortrace.schemas import ranking as api
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.records import SkillId
from tutortrace.serving.model.catalogue import Catalogue
from tutortrace.serving.service.scope import Scope
from tutortrace.serving.store.sql import in_chunks
from tutortrace.serving.tutoring.status import StatusPolicy, levels_in


def rank(scope: Scope, request: api.RankingRequest) -> api.Ranking:
    student_ids = list(dict.fromkeys(request.student_ids or ()))
    numbers: Collection[int] = scope.key.classes or ()
    if request.class_id:
        number, student_ids, has_more = scope.members(request.class_id, api.MAX_STUDENTS)
        if has_more:
            message = f"class_id: the class has over {api.MAX_STUDENTS:,} students."
            raise TutorTraceError(message, code="too_many")
        numbers = [number]
    students, now = [], clock.now()
    struggling, attempts = Counter[SkillId](), Counter[SkillId]()
    for chunk in in_chunks(student_ids, limits.CLASS):
        view = scope.view(chunk)
        names = scope.names([view.stored_ids[one] for one in chunk], numbers)
        skills = _counted_skills(view.catalogue, request.skills)
        policy = StatusPolicy(view.settings, view.catalogue, now)
        for student_id in chunk:
            levels = levels_in(view.load_student(student_id).state, skills)
            statuses = {skill: s.status for skill, s in policy.statuses(levels).items()}
            counts = Counter(statuses.values())
            struggling.update(skill for skill in statuses if statuses[skill] == "struggling")
            attempts.update({skill: level.attempts for skill, level in levels.items()})
            students.append(
                api.RankedStudent(
                    student_id=student_id,
                    name=names.get(view.stored_ids[student_id]),
                    struggling=counts["struggling"],
                    review=counts["review"],
                    level=fmean(level.level for level in levels.values()) if levels else None,
                )
            )
    return api.Ranking(
        struggling=sum(student.struggling > 0 for student in students),
        students=sorted(students, key=_need),
        skills=[
            api.RankedSkill(
                skill=skill.name,
                course=skill.course or None,
                struggling=struggling[skill],
                attempts=attempts[skill],
            )
            for skill in sorted(attempts, key=lambda s: (-struggling[s], -attempts[s], s))
        ],
    )


def _counted_skills(catalogue: Catalogue, wanted: list[api.NamedSkill] | None) -> list[SkillId]:
    known = catalogue.skills.keys() | catalogue.retired_skills.keys()
    if wanted is None:
        return list(known)
    return list(known & {SkillId(one.course or "", one.skill) for one in wanted})


def _need(student: api.RankedStudent) -> tuple[int, int, float]:
    level = math.inf if student.level is None else student.level
    return -student.struggling, -student.review, level
