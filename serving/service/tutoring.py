"""Mastery, recommendations and skills."""

import heapq
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from tutortrace.schemas import clock, limits
from tutortrace.schemas import tutoring as api
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.service.part import ServicePart
from tutortrace.serving.service.predictions import require_known
from tutortrace.serving.store.answers import histories, samples
from tutortrace.serving.store.items import skills
from tutortrace.serving.students.cache import Student
from tutortrace.serving.tutoring import mastery
from tutortrace.serving.tutoring.candidates import Candidates
from tutortrace.serving.tutoring.lessons import Lessons
from tutortrace.serving.tutoring.mastery import MasteryScorer
from tutortrace.serving.tutoring.placement import placement
from tutortrace.serving.tutoring.population import forgetting_rate
from tutortrace.serving.tutoring.recommender import nearest_target
from tutortrace.serving.tutoring.status import StatusPolicy, levels_in
from tutortrace.serving.worker import View

HISTORY_REACH = 2000  # answers in any skill, back from the last in the one asked for


class TutoringService(ServicePart):
    def mastery(
        self, student_id: str, at: int | None = None, skills: Sequence[str] | None = None
    ) -> api.Mastery:
        version, (found,) = self._mastery([student_id], at, skills)
        return api.Mastery.model_validate({"model_version": version, "skills": found})

    def class_mastery(self, request: api.MasteryBatch) -> api.ClassMastery:
        version, found = self._mastery(
            request.student_ids, request.at, request.skills, request.practised
        )
        students = [
            {"student_id": student_id, "skills": own}
            for student_id, own in zip(request.student_ids, found, strict=True)
        ]
        return api.ClassMastery.model_validate({"model_version": version, "students": students})

    def _mastery(
        self,
        student_ids: Sequence[str],
        at: int | None,
        skills: Collection[str] | None,
        practised: bool = False,
    ) -> tuple[str, list[list[dict[str, Any]]]]:
        view = self.worker.view(student_ids)
        if practised:
            among = view.catalogue.skills if skills is None else skills
            own = (levels_in(view.load_student(name).state, among) for name in student_ids)
            skills = {skill for levels in own for skill in levels}
        scorer = MasteryScorer(view.predictor, view.catalogue, skills)
        if len(student_ids) > 1 and len(student_ids) * len(scorer.skills) > limits.CLASS_CELLS:
            raise TutorTraceError(
                f"{len(student_ids):,} students by {len(scorer.skills):,} skills is more than "
                f"{limits.CLASS_CELLS:,} in all. Name fewer student_ids or skills.",
                code="too_many",
            )
        policy, students = self._policy(view, at), map(view.load_student, student_ids)
        return view.predictor.version, [scorer.score(student.state, policy) for student in students]

    def history(self, student_id: str, skill: str, limit: int) -> api.MasteryHistory:
        view = self.worker.view([student_id])
        version, items = view.predictor.version, view.catalogue
        student = view.load_student(student_id)
        scorer = MasteryScorer(view.predictor, items, [skill])
        if not (own := levels_in(student.state, scorer.skills).get(skill)):
            return api.MasteryHistory(model_version=version, points=[])
        with self.database.read() as connection:
            read = samples.of_student(connection, student.id, own.last_time or None, HISTORY_REACH)
        known = (answer for answer in read if answer.item_id in items)
        answers = [a for a in known if skill in (items[a.item_id].skills or ())][-limit:]
        at = own.last_time or clock.now()
        now = scorer.probabilities(student.state, at)
        (variance,) = scorer.level_variance(student.state, at)
        levels = mastery.history(answers, now, variance) if answers else []
        attempts = range(own.attempts - len(answers) + 1, own.attempts + 1)
        points = [
            api.MasteryPoint(at=answer.timestamp, mastery=level, attempts=count)
            for answer, level, count in zip(answers, levels, attempts, strict=True)
        ]
        return api.MasteryHistory(model_version=version, points=points)

    def recommend(self, request: api.RecommendRequest) -> api.Recommendations:
        view = self.worker.view([request.student_id])
        student, at = view.load_student(request.student_id), request.at or clock.now()
        if request.similar_to:
            require_known(view.predictor.similarity(), request.similar_to, "similar_to")
        recent = self._recent_items(view, student, request.recent)
        candidates = Candidates(request, student, recent, at, view.predictor, view.catalogue)
        empty_reason = candidates.empty_reason
        if request.strategy == "target":
            items = nearest_target(candidates)
        elif request.strategy == "placement":
            items = placement(candidates, view.caches.discriminations)
        else:
            lessons = Lessons(candidates, self._policy(view, at))
            if request.strategy == "learn" and not lessons.path.skills:
                items = nearest_target(candidates)  # items without skills can still be practised
            else:
                items = lessons.learn() if request.strategy == "learn" else lessons.review()
                empty_reason = lessons.empty_reason
        return api.Recommendations(
            model_version=view.predictor.version,
            items=items,
            empty_reason=None if items else empty_reason(),
        )

    def require_similar_to(self, request: api.RecommendRequest) -> None:
        """Raises as `recommend` would for an item that cannot be compared."""
        similarity = self.worker.view().predictor.similarity()
        require_known(similarity, request.similar_to or "", "recommend.similar_to")

    def _recent_items(self, view: View, student: Student, count: int) -> np.ndarray:
        """Returns the rows of the items of the latest answers, oldest first."""
        held = student.state.window.records["item"]
        if min(count, student.state.answers) <= len(held):
            return held[max(len(held) - count, 0) :]
        with self.database.read() as connection:
            latest = histories.latest(connection, student.id, count)
        return view.catalogue.rows.find(answer.item_id for answer in latest)

    def update_skills(self, updates: Sequence[api.Skill]) -> api.SkillReceipt:
        with self.database.write() as connection:
            skills.update(connection, updates)
        return api.SkillReceipt(stored=len(updates))

    def skill_page(self, limit: int, cursor: str | None) -> api.SkillPage:
        """Lists the skills that were declared, and those of active items."""
        catalogue = self.worker.view().catalogue
        declared, tagged = catalogue.declared_skills, catalogue.skills
        later = (skill for skill in declared.keys() | tagged.keys() if skill > (cursor or ""))
        names = heapq.nsmallest(limit + 1, later)
        found = [declared.get(s) or api.Skill(skill=s, prerequisites=[]) for s in names[:limit]]
        following = names[limit - 1] if len(names) > limit else None
        return api.SkillPage(skills=found, next_cursor=following)

    def _policy(self, view: View, at: int | None) -> StatusPolicy:
        return StatusPolicy(self.settings, forgetting_rate(view.predictor.live), at or clock.now())
