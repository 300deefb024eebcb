"""The items that one request for recommendations may be given. Every strategy starts here."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tutortrace.schemas.records import Item
from tutortrace.schemas.tutoring import Recommendation, RecommendRequest
from tutortrace.serving.features.student_cache import Student
from tutortrace.serving.inference.predictor import Predictor
from tutortrace.serving.inference.similarity import SimilarityIndex
from tutortrace.serving.tutoring.catalogue_index import CatalogueIndex

NEIGHBOURS = 50  # scored for `similar_to`
NEAR_DUPLICATE = 0.98  # similarity


@dataclass(frozen=True)
class Candidates:
    request: RecommendRequest
    student: Student
    at: int
    predictor: Predictor
    index: CatalogueIndex
    similarity: Callable[[], SimilarityIndex]  # refreshed only for a request that needs it

    @cached_property
    def allowed(self) -> np.ndarray:
        """Marks the rows that pass the filters."""
        request, index = self.request, self.index
        allowed = index.among(request.skills, request.topics)
        if request.exclude:
            allowed &= ~index.marked(request.exclude)
        if request.item_ids is not None:
            allowed &= index.marked(request.item_ids)
        if request.similar_to and request.strategy != "target":
            allowed = index.marked(self.neighbours(allowed))
        return allowed

    @cached_property
    def recent(self) -> list[str]:
        """The items of the latest answers, oldest first."""
        return [answer.item_id for answer in self.student.latest(self.request.recent)]

    @cached_property
    def fresh(self) -> np.ndarray:
        """Marks the allowed rows that are not recent."""
        return self.allowed & ~self.index.marked(self.recent)

    def neighbours(self, among: np.ndarray) -> dict[str, float]:
        assert self.request.similar_to
        count = NEIGHBOURS + self.request.k
        return dict(self.similarity().nearest(self.request.similar_to, count, among))

    def random(self) -> np.random.Generator:
        """Returns draws that every worker agrees on, and that change with each answer."""
        return np.random.default_rng((self.student.counters.id or 0, self.student.counters.answers))

    def sample(self, rows: np.ndarray, count: int) -> np.ndarray:
        if len(rows) <= count:
            return rows
        odd = self.random().integers(2**63, dtype=np.uint64) * 2 + 1
        return rows[np.argpartition(self.index.hashes[rows] * odd, count)[:count]]

    def predict(self, item_ids: Sequence[str]) -> np.ndarray:
        return self.predictor.predict(self.student, item_ids, at=self.at)[0].astype(np.float64)

    def skills_of(self, item_id: str) -> list[str]:
        """Returns the item's skills, or those of them that the request names."""
        skills = self.student.catalogue.items[item_id].skills or []
        return [skill for skill in skills if skill in self._named] or skills

    @cached_property
    def _named(self) -> set[str]:
        return set(self.request.skills or ())

    def repeats(self, item_id: str, chosen: Iterable[Recommendation]) -> bool:
        return any(self._duplicates(item_id, other.item_id) for other in chosen)

    def _duplicates(self, a: str, b: str) -> bool:
        """Shared tags alone make a high score, but no duplicate: that takes content or answers."""
        first, second = (self.student.catalogue.items[item_id] for item_id in (a, b))
        described = all(item.text or item.parts for item in (first, second))
        if a == b or (described and _content(first) == _content(second)):
            return True
        trained = all(map(self.predictor.trained_on, (a, b)))
        if not self.predictor.index.compares_content or not (described or trained):
            return False
        return self.similarity().score(a, b) >= NEAR_DUPLICATE

    def why_none(self) -> str:
        """Returns the reason for an empty reply, where the strategy has none of its own."""
        if not self.index.active.any():
            return "no_items"
        among = self.allowed
        matched = self.neighbours(among) if self.request.similar_to else among.any()
        return "all_recent" if matched else "no_match"


def _content(item: Item) -> tuple[object, ...]:
    return (item.text or "").casefold().split(), item.parts, item.features, set(item.skills or ())
