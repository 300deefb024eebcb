"""Mastery, recommendations, reviews and skills."""

import heapq
import json
import re
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from tutortrace.schemas import clock, limits
from tutortrace.schemas import tutoring as api
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.records import SkillId
from tutortrace.serving.files.values.json_values import json_or_none
from tutortrace.serving.live.items import skill_key
from tutortrace.serving.live.kernels.levels import Level
from tutortrace.serving.service.part import ServicePart
from tutortrace.serving.service.predictions import require_known
from tutortrace.serving.store.answers import histories
from tutortrace.serving.store.items import skills
from tutortrace.serving.students.cache import Student
from tutortrace.serving.students.state import USUAL_WINDOW
from tutortrace.serving.tutoring import reviews
from tutortrace.serving.tutoring.candidates import Candidates
from tutortrace.serving.tutoring.knowledge import Knowledge
from tutortrace.serving.tutoring.lessons import Lessons
from tutortrace.serving.tutoring.mastery import MasteryScorer
from tutortrace.serving.tutoring.placement import is_placed, placement
from tutortrace.serving.tutoring.recommender import nearest_target
from tutortrace.serving.tutoring.status import StatusPolicy, levels_in
from tutortrace.serving.worker import View

HISTORY_REACH = 2000  # answers in any skill, back from the last in the one asked for


class TutoringService(ServicePart):
    def mastery(
        self,
        student_id: str,
        at: int | None = None,
        skills: list[str] | None = None,
        course: str | None = None,
    ) -> api.Mastery:
        request = api.MasteryBatch.model_construct(
            student_ids=[student_id], skills=skills, course=course, at=at
        )
        version, (found,) = self._mastery(request)
        return api.Mastery.model_validate({"model_version": version, "skills": found})

    def class_mastery(self, request: api.MasteryBatch) -> api.ClassMastery:
        version, found = self._mastery(request)
        students = [
            {"student_id": student_id, "skills": own}
            for student_id, own in zip(request.student_ids, found, strict=True)
        ]
        return api.ClassMastery.model_validate({"model_version": version, "students": students})

    def _mastery(self, request: api.MasteryBatch) -> tuple[str, list[list[dict[str, Any]]]]:
        student_ids = request.student_ids
        view = self.worker.view(student_ids)
        skills = view.catalogue.named_skills(request.skills, request.course)
        if request.practised:
            own = (levels_in(view.load_student(name).state, skills) for name in student_ids)
            skills = list({skill for levels in own for skill in levels})
        if len(student_ids) > 1 and len(student_ids) * len(skills) > limits.CLASS_CELLS:
            raise TutorTraceError(
                f"{len(student_ids):,} students by {len(skills):,} skills is more than "
                f"{limits.CLASS_CELLS:,} in all. Name fewer student_ids or skills.",
                code="too_many",
            )
        scorer = MasteryScorer(view.predictor, view.catalogue, skills)
        policy, students = self._policy(view, request.at), map(view.load_student, student_ids)
        return view.predictor.version, [scorer.score(student.state, policy) for student in students]

    def history(
        self, student_id: str, skill: str, limit: int, course: str | None = None
    ) -> api.MasteryHistory:
        view = self.worker.view([student_id])
        student, points = view.load_student(student_id), []
        levels = levels_in(student.state, view.catalogue.named_skills([skill], course))
        if len(levels) > 1 and SkillId("", skill) not in levels:
            message = "course: the student has practised a skill of this name in several. Name one."
            raise TutorTraceError(message, code="ambiguous_skill")
        if levels:
            key, after = skill_key(min(levels)), levels[min(levels)].last_answer - HISTORY_REACH
            found = view.caches.students.level_history(student.id, view.catalogue, key, after)
            points = [
                api.MasteryPoint(
                    at=p.last_time or None, level=p.level, mastery=p.chance, attempts=p.attempts
                )
                for p in map(Level._make, found[-limit:].tolist())
            ]
        return api.MasteryHistory(model_version=view.predictor.version, points=points)

    def recommend(self, request: api.RecommendRequest) -> api.Recommendations:
        view = self.worker.view([request.student_id])
        student, policy = view.load_student(request.student_id), self._policy(view, request.at)
        if request.similar_to:
            require_known(view.predictor.similarity(), request.similar_to, "similar_to")
        recent = self._recent_items(view, student, request.recent)
        candidates = Candidates(request, student, recent, policy.at, view.predictor, view.catalogue)
        reply = api.Recommendations(
            model_version=view.predictor.version, items=[], empty_reason=None
        )
        empty_reason = candidates.empty_reason
        if request.strategy == "target":
            reply.items = nearest_target(candidates)
        elif request.strategy == "placement":
            knowledge = Knowledge(student.state, policy)
            reply.items = placement(candidates, knowledge, view.caches.discriminations)
            reply.placed = is_placed(candidates, knowledge)
        else:
            lessons = Lessons(candidates, policy)
            reply.items = lessons.learn() if request.strategy == "learn" else lessons.review()
            reply.stuck = sorted({skill.name for skill in lessons.path.stuck})
            empty_reason = lessons.empty_reason
        reply.empty_reason = None if reply.items else empty_reason()
        return reply

    def require_similar_to(self, request: api.RecommendRequest) -> None:
        """Raises as `recommend` would for an item that cannot be compared."""
        similarity = self.worker.view().predictor.similarity()
        require_known(similarity, request.similar_to or "", "recommend.similar_to")

    def _recent_items(self, view: View, student: Student, count: int) -> np.ndarray:
        """Returns the rows of the items of the latest answers, oldest first."""
        if min(count, student.state.answers) <= USUAL_WINDOW:
            return student.state.latest_items(count)
        with self.database.read() as connection:
            latest = histories.latest(connection, student.id, count)
        return view.catalogue.rows.find(answer.item_id for answer in latest)

    def reviews(
        self,
        student_id: str,
        course: str | None,
        before: int | None,
        limit: int,
        cursor: str | None,
    ) -> api.ReviewPage:
        if not (mark := re.fullmatch(r"(\d{1,18})\.(\d{1,20})", cursor or "0.0")):
            raise TutorTraceError("cursor: not one that this route gave out.", code="bad_cursor")
        view = self.worker.view([student_id])
        state, after = view.load_student(student_id).state, (int(mark[1]), int(mark[2]))
        policy, catalogue = self._policy(view, None), view.catalogue
        upcoming = reviews.upcoming(state, view.predictor.live, policy, course, after, before)
        found, page = list(islice(upcoming, limit + 1)), []
        for review_at, _, skill, row in found[:limit]:
            name, item_id = (skill.name, None) if skill else (None, catalogue.rows.ids[row])
            owner = skill or catalogue.item(row)
            own_course = (owner and owner.course) or None
            page.append(
                api.Review(skill=name, item_id=item_id, course=own_course, review_at=review_at)
            )
        following = "{}.{}".format(*found[limit - 1][:2]) if len(found) > limit else None
        return api.ReviewPage(reviews=page, next_cursor=following)

    def update_skills(self, updates: Sequence[api.Skill]) -> api.SkillReceipt:
        with self.database.write() as connection:
            skills.update(connection, updates)
        return api.SkillReceipt(stored=len(updates))

    def skill_page(
        self, limit: int, cursor: str | None, course: str | None = None
    ) -> api.SkillPage:
        """Lists the skills that were declared, and those of active items."""
        catalogue, after = self.worker.view().catalogue, _skill_of_cursor(cursor)
        known = catalogue.declared_skills.keys() | catalogue.skills.keys()
        ids = heapq.nsmallest(
            limit + 1, (s for s in known if s > after and course in (None, s.course))
        )
        found = [
            (catalogue.declared(s) or api.Skill(skill=s.name, prerequisites=[])).model_copy(
                update={"course": s.course or None}
            )
            for s in ids[:limit]
        ]
        following = json.dumps(ids[limit - 1], ensure_ascii=False) if len(ids) > limit else None
        return api.SkillPage(skills=found, next_cursor=following)

    def _policy(self, view: View, at: int | None) -> StatusPolicy:
        return StatusPolicy(self.settings, view.catalogue, at or clock.now())


def _skill_of_cursor(cursor: str | None) -> SkillId:
    """A cursor is a course and a name in JSON, or else the name of a skill without a course."""
    match json_or_none(cursor or ""):
        case [str(course), str(name)]:
            return SkillId(course, name)
    return SkillId("", cursor or "")
