"""The items that one request for recommendations may be given. Every strategy starts here."""

import re
from collections.abc import Collection, Iterable

import numpy as np

from tutortrace.schemas.records import Item, SkillId
from tutortrace.schemas.tutoring import Recommendation, RecommendRequest
from tutortrace.serving.model.catalogue import Catalogue
from tutortrace.serving.model.features.ngrams import plain, wording
from tutortrace.serving.model.inference.predictor import Predictor, Query
from tutortrace.serving.model.students.state import Student

NEIGHBOURS = 50  # scored for `similar_to`
NEAR_COPY = 0.95  # the similarity from which two texts with the same numbers are duplicates
NUMBER = re.compile(r"\d+")


class Candidates:
    def __init__(
        self,
        request: RecommendRequest,
        student: Student,
        recent: np.ndarray,
        at: int,
        predictor: Predictor,
        catalogue: Catalogue,
        hidden_cards: Collection[str] = (),
    ) -> None:
        """`recent` holds the rows of the items to pass over, in the order they were answered."""
        self.request, self.student, self.recent, self.at = request, student, recent, at
        self.predictor, self.catalogue, self._hidden_cards = predictor, catalogue, hidden_cards
        self._named_skills = set(request.skills or ())
        allowed = catalogue.among(request.skills, request.topics, request.course)
        if excluded := [*(request.exclude or ()), *catalogue.voided]:
            allowed = allowed & ~self._mask(excluded)
        if request.item_ids is not None:
            allowed = allowed & self._mask(request.item_ids)
        if request.similar_to and request.strategy != "target":
            allowed = self._mask(self.neighbours(allowed))
        self.allowed = allowed  # marks the rows that pass the filters
        self.fresh = allowed & ~catalogue.mask(recent)

    def _mask(self, item_ids: Iterable[str]) -> np.ndarray:
        return self.catalogue.mask(self.catalogue.rows.find(item_ids))

    def met(self) -> np.ndarray:
        """Marks the allowed rows that the student has ever answered."""
        rows = np.flatnonzero(self.allowed)
        keys = self.predictor.live.column("key", rows)
        return self.catalogue.mask(rows[self.student.state.beliefs.has(keys)])

    def allows_card(self, row: int) -> bool:
        """Whether the card passes the filters. `review` also allows uncatalogued cards."""
        if self.catalogue.item(row):
            return bool(self.allowed[row])
        request, item_id = self.request, self.catalogue.rows.ids[row]
        filters = request.skills, request.topics, request.course, request.similar_to
        return (
            request.strategy == "review"
            and all(wanted is None for wanted in filters)
            and item_id not in self._hidden_cards
            and item_id not in (request.exclude or ())
            and (request.item_ids is None or item_id in request.item_ids)
        )

    def _item(self, item_id: str) -> Item:
        return self.catalogue.get(item_id) or Item(item_id=item_id)

    def neighbours(self, among: np.ndarray) -> dict[str, float]:
        assert self.request.similar_to
        count = NEIGHBOURS + self.request.k
        return dict(self.predictor.similarity().nearest(self.request.similar_to, count, among))

    def sample(self, rows: np.ndarray, count: int) -> np.ndarray:
        """Every worker draws the same rows, and the draw changes with each answer."""
        if len(rows) <= count:
            return rows
        random = np.random.default_rng((self.student.id, self.student.state.answers))
        multiplier = random.integers(2**63, dtype=np.uint64) * 2 + 1
        return rows[np.argpartition(self.catalogue.hashes[rows] * multiplier, count)[:count]]

    def query(self, rows: np.ndarray) -> Query:
        return Query(self.student.state, rows, self.at)

    def predict(self, rows: np.ndarray) -> np.ndarray:
        return self.predictor.predict(self.student.state, rows, at=self.at).astype(np.float64)

    def skills_of(self, item_id: str) -> list[SkillId]:
        """Returns the item's skills, or those of them that the request names."""
        skills = self.catalogue[item_id].skill_ids
        return [skill for skill in skills if skill.name in self._named_skills] or skills

    def skills(self) -> set[SkillId]:
        """Returns the skills that the request allows and that have an allowed item."""
        allowed_skills, named = self.catalogue.skills_among(self.allowed), self._named_skills
        return {skill for skill in allowed_skills if not named or skill.name in named}

    def recommendation(
        self, row: int, probability: float, reason: str, skill: SkillId | None
    ) -> Recommendation:
        item = self._item(self.catalogue.rows.ids[row])
        return Recommendation(
            item_id=item.item_id,
            probability=probability,
            reason=reason,
            skill=skill.name if skill else None,
            course=item.course,
        )

    def repeats(self, item_id: str, chosen: Iterable[Recommendation]) -> bool:
        return any(self._duplicates(item_id, other.item_id) for other in chosen)

    def _duplicates(self, a: str, b: str) -> bool:
        """Whether two items have the same content or, with a trained model, nearly equal texts."""
        first, second = self._item(a), self._item(b)
        described = all(item.text or item.parts for item in (first, second))
        if a == b or (described and _content(first) == _content(second)):
            return True
        if not (self.predictor.is_trained and first.text and second.text):
            return False
        if {*NUMBER.findall(first.text)} != {*NUMBER.findall(second.text)}:
            return False
        index, rows = self.predictor.similarity(), self.catalogue.rows.find([a, b])
        one, other = index.texts.unit_sketches(rows)
        return bool(one @ other >= NEAR_COPY)

    def empty_reason(self) -> str:
        """Returns the reason for an empty reply, where the strategy has none of its own."""
        if not self.catalogue.active.any():
            return "no_items"
        matched = self.neighbours(self.allowed) if self.request.similar_to else self.allowed.any()
        return "all_recent" if matched else "no_match"


def _content(item: Item) -> tuple[object, ...]:
    return wording(plain(item.text or "")), item.parts, item.features, set(item.skills or ())
