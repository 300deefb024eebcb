"""The items that one request for recommendations may be given. Every strategy starts here."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from tutortrace.schemas.records import Item, SkillId
from tutortrace.schemas.tutoring import Recommendation, RecommendRequest
from tutortrace.serving.model.catalogue import NO_ROWS, Catalogue
from tutortrace.serving.model.features.ngrams import plain, wording
from tutortrace.serving.model.inference.predictor import Predictor, Query
from tutortrace.serving.model.students.state import Student, StudentState
from tutortrace.serving.tutoring.population import item_estimates

NEIGHBOURS = 50  # scored for `similar_to`
NEAR_COPY = 0.95  # the similarity from which two texts with the same numbers are duplicates
# For `easier`, an item is related from this share of the nearest item's similarity, and never
# below the second figure, since even the nearest item may have nothing to do with it.
RELATED_SHARE, LEAST_RELATED = 0.5, 0.15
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
        members: Sequence[StudentState] = (),
    ) -> None:
        """`recent` holds the rows of the items to pass over, in the order they were answered.

        For a class, a probability is the mean over its `members`, and `student` only seeds draws.
        """
        self.request, self.student, self.recent, self.at = request, student, recent, at
        self.predictor, self.catalogue, self._hidden_cards = predictor, catalogue, hidden_cards
        self.members = members or [student.state]
        self._named_skills, self._similarities = set(request.skills or ()), dict[str, float]()
        self._goals = _goals_by_skill(catalogue, request.goal or (), request.course)
        allowed = catalogue.among(request.skills, request.topics, request.course)
        if request.goal:
            of_goal = (catalogue.skills.get(skill, NO_ROWS) for skill in self._goals)
            allowed = allowed & catalogue.mask(np.concatenate([NO_ROWS, *of_goal]))
        if excluded := [*(request.exclude or ()), *catalogue.voided]:
            allowed = allowed & ~self._mask(excluded)
        if request.item_ids is not None:
            allowed = allowed & self._mask(request.item_ids)
        if request.similar_to and request.easier:
            allowed = catalogue.mask(self._easier_rows(request.similar_to, allowed))
        elif request.similar_to and request.strategy != "target":
            allowed = self._mask(self.neighbours(allowed))
        self.allowed = allowed  # marks the rows that pass the filters
        self.fresh = allowed & ~catalogue.mask(recent)

    def _mask(self, item_ids: Iterable[str]) -> np.ndarray:
        return self.catalogue.mask(self.catalogue.rows.find(item_ids))

    def _easier_rows(self, item_id: str, among: np.ndarray) -> np.ndarray:
        """Returns the related items that are easier than this one, in general and for the student.

        The student's chance alone would not do, since having met the item changes it.
        """
        nearest = self.predictor.similarity().nearest(item_id, 1, self.catalogue.active)
        least = max([LEAST_RELATED, *(RELATED_SHARE * score for _, score in nearest)])
        similarities = self.neighbours(among, more=len(self.recent))
        related = [other for other, score in similarities.items() if score >= least]
        rows = self.catalogue.rows.find([item_id, *related])
        chances, easiness = self.predict(rows), item_estimates(self.predictor.live, rows).easiness
        return rows[(chances > chances[0]) & (easiness >= easiness[0])]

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
        filters = request.skills, request.topics, request.course, request.similar_to, request.goal
        return (
            request.strategy == "review"
            and all(wanted is None for wanted in filters)
            and item_id not in self._hidden_cards
            and item_id not in (request.exclude or ())
            and (request.item_ids is None or item_id in request.item_ids)
        )

    def _item(self, item_id: str) -> Item:
        return self.catalogue.get(item_id) or Item(item_id=item_id)

    def neighbours(self, among: np.ndarray, more: int = 0) -> dict[str, float]:
        assert self.request.similar_to
        count = NEIGHBOURS + self.request.k + more
        nearest = dict(self.predictor.similarity().nearest(self.request.similar_to, count, among))
        self._similarities |= nearest
        return nearest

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
        queries = [Query(state, rows, self.at) for state in self.members]
        return np.array(self.predictor.predict_all(queries), np.float64).mean(axis=0)

    def skills_of(self, item_id: str) -> list[SkillId]:
        """Returns the item's skills, or those of them that the request asks for."""
        skills = self.catalogue[item_id].skill_ids
        return [*filter(self._is_wanted, skills)] or skills

    def goals(self) -> set[SkillId]:
        return set(self._goals.values())

    def skills(self) -> set[SkillId]:
        """Returns the skills that the request allows and that have an allowed item."""
        return {*filter(self._is_wanted, self.catalogue.skills_among(self.allowed))}

    def _is_wanted(self, skill: SkillId) -> bool:
        is_named = not self._named_skills or skill.name in self._named_skills
        return is_named and (not self.request.goal or skill in self._goals)

    def recommendation(
        self,
        row: int,
        probability: float,
        reason: str,
        skill: SkillId | None,
        needed_by: SkillId | None = None,
    ) -> Recommendation:
        item = self._item(self.catalogue.rows.ids[row])
        for_skill = self._goals.get(skill, needed_by) if skill else None
        return Recommendation(
            item_id=item.item_id,
            probability=probability,
            reason=reason,
            skill=skill.name if skill else None,
            course=item.course,
            similarity=self._similarities.get(item.item_id),
            for_skill=for_skill.name if for_skill else None,
        )

    def repeats(self, item_id: str, chosen: Sequence[Recommendation]) -> bool:
        """Whether the item duplicates a chosen one, or has a skill that has had its share."""
        if most := self.request.max_per_skill:
            counts = Counter(s for other in chosen for s in self._item(other.item_id).skill_ids)
            if any(counts[skill] >= most for skill in self._item(item_id).skill_ids):
                return True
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


def _goals_by_skill(
    catalogue: Catalogue, names: Collection[str], course: str | None
) -> dict[SkillId, SkillId]:
    """Returns the goals and all that they need, each with the first goal that it leads to."""
    if not names:
        return {}
    goals = catalogue.in_order(catalogue.known_skills(names, course))
    needed = {s: goal for goal in reversed(goals) for s in catalogue.with_prerequisites(goal)}
    return needed | {goal: goal for goal in goals}


def _content(item: Item) -> tuple[object, ...]:
    return wording(plain(item.text or "")), item.parts, item.features, set(item.skills or ())
