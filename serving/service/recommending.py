"""Recommendations. Requests that come together share their calls to the network."""

from collections.abc import Sequence

import numpy as np

from tutortrace.schemas import clock
from tutortrace.schemas import tutoring as api
from tutortrace.serving.engine.steps import Read
from tutortrace.serving.engine.view import View
from tutortrace.serving.model.students.state import USUAL_WINDOW, Student
from tutortrace.serving.service.predictions import BULK_ITEMS, require_known
from tutortrace.serving.store.answers import histories
from tutortrace.serving.tutoring.candidates import Candidates
from tutortrace.serving.tutoring.knowledge import Knowledge
from tutortrace.serving.tutoring.lessons import Lessons
from tutortrace.serving.tutoring.placement import is_placed, placement
from tutortrace.serving.tutoring.recommender import nearest_targets
from tutortrace.serving.tutoring.status import StatusPolicy


def as_read(request: api.RecommendRequest) -> Read:
    # Similarity may have to wait for new items to be indexed.
    is_bulk = bool(request.similar_to) or len(request.item_ids or ()) > BULK_ITEMS
    return Read(recommend_all, request, is_bulk, _check)


def _check(view: View, request: api.RecommendRequest) -> None:
    if request.similar_to:
        require_known(view, request.similar_to, "recommend.similar_to")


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


def _candidates(view: View, request: api.RecommendRequest) -> Candidates:
    student, at = view.load_student(request.student_id), request.at or clock.now()
    if request.similar_to:
        require_known(view, request.similar_to, "similar_to")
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
