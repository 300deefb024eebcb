"""The strategies `learn` and `review`: items for the path's skills, and the cards that are due."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np

from tutortrace.schemas.records import SkillId
from tutortrace.schemas.tutoring import Recommendation
from tutortrace.serving.model.catalogue import stable_hashes
from tutortrace.serving.tutoring.candidates import Candidates
from tutortrace.serving.tutoring.learning_path import LearningPath, Step
from tutortrace.serving.tutoring.population import answer_counts, item_estimates
from tutortrace.serving.tutoring.recommender import nearest_target
from tutortrace.serving.tutoring.reviews import due_cards
from tutortrace.serving.tutoring.status import EASIEST_MARGIN, StatusPolicy

SHORTLIST = 50  # items of one skill that are scored, beyond the number asked for
REVIEW_EVERY = 3  # every third item of `learn` is a review, while any is due
MULTI_SKILL_PENALTY = 0.3  # added to an item's distance from the target, for an unmastered skill
EASIER_QUANTILE = 0.75  # of a skill's chances of success, for a student who is helped to finish
NEW_ITEM_ANSWERS = 20  # an item with fewer is new
JUST_ANSWERED = 2  # latest answers, whose items come again only if no other qualifies


class Lessons:
    def __init__(self, candidates: Candidates, policy: StatusPolicy) -> None:
        self._candidates, self._policy, self._state = candidates, policy, candidates.student.state
        strict = "recent" in candidates.request.model_fields_set
        self._usable = candidates.fresh if strict else candidates.allowed
        self._passed_over = set(candidates.recent.tolist() if strict else ())
        # The path ignores `recent`, so that a prerequisite with no item for now still comes first.
        self.path = LearningPath(candidates.skills(), candidates.goals(), self._state, policy)

    def learn(self) -> list[Recommendation]:
        lessons = self._lessons() if self.path.skills else self._new_cards()
        reviews, answers = chain(self._reviews(), self._shaky()), self._state.answers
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
        is_review = self._candidates.request.strategy == "review"
        if next(self._due_cards(), None) is not None:
            return "all_recent"
        if not self._candidates.allowed.any() or not (is_review or self.path.skills):
            return self._candidates.empty_reason()
        if self.path.reviews() or (not is_review and any(self.path.lessons())):
            return "all_recent"
        return "nothing_due" if is_review else "all_mastered"

    def _distinct(
        self, offered: Iterator[Recommendation], chosen: list[Recommendation]
    ) -> Iterator[Recommendation]:
        return (item for item in offered if not self._candidates.repeats(item.item_id, chosen))

    def _lessons(self) -> Iterator[Recommendation]:
        """Yields the path's items, with those just answered last.

        So a few skills that have one item each take turns, and no item is drilled.
        """
        latest = self._candidates.catalogue.ids(self._state.latest_items(JUST_ANSWERED))
        put_off = []
        ahead = self.path.ahead() if self._candidates.request.max_per_skill else ()
        for item in self._items(chain(self.path.lessons(), ahead)):
            if item.item_id in latest:
                put_off.append(item)
            else:
                yield item
        yield from (item for item in put_off if item.item_id != latest[-1])
        if put_off:
            yield from islice(
                (i for i in self._items(self.path.known()) if i.item_id != latest[-1]), 1
            )
        yield from put_off

    def _new_cards(self) -> Iterator[Recommendation]:
        """Yields the items that the student has not met, or else any, nearest the target first."""
        candidates = self._candidates
        yield from nearest_target(candidates, candidates.fresh & ~candidates.met())
        yield from nearest_target(candidates)

    def _reviews(self) -> Iterator[Recommendation]:
        """Yields an item of each skill that is due and a card in turn, round after round."""
        sources = [self._cards(), *(self._items([step]) for step in self.path.reviews())]
        for source in sources:
            for item in islice(source, 1):
                sources.append(source)
                yield item

    def _shaky(self) -> Iterator[Recommendation]:
        """Fills a turn for reviews when none is due, as long as there is something to learn."""
        if self._policy.settings.reviews and any(self.path.lessons()):
            yield from islice(self._items(self.path.shaky()), 1)

    def _due_cards(self) -> Iterator[int]:
        due = due_cards(self._state, self._candidates.predictor.live, self._policy)
        return filter(self._candidates.allows_card, due)

    def _cards(self) -> Iterator[Recommendation]:
        candidates = self._candidates
        offered = (row for row in self._due_cards() if row not in self._passed_over)
        while rows := list(islice(offered, candidates.request.k)):
            for row, chance in zip(rows, candidates.predict(np.array(rows, np.int32)), strict=True):
                yield candidates.recommendation(row, chance, "review", None)

    def _items(self, steps: Iterable[Step]) -> Iterator[Recommendation]:
        seen_skills = set()
        for step in steps:
            if step.skill not in seen_skills:
                seen_skills.add(step.skill)
                yield from self._ranked(step)

    def _ranked(self, step: Step) -> Iterator[Recommendation]:
        """Yields a skill's items: those nearest the target, then recent ones, the oldest first."""
        candidates, request = self._candidates, self._candidates.request
        catalogue, needs_easiest = candidates.catalogue, self.path.needs_easiest_items(step.skill)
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
        distance = np.abs(probabilities[: len(fresh)] - self._target_for(step, probabilities))
        distance += MULTI_SKILL_PENALTY * self._needs_other_skills(fresh, step.skill)
        if self.path.needs_harder_item(step.skill):
            distance += item_estimates(candidates.predictor.live, fresh).margin >= EASIEST_MARGIN
        order = [*np.argsort(distance, kind="stable").tolist(), *range(len(fresh), len(rows))]
        new = None if needs_easiest else self._new_item(fresh, step.skill)
        for place in order if new is None else [new, *order]:
            reason = "new_item" if place == new else step.reason
            yield candidates.recommendation(
                rows[place], probabilities[place], reason, step.skill, step.needed_by
            )

    def _needs_other_skills(self, rows: np.ndarray, skill: SkillId) -> np.ndarray:
        """Marks the items that have another skill, unless that is mastered and so just reviewed."""
        needs = self._candidates.predictor.live.column("skills", rows) > 1
        catalogue, usable = self._candidates.catalogue, self.path.mastered | {skill}
        needs[needs] = [
            not usable.issuperset(catalogue[i].skill_ids) for i in catalogue.ids(rows[needs])
        ]
        return needs

    def _target_for(self, step: Step, probabilities: np.ndarray) -> float:
        """Returns the chance of success to aim for.

        By default it is at least the skill's median, since ever harder items would hold a good
        student's level down at the target. After mistakes, a student who would reach the target on
        the median item is helped to finish, and one who would not cannot finish on easier ones.
        """
        request = self._candidates.request
        if self.path.needs_easiest_items(step.skill):
            return 1.0
        if "target" in request.model_fields_set:
            return request.target
        median, level = float(np.median(probabilities)), self.path.progress(step.skill)
        if level and step.reason != "review":
            if median >= request.target:
                return float(np.quantile(probabilities, EASIER_QUANTILE))
            if level.level >= self._policy.settings.review_threshold:
                return median
        return max(request.target, median)

    def _new_item(self, rows: np.ndarray, skill: SkillId) -> int | None:
        """Returns the place of the least answered item, if it is new and this is a turn for one."""
        turn = f"{self._candidates.student.id} {self._state.answers} {skill.name}"
        is_turn = stable_hashes([turn])[0] / 2**64 < self._policy.settings.new_item_share
        if not (len(rows) and self._state.answers and is_turn):
            return None
        answers = answer_counts(self._candidates.predictor.live, rows)
        return int(answers.argmin()) if answers.min() < NEW_ITEM_ANSWERS else None
