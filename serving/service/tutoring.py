"""Mastery, recommendations and skills."""

import heapq
from collections.abc import Collection, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from tutortrace.schemas import clock, limits
from tutortrace.schemas import tutoring as api
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.features.student_cache import Student
from tutortrace.serving.inference.predictor import Predictor
from tutortrace.serving.service.part import ServicePart
from tutortrace.serving.service.predictions import require_known
from tutortrace.serving.store import samples, skills
from tutortrace.serving.store.skills import SkillGraph
from tutortrace.serving.tutoring import mastery
from tutortrace.serving.tutoring.candidates import Candidates
from tutortrace.serving.tutoring.lessons import Lessons
from tutortrace.serving.tutoring.mastery import MasteryScorer
from tutortrace.serving.tutoring.placement import Discriminations, placement
from tutortrace.serving.tutoring.population import Population
from tutortrace.serving.tutoring.recommender import nearest_target
from tutortrace.serving.tutoring.status import Judge
from tutortrace.serving.tutoring.track_cache import TrackCache
from tutortrace.serving.tutoring.tracks import Tracks
from tutortrace.serving.worker import View, Worker

HISTORY_REACH = 2000  # answers in any skill, back from the last in the one asked for


class _Caches:
    def __init__(self, cache_bytes: int) -> None:
        self.tracks = TrackCache(cache_bytes)
        self.graph, self.discriminations = SkillGraph(), Discriminations()


class TutoringService(ServicePart):
    def __init__(self, worker: Worker) -> None:
        super().__init__(worker)
        # A restore replaces the predictor, and these must go with it.
        self._caches: WeakKeyDictionary[Predictor, _Caches] = WeakKeyDictionary()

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
        with self.worker.reading() as view:
            if practised:
                own = (self._tracks(view, view.student(name)).skills for name in student_ids)
                answered = {skill for tracks in own for skill in tracks}
                skills = answered if skills is None else answered & set(skills)
            scorer = MasteryScorer(view.predictor, view.catalogue_index(), skills)
            if len(student_ids) > 1 and len(student_ids) * len(scorer.skills) > limits.CLASS_CELLS:
                raise TutorTraceError(
                    f"{len(student_ids):,} students by {len(scorer.skills):,} skills is more than "
                    f"{limits.CLASS_CELLS:,} in all. Name fewer student_ids or skills.",
                    code="too_many",
                )
            judge, students = self._judge(view, at), map(view.student, student_ids)
            found = [scorer(student, self._tracks(view, student), judge) for student in students]
        return view.predictor.version, found

    def history(self, student_id: str, skill: str, limit: int) -> api.MasteryHistory:
        with self.worker.reading() as view:
            version, student = view.predictor.version, view.student(student_id)
            scorer = MasteryScorer(view.predictor, view.catalogue_index(), [skill])
            track = self._tracks(view, student).skills.get(skill)
            if not (track and scorer.skills and student.counters.id):
                return api.MasteryHistory(model_version=version, points=[])
            items = view.catalogue.items
            read = samples.of_student(
                view.connection, student.counters.id, track.last_time, HISTORY_REACH
            )
            known = (answer for answer in read if answer.item_id in items)
            answers = [a for a in known if skill in (items[a.item_id].skills or ())][-limit:]
            at = track.last_time or clock.now()
            now, (variance,) = scorer.probabilities(student, at), scorer.level_variance(student, at)
        levels = mastery.history(answers, now, variance) if answers else []
        attempts = range(track.attempts - len(answers) + 1, track.attempts + 1)
        points = [
            api.MasteryPoint(at=answer.timestamp, mastery=level, attempts=count)
            for answer, level, count in zip(answers, levels, attempts, strict=True)
        ]
        return api.MasteryHistory(model_version=version, points=points)

    def recommend(self, request: api.RecommendRequest) -> api.Recommendations:
        with self.worker.reading() as view:
            student, similarity = view.student(request.student_id), view.similarity_index
            if request.similar_to:
                require_known(similarity(), request.similar_to, "similar_to")
            at, index = request.at or clock.now(), view.catalogue_index()
            candidates = Candidates(request, student, at, view.predictor, index, similarity)
            items, empty_reason = self._recommend(view, candidates)
        return api.Recommendations(
            model_version=view.predictor.version, items=items, empty_reason=empty_reason
        )

    def _recommend(
        self, view: View, candidates: Candidates
    ) -> tuple[list[api.Recommendation], str | None]:
        strategy, held, why_none = (
            candidates.request.strategy,
            self._held(view),
            candidates.why_none,
        )
        if strategy == "target":
            items = nearest_target(candidates)
        elif strategy == "placement":
            items = placement(
                candidates, self._tracks(view, candidates.student), held.discriminations
            )
        else:
            tracks, judge = self._tracks(view, candidates.student), self._judge(view, candidates.at)
            lessons = Lessons(candidates, tracks, self._graph(view).prerequisites, judge)
            if strategy == "learn" and not lessons.path.skills:
                items = nearest_target(candidates)  # items without skills can still be practised
            else:
                items = lessons.learn() if strategy == "learn" else lessons.review()
                why_none = lessons.why_none
        return items, None if items else why_none()

    def update_skills(self, updates: Sequence[api.Skill]) -> api.SkillReceipt:
        with self.database.write() as connection:
            skills.update(connection, updates)
        return api.SkillReceipt(stored=len(updates))

    def skill_page(self, limit: int, cursor: str | None) -> api.SkillPage:
        """Lists the skills that were declared, and those of active items."""
        with self.worker.reading() as view:
            declared, tagged = self._graph(view).skills, view.catalogue_index().skills
        later = (skill for skill in declared.keys() | tagged.keys() if skill > (cursor or ""))
        names = heapq.nsmallest(limit + 1, later)
        found = [declared.get(s) or api.Skill(skill=s, prerequisites=[]) for s in names[:limit]]
        following = names[limit - 1] if len(names) > limit else None
        return api.SkillPage(skills=found, next_cursor=following)

    def _held(self, view: View) -> _Caches:
        if view.predictor not in self._caches:
            self._caches[view.predictor] = held = _Caches(self.settings.cache_mb * 2**20 // 8)
            self.worker.caches.add(held.tracks.cache)  # so that an erasure reaches it
        return self._caches[view.predictor]

    def _tracks(self, view: View, student: Student) -> Tracks:
        return self._held(view).tracks(student, view.predictor.live, view.catalogue_index())

    def _graph(self, view: View) -> SkillGraph:
        held = self._held(view)
        held.graph = graph = held.graph.refreshed(view.connection)
        return graph

    def _judge(self, view: View, at: int | None) -> Judge:
        return Judge(self.settings, Population(view.predictor.live).forgetting, at or clock.now())
