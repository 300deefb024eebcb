"""Recommendations. Requests that come together share their calls to the network."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from tutortrace.schemas import clock
from tutortrace.schemas import tutoring as api
from tutortrace.schemas.errors import NotFoundError
from tutortrace.serving.engine.steps import Read
from tutortrace.serving.engine.view import View
from tutortrace.serving.model.students.state import USUAL_WINDOW, Student, StudentState
from tutortrace.serving.service.predictions import BULK_ITEMS, require_known
from tutortrace.serving.store.answers import histories
from tutortrace.serving.tutoring.candidates import Candidates
from tutortrace.serving.tutoring.knowledge import Knowledge
from tutortrace.serving.tutoring.lessons import Lessons
from tutortrace.serving.tutoring.placement import is_placed, placement
from tutortrace.serving.tutoring.recommender import nearest_target_for_class, nearest_targets
from tutortrace.serving.tutoring.status import StatusPolicy


def as_read(request: api.RecommendRequest) -> Read:
    # Similarity may have to wait for new items to be indexed.
    is_bulk = bool(request.similar_to) or len(request.item_ids or ()) > BULK_ITEMS
    return Read(recommend_all, request, is_bulk, _check)


def _check(view: View, request: api.RecommendRequest, prefix: str = "recommend.") -> None:
    if request.similar_to:
        require_known(view, request.similar_to, f"{prefix}similar_to")
    if request.goal:
        known = {skill.name for skill in view.catalogue.known_skills(request.goal, request.course)}
        if unknown := [name for name in request.goal if name not in known]:
            where = f" in the course {request.course!r}" if request.course else ""
            message = f"{prefix}goal: there is no skill {unknown[0]!r}{where}."
            raise NotFoundError(message, code="unknown_skill")


def recommend_all(
    requests: Sequence[tuple[View, api.RecommendRequest]],
) -> list[api.Recommendations]:
    """The views must have one model."""
    everyone = [_candidates(view, request) for view, request in requests]
    by_target = [candidates for candidates in everyone if candidates.request.strategy == "target"]
    nearest = dict(zip(by_target, nearest_targets(by_target), strict=True))
    return [
        _reply(view, candidates, nearest.get(candidates, []))
        for (view, _), candidates in zip(requests, everyone, strict=True)
    ]


def recommend_to_class(
    view: View, request: api.RecommendRequest, number: int, student_ids: list[str]
) -> api.Recommendations:
    """An item is recent for a class if it is for at least half of its students."""
    _check(view, request, "")
    if not (students := [*map(view.load_student, student_ids)]):
        version = view.predictor.version
        return api.Recommendations(model_version=version, items=[], empty_reason="no_students")
    counts = Counter(
        r for s in students for r in {*_recent_items(view, s, request.recent).tolist()}
    )
    recent = np.array(
        [row for row, count in counts.items() if 2 * count >= len(students)], np.int32
    )
    members, at = [student.state for student in students], request.at or clock.now()
    whole = Student(number, state=StudentState(answers=sum(state.answers for state in members)))
    candidates = Candidates(request, whole, recent, at, view.predictor, view.catalogue, (), members)
    return _reply(view, candidates, nearest_target_for_class(candidates))


def _candidates(view: View, request: api.RecommendRequest) -> Candidates:
    assert request.student_id
    student, at = view.load_student(request.student_id), request.at or clock.now()
    _check(view, request, "")
    recent = _recent_items(view, student, request.recent)
    hidden = view.hidden_cards(student.id) if request.strategy == "review" else set()
    return Candidates(request, student, recent, at, view.predictor, view.catalogue, hidden)


def _recent_items(view: View, student: Student, count: int) -> np.ndarray:
    """Returns the rows of the items of the latest answers, oldest first."""
    if min(count, student.state.answers) <= USUAL_WINDOW:
        return student.state.latest_items(count)
    with view.caches.database.connect() as connection:
        latest = histories.latest(connection, student.id, count)
    return view.catalogue.rows.find(answer.item_id for answer in latest)


def _reply(
    view: View, candidates: Candidates, nearest: list[api.Recommendation]
) -> api.Recommendations:
    strategy, empty_reason = candidates.request.strategy, candidates.empty_reason
    policy = StatusPolicy(view.settings, view.catalogue, candidates.at)
    version = view.predictor.version
    reply = api.Recommendations(model_version=version, items=nearest, empty_reason=None)
    if strategy == "placement":
        knowledge = Knowledge(candidates.student.state, policy)
        reply.items = placement(candidates, knowledge, view.caches.discriminations)
        reply.placed = is_placed(candidates, knowledge)
    elif strategy != "target":
        lessons = Lessons(candidates, policy)
        reply.items = lessons.learn() if strategy == "learn" else lessons.review()
        reply.stuck = sorted({skill.name for skill in lessons.path.stuck})
        empty_reason = lessons.empty_reason
    reply.empty_reason = None if reply.items else empty_reason()
    return reply
