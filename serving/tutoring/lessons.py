"""The strategies `learn` and `review`: items for the skills that the learning path names."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from tutortrace.schemas.tutoring import Recommendation
from tutortrace.serving.catalogue import stable_hashes
from tutortrace.serving.tutoring.candidates import Candidates
from tutortrace.serving.tutoring.learning_path import LearningPath, Step
from tutortrace.serving.tutoring.population import answer_counts
from tutortrace.serving.tutoring.status import StatusPolicy, levels_in, skill_easiness

SHORTLIST = 50  # items of one skill that are scored, beyond the number asked for
COMPARED = 100  # new skills among which the easiest is taken
REVIEW_EVERY = 3  # `learn` gives one place in so many to a review, while any is due
MIXED_COST = 0.3  # added to the distance from the target, for an item of several skills
NEW_ITEM_ANSWERS = 20  # an item with fewer is new


class Lessons:
    def __init__(self, candidates: Candidates, policy: StatusPolicy) -> None:
        self._candidates, self._settings = candidates, policy.settings
        request, catalogue = candidates.request, candidates.catalogue
        state = candidates.student.state
        strict = "recent" in request.model_fields_set
        self._usable = candidates.fresh if strict else candidates.allowed
        # The path ignores `recent`, so that a prerequisite with no item for now still comes first.
        skills = set(catalogue.skills_among(candidates.allowed))
        if request.skills is not None:
            skills &= set(request.skills)
        levels = levels_in(state, skills)
        easiness = self._easiness(levels)
        self.path = LearningPath(
            skills=skills,
            answers=state.answers,
            levels=levels,
            statuses={skill: policy.status(own, easiness[skill]) for skill, own in levels.items()},
            prerequisites=catalogue.prerequisites,
            patience=self._settings.patience,
            easiest_first=self._easiest_first,
        )

    def learn(self) -> list[Recommendation]:
        lessons, reviews = self._items(self.path.lessons()), self._reviews()
        answers = self._candidates.student.state.answers
        chosen: list[Recommendation] = []
        for place in range(answers, answers + self._candidates.request.k):
            sources = (lessons, reviews) if place % REVIEW_EVERY else (reviews, lessons)
            offered = (item for source in sources for item in source)
            chosen += islice(self._distinct(offered, chosen), 1)
        return chosen

    def review(self) -> list[Recommendation]:
        chosen: list[Recommendation] = []
        offered = self._distinct(self._reviews(), chosen)
        for _ in range(self._candidates.request.k):
            chosen += islice(offered, 1)
        return chosen

    def empty_reason(self) -> str:
        if not self._candidates.allowed.any():
            return self._candidates.empty_reason()
        if self._candidates.request.strategy == "review":
            return "all_recent" if self.path.reviews() else "nothing_due"
        return "all_recent" if self.path.reviews() or any(self.path.lessons()) else "all_mastered"

    def _distinct(
        self, offered: Iterator[Recommendation], chosen: list[Recommendation]
    ) -> Iterator[Recommendation]:
        return (item for item in offered if not self._candidates.repeats(item.item_id, chosen))

    def _reviews(self) -> Iterator[Recommendation]:
        """Yields one item of each skill that is due, then a second of each, and so on."""
        sources = [self._items(iter([step])) for step in self.path.reviews()]
        for source in sources:
            for item in islice(source, 1):
                sources.append(source)
                yield item

    def _items(self, steps: Iterator[Step]) -> Iterator[Recommendation]:
        given = set()
        for step in steps:
            if step.skill not in given:
                given.add(step.skill)
                yield from self._ranked(step)

    def _ranked(self, step: Step) -> Iterator[Recommendation]:
        """Yields a skill's items: those nearest the target, then recent ones, the oldest first."""
        candidates, request = self._candidates, self._candidates.request
        catalogue = candidates.catalogue
        rows = catalogue.skills[step.skill]
        rows = rows[self._usable[rows]]
        fresh = candidates.sample(rows[candidates.fresh[rows]], SHORTLIST + request.k)
        fresh = fresh[np.argsort(catalogue.hashes[fresh])]
        recency = {row: place for place, row in enumerate(candidates.recent.tolist())}
        recent = sorted(rows[~candidates.fresh[rows]].tolist(), key=recency.__getitem__)
        rows = np.array([*fresh.tolist(), *recent], np.int32)
        if not len(rows):
            return
        probabilities = candidates.predict(rows)
        distance = np.abs(probabilities[: len(fresh)] - request.target)
        distance += MIXED_COST * self._has_several_skills(fresh)
        order = [*np.argsort(distance, kind="stable").tolist(), *range(len(fresh), len(rows))]
        new = self._new_item(fresh, step.skill)
        for place in order if new is None else [new, *order]:
            yield Recommendation(
                item_id=catalogue.rows.ids[rows[place]],
                probability=probabilities[place],
                reason="new_item" if place == new else step.reason,
                skill=step.skill,
            )

    def _has_several_skills(self, rows: np.ndarray) -> np.ndarray:
        """An answer to such an item says less about each of them."""
        with self._candidates.predictor.live.tables() as tables:
            return tables.items["skills"][rows] > 1

    def _new_item(self, rows: np.ndarray, skill: str) -> int | None:
        """Returns the place of the least answered item, if it is new and this is a turn for one."""
        student = self._candidates.student
        draw = stable_hashes([f"{student.id} {student.state.answers} {skill}"])[0] / 2**64
        if not len(rows) or not student.state.answers or draw >= self._settings.new_item_share:
            return None
        answers = answer_counts(self._candidates.predictor.live, rows)
        return int(answers.argmin()) if answers.min() < NEW_ITEM_ANSWERS else None

    def _easiness(self, skills: Iterable[str]) -> dict[str, float]:
        return skill_easiness(self._candidates.predictor.live, self._candidates.catalogue, skills)

    def _easiest_first(self, skills: Sequence[str]) -> list[str]:
        """Before any answers tell skills apart, their order is arbitrary but fixed."""
        catalogue = self._candidates.catalogue
        draws = catalogue.hashes[[catalogue.skills[skill][0] for skill in skills]]
        drawn = [skills[number] for number in np.argsort(draws, kind="stable").tolist()]
        easiness = self._easiness(drawn[:COMPARED])
        return sorted(drawn[:COMPARED], key=lambda skill: -easiness[skill]) + drawn[COMPARED:]
