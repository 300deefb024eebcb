"""Mastery, recommendations, forecasts and reviews."""

import re
from collections.abc import Collection
from concurrent.futures import Future
from itertools import chain, islice
from typing import Any

from tutortrace.schemas import clock, limits
from tutortrace.schemas import tutoring as api
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.schemas.ranking import Ranking, RankingRequest
from tutortrace.schemas.records import SkillId
from tutortrace.serving.engine.view import View
from tutortrace.serving.model.live.items import skill_key
from tutortrace.serving.model.live.kernels.levels import Level
from tutortrace.serving.service.forecasting import forecast
from tutortrace.serving.service.part import ScopedPart
from tutortrace.serving.service.ranking import rank
from tutortrace.serving.service.recommending import as_read, recommend_all, recommend_to_class
from tutortrace.serving.tutoring import reviews
from tutortrace.serving.tutoring.mastery import MasteryScorer
from tutortrace.serving.tutoring.status import StatusPolicy, levels_in

HISTORY_REACH = 2000  # answers in any skill, back from the last in the one asked for


class TutoringService(ScopedPart):
    def mastery(
        self,
        student_id: str,
        at: int | None = None,
        skills: list[str] | None = None,
        course: str | None = None,
    ) -> api.Mastery:
        view = self.scope.view([student_id])
        named = view.catalogue.named_skills(skills, course)
        named += _practised(view, [student_id], view.catalogue.named_skills(skills, course, True))
        (masteries,) = self._score(view, [student_id], named, at)
        return api.Mastery.model_validate(
            {"model_version": view.predictor.version, "skills": masteries}
        )

    def class_mastery(self, request: api.MasteryBatch) -> api.ClassMastery:
        student_ids, following = request.student_ids or [], None
        numbers: Collection[int] = self.scope.key.classes or ()
        if request.class_id:
            number, student_ids, has_more = self.scope.members(
                request.class_id, request.limit, request.cursor
            )
            numbers = [number]
        view = self.scope.view(student_ids)
        skills = view.catalogue.named_skills(request.skills, request.course)
        skills = _practised(view, student_ids, skills) if request.practised else skills
        retired = view.catalogue.named_skills(request.skills, request.course, retired=True)
        skills += _practised(view, student_ids, retired)
        most = max(1, limits.CLASS_CELLS // max(1, len(skills)))
        if request.class_id:
            student_ids, has_more = student_ids[:most], has_more or len(student_ids) > most
            following = student_ids[-1] if has_more else None
        elif len(student_ids) > most:
            raise TutorTraceError(
                f"{len(student_ids):,} students by {len(skills):,} skills is more than "
                f"{limits.CLASS_CELLS:,} in all. Name fewer student_ids or skills.",
                code="too_many",
            )
        names = self.scope.names([view.stored_ids[one] for one in student_ids], numbers)
        by_student = self._score(view, student_ids, skills, request.at)
        students = [
            {"student_id": one, "name": names.get(view.stored_ids[one]), "skills": masteries}
            for one, masteries in zip(student_ids, by_student, strict=True)
        ]
        return api.ClassMastery.model_validate(
            {
                "model_version": view.predictor.version,
                "students": students,
                "next_cursor": following,
            }
        )

    def ranking(self, request: RankingRequest) -> Ranking:
        return rank(self.scope, request)

    def _score(
        self, view: View, student_ids: list[str], skills: list[SkillId], at: int | None
    ) -> list[list[dict[str, Any]]]:
        scorer, policy = (
            MasteryScorer(view.predictor, view.catalogue, skills),
            self._policy(view, at),
        )
        return [scorer.score(view.load_student(one).state, policy) for one in student_ids]

    def history(
        self, student_id: str, skill: str, limit: int, course: str | None = None
    ) -> api.MasteryHistory:
        view = self.scope.view([student_id])
        student, points = view.load_student(student_id), []
        named = (view.catalogue.named_skills([skill], course, retired) for retired in (False, True))
        levels = levels_in(student.state, [*chain(*named)])
        if len(levels) > 1 and SkillId("", skill) not in levels:
            message = "course: the student has practised a skill of this name in several. Name one."
            raise TutorTraceError(message, code="ambiguous_skill")
        if levels:
            key, last = skill_key(min(levels)), levels[min(levels)].last_answer
            trace = view.caches.students.level_history(
                student.id, view.catalogue, key, last - HISTORY_REACH, last
            )
            points = [
                api.MasteryPoint(
                    at=p.last_time or None, level=p.level, mastery=p.chance, attempts=p.attempts
                )
                for p in map(Level._make, trace[-limit:].tolist())
            ]
        return api.MasteryHistory(model_version=view.predictor.version, points=points)

    def recommend(self, request: api.RecommendRequest) -> api.Recommendations:
        if request.student_id:
            return recommend_all([(self.scope.view([request.student_id]), request)])[0]
        number, student_ids, has_more = self.scope.members(str(request.class_id), limits.CLASS)
        if has_more:
            message = f"class_id: the class has over {limits.CLASS:,} students."
            raise TutorTraceError(message, code="too_many")
        return recommend_to_class(self.scope.view(student_ids), request, number, student_ids)

    def submit(self, request: api.RecommendRequest) -> Future[api.Recommendations]:
        """Does the same for a student in the engine, together with other requests."""
        return self.scope.submit(read=as_read(request))

    def forecast(self, request: api.ForecastRequest) -> api.Forecasts:
        return forecast(self.scope, request)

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
        view = self.scope.view([student_id])
        student, after = view.load_student(student_id), (int(mark[1]), int(mark[2]))
        policy, catalogue = self._policy(view, None), view.catalogue
        hidden = view.hidden_cards(student.id)
        upcoming = (
            due
            for due in reviews.upcoming(
                student.state, view.predictor.live, policy, course, after, before
            )
            if due.skill or catalogue.item(due.row) or catalogue.rows.ids[due.row] not in hidden
        )
        earliest, page = list(islice(upcoming, limit + 1)), []
        for review_at, _, skill, row in earliest[:limit]:
            name, item_id = (skill.name, None) if skill else (None, catalogue.rows.ids[row])
            owner = skill or catalogue.item(row)
            its_course = (owner and owner.course) or None
            page.append(
                api.Review(skill=name, item_id=item_id, course=its_course, review_at=review_at)
            )
        following = "{}.{}".format(*earliest[limit - 1][:2]) if len(earliest) > limit else None
        return api.ReviewPage(reviews=page, next_cursor=following)

    def _policy(self, view: View, at: int | None) -> StatusPolicy:
        return StatusPolicy(self.settings, view.catalogue, at or clock.now())


def _practised(view: View, student_ids: list[str], skills: list[SkillId]) -> list[SkillId]:
    by_student = (levels_in(view.load_student(one).state, skills) for one in student_ids if skills)
    return list({skill for levels in by_student for skill in levels})
