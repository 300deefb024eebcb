"""The strategies `learn` and `review`: items for the skills that the learning path names."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from tutortrace.schemas.tutoring import Recommendation
from tutortrace.serving.tutoring.candidates import Candidates
from tutortrace.serving.tutoring.catalogue_index import stable_hashes
from tutortrace.serving.tutoring.learning_path import LearningPath, Step
from tutortrace.serving.tutoring.population import Population
from tutortrace.serving.tutoring.status import Judge, skill_easiness
from tutortrace.serving.tutoring.tracks import Tracks

SHORTLIST = 50  # items of one skill that are scored, beyond the number asked for
COMPARED = 100  # new skills among which the easiest is taken
REVIEW_EVERY = 3  # `learn` gives one place in so many to a review, while any is due
MIXED_COST = 0.3  # added to the distance from the target, for an item of several skills
NEW_ITEM_ANSWERS = 20  # an item with fewer is new


class Lessons:
    def __init__(
        self,
        candidates: Candidates,
        tracks: Tracks,
        prerequisites: Mapping[str, Sequence[str]],
        judge: Judge,
    ) -> None:
        self._candidates, self._settings = candidates, judge.settings
        self._population = Population(candidates.predictor.live)
        request = candidates.request
        strict = "recent" in request.model_fields_set
        self._usable = candidates.fresh if strict else candidates.allowed
        # The path ignores `recent`, so that a prerequisite with no item for now still comes first.
        skills = set(candidates.index.skills_among(candidates.allowed))
        if request.skills is not None:
            skills &= set(request.skills)
        easiness = self._easiness(list(skills & tracks.skills.keys()))
        standings = {skill: judge(tracks.skills[skill], e) for skill, e in easiness.items()}
        patience = self._settings.patience
        self.path = LearningPath(
            skills, tracks, standings, prerequisites, patience, self._easiest_first
        )

    def learn(self) -> list[Recommendation]:
        lessons, reviews = self._items(self.path.lessons()), self._reviews()
        answers = self._candidates.student.counters.answers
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

    def why_none(self) -> str:
        if not self._candidates.allowed.any():
            return self._candidates.why_none()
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
        rows = candidates.index.skills[step.skill]
        rows = rows[self._usable[rows]]
        fresh = candidates.sample(rows[candidates.fresh[rows]], SHORTLIST + request.k)
        fresh = fresh[np.argsort(candidates.index.hashes[fresh])]
        recency = {item_id: place for place, item_id in enumerate(candidates.recent)}
        recent = candidates.index.ids(rows[~candidates.fresh[rows]])
        item_ids = candidates.index.ids(fresh) + sorted(recent, key=recency.__getitem__)
        if not item_ids:
            return
        probabilities = candidates.predict(item_ids)
        distance = np.abs(probabilities[: len(fresh)] - request.target)
        distance += MIXED_COST * self._mixed(item_ids[: len(fresh)])
        order = [*np.argsort(distance, kind="stable").tolist(), *range(len(fresh), len(item_ids))]
        new = self._new_item(item_ids[: len(fresh)], step.skill)
        for place in order if new is None else [new, *order]:
            yield Recommendation(
                item_id=item_ids[place],
                probability=probabilities[place],
                reason="new_item" if place == new else step.reason,
                skill=step.skill,
            )

    def _mixed(self, item_ids: list[str]) -> np.ndarray:
        """Marks the items of several skills, whose answers say less about each of them."""
        items = self._candidates.student.catalogue.items
        return np.array([len(set(items[item_id].skills or ())) > 1 for item_id in item_ids], bool)

    def _new_item(self, item_ids: list[str], skill: str) -> int | None:
        """Returns the place of the least answered item, if it is new and this is a turn for one."""
        counters = self._candidates.student.counters
        draw = stable_hashes([f"{counters.id} {counters.answers} {skill}"])[0] / 2**64
        if not item_ids or not counters.answers or draw >= self._settings.new_item_share:
            return None
        answers = self._population.items(item_ids).answers
        return int(answers.argmin()) if answers.min() < NEW_ITEM_ANSWERS else None

    def _easiness(self, skills: Sequence[str]) -> dict[str, float]:
        return skill_easiness(self._population, self._candidates.index, skills)

    def _easiest_first(self, skills: Sequence[str]) -> list[str]:
        """Before any answers tell skills apart, their order is arbitrary but fixed."""
        index = self._candidates.index
        draws = index.hashes[[index.skills[skill][0] for skill in skills]]
        drawn = [skills[number] for number in np.argsort(draws, kind="stable").tolist()]
        easiness = self._easiness(drawn[:COMPARED])
        return sorted(drawn[:COMPARED], key=lambda skill: -easiness[skill]) + drawn[COMPARED:]
