"""Picks the items nearest a target success rate, from a shortlist of bounded length."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tutortrace.schemas.records import Item
from tutortrace.schemas.tutoring import Recommendation, RecommendRequest
from tutortrace.serving.features.student_cache import Student
from tutortrace.serving.inference.similarity import SimilarityIndex
from tutortrace.serving.tutoring.catalogue_index import CatalogueIndex
from tutortrace.serving.tutoring.mastery import Predict

SHORTLIST = 500  # items scored, unless the request lists its own
NEIGHBOURS = 50  # scored for `similar_to`
NEAR_TARGET = 0.1
UNLIKENESS = 0.5  # with `similar_to`, the distance from the target that no similarity would cost
NEAR_DUPLICATE = 0.98  # similarity


@dataclass(frozen=True)
class Recommender:
    student: Student
    catalogue_index: CatalogueIndex
    index: SimilarityIndex
    predict: Predict
    trained_on: Callable[[str], bool]

    def __call__(self, request: RecommendRequest) -> list[Recommendation]:
        shortlist = self._shortlist(request)
        if not shortlist:
            return []
        item_ids = sorted(shortlist)
        probabilities = self.predict(item_ids).astype(np.float64)
        unlike = np.array([1 - shortlist[item_id] for item_id in item_ids])
        cost = np.abs(probabilities - request.target) + UNLIKENESS * unlike
        chosen: list[Recommendation] = []
        for row in np.argsort(cost, kind="stable")[:SHORTLIST]:
            item_id, probability = item_ids[row], probabilities[row]
            if not any(self._duplicates(item_id, other.item_id) for other in chosen):
                reason = "similar_item" if request.similar_to else _fit(probability, request.target)
                chosen.append(
                    Recommendation(item_id=item_id, probability=probability, reason=reason)
                )
            if len(chosen) == request.k:
                break
        return chosen

    def _shortlist(self, request: RecommendRequest) -> dict[str, float]:
        """Items, each with its similarity to `similar_to`, or else 1."""
        catalogue_index = self.catalogue_index
        recent = [answer.item_id for answer in self.student.latest(request.recent)]
        eligible = catalogue_index.among(request.skills, request.topics)
        eligible &= ~catalogue_index.marked([*(request.exclude or ()), *recent])
        if request.item_ids is not None:
            eligible &= catalogue_index.marked(request.item_ids)
        if request.similar_to:
            return dict(self.index.nearest(request.similar_to, NEIGHBOURS + request.k, eligible))
        rows = np.flatnonzero(eligible)
        if len(rows) > SHORTLIST and request.item_ids is None:
            # A sample that every worker agrees on, and that changes with each answer.
            seed = self.student.counters.id or 0, self.student.counters.answers
            odd = np.random.default_rng(seed).integers(2**63, dtype=np.uint64) * 2 + 1
            rows = rows[np.argpartition(catalogue_index.hashes[rows] * odd, SHORTLIST)[:SHORTLIST]]
        return {catalogue_index.item_ids[row]: 1.0 for row in rows.tolist()}

    def _duplicates(self, a: str, b: str) -> bool:
        """Shared tags alone make a high score, but no duplicate: that takes content or answers."""
        first, second = (self.student.catalogue.items[item_id] for item_id in (a, b))
        described = all(item.text or item.parts for item in (first, second))
        if described and _content(first) == _content(second):
            return True
        if not self.index.compares_content or not (described or all(map(self.trained_on, (a, b)))):
            return False
        return self.index.score(a, b) >= NEAR_DUPLICATE


def _content(item: Item) -> tuple[object, ...]:
    return (item.text or "").casefold().split(), item.parts, item.features, set(item.skills or ())


def _fit(probability: float, target: float) -> str:
    if abs(probability - target) <= NEAR_TARGET:
        return "near_target"
    return "easier_than_target" if probability > target else "harder_than_target"
