"""Simulated students under `learn`, `target` and a fixed order, and how often intervals hold."""

from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.harness import report
from benchmarks.tutoring.classroom import Classroom
from tutortrace.schemas.clock import DAY_MS
from tutortrace.schemas.records import Answer, Item
from tutortrace.serving.model.students.state import Student
from tutortrace.serving.tutoring.lessons import Lessons
from tutortrace.serving.tutoring.mastery import MasteryScorer, representatives
from tutortrace.serving.tutoring.recommender import nearest_target
from tutortrace.training.data import learners
from tutortrace.training.data.learners import NAMES, Learner
from tutortrace.training.data.simulation import OPENING, PREREQUISITES, Course

# `learn` was tuned on all but "sudden", and in other courses than these.
RULES = {
    "gradual": Learner,
    "sudden": learners.SuddenLearner,
    "challenged": learners.ChallengedLearner,
    "independent": learners.IndependentLearner,
}
COURSES = (1, 3, 4)  # seeds
ITEMS, EARLIER_STUDENTS, STUDENTS = 300, 150, 16  # in each course
DAILY, MOST = 20, 800  # answers
BLOCK = 15  # items of one skill in a row, in the fixed order
RETAINED_DAYS, RETAINED = 7, 0.7  # the true chance that every skill must have after a week away

Strategy = Callable[[Student, int], int]  # gives an item's number


class School:
    """A course whose earlier students took its skills in no order, with breaks of some days."""

    def __init__(self, rule: type[Learner], seed: int) -> None:
        self.rule, self.seed, random = rule, seed, np.random.default_rng(seed)
        self.course = course = Course.draw(ITEMS, random)
        pairs = enumerate(zip(course.skill, course.second_skill, strict=True))
        items = [Item(item_id=str(n), skills=[NAMES[s] for s in {*pair}]) for n, pair in pairs]
        self.by_skill = [np.flatnonzero(course.skill == skill) for skill in range(len(NAMES))]
        earlier = [list(self._wander(self.learner(-1 - n))) for n in range(EARLIER_STUDENTS)]
        self.room = Classroom(items, earlier, PREREQUISITES)
        self.layout = representatives(self.room.catalogue, sorted(self.room.catalogue.skills))
        self.scored = [*map(int, self.room.catalogue.ids(self.layout.rows))]

    def learner(self, number: int) -> Learner:
        return self.rule(self.course, np.random.default_rng([self.seed, number + 10**6]))

    def _wander(self, learner: Learner) -> Iterator[Answer]:
        at, random = OPENING, learner.random
        for _ in range(15):
            at += int(DAY_MS * random.lognormal(0.5, 1))
            for skill in random.integers(len(NAMES), size=3):
                for item in random.choice(self.by_skill[skill], 7).tolist():
                    at += 30_000
                    yield Answer(str(item), learner.answer(item, at), None, at)

    def target(self, student: Student, at: int) -> int:
        return int(nearest_target(self.room.candidates(student, at))[0].item_id)

    def learn(self, student: Student, at: int) -> int:
        """A day on which nothing is left to learn is filled by `target`."""
        room = self.room
        candidates = room.candidates(student, at, strategy="learn")
        lessons = Lessons(candidates, room.policy(at)).learn()
        return int(lessons[0].item_id) if lessons else self.target(student, at)

    def fixed_order(self, student: Student, at: int) -> int:
        """Goes through the syllabus, prerequisites first, and then again."""
        block, place = divmod(student.state.answers, BLOCK)
        lap, skill = divmod(block, len(NAMES))
        return int(np.take(self.by_skill[skill], lap * BLOCK + place, mode="wrap"))

    def teach(self, learner: Learner, strategy: Strategy) -> Iterator[tuple[Student, int]]:
        """Yields the student and the time after each answer."""
        student = self.room.newcomer()
        for turn in range(MOST):
            at = OPENING + turn // DAILY * DAY_MS + turn % DAILY * 30_000
            item = strategy(student, at)
            answer = Answer(str(item), learner.answer(item, at), None, at)
            student = self.room.after(student, answer)
            yield student, at

    def truth(self, learner: Learner, at: int) -> np.ndarray:
        return self.layout.means(learner.chances(at)[self.scored])

    def answers_needed(self, strategy: Strategy, students: int) -> np.ndarray:
        needed = np.full(students, MOST)
        for number in range(students):
            learner = self.learner(number)
            for student, at in self.teach(learner, strategy):
                if self.truth(learner, at + RETAINED_DAYS * DAY_MS).min() >= RETAINED:
                    needed[number] = student.state.answers
                    break
        return needed

    def covered(self, students: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns whether each interval held the truth, and the answers in its skill."""
        room, rows = self.room, []
        scorer = MasteryScorer(room.predictor, room.catalogue, room.catalogue.skills)
        for number in range(students):
            learner = self.learner(number)
            strategy = self.fixed_order if number % 2 else self.learn
            for student, at in islice(self.teach(learner, strategy), 6, 200, 17):
                skills = scorer.score(student.state, room.policy(at))
                truths = zip(skills, self.truth(learner, at), strict=True)
                rows += [(s["low"] <= truth <= s["high"], s["attempts"]) for s, truth in truths]
        held, attempts = np.array(rows).T
        return held, attempts


def run(folder: Path) -> None:
    for name, rule in (RULES | {"fixed": learners.FixedLearner}).items():
        schools = [School(rule, seed) for seed in COURSES]
        held, attempts = np.concatenate([school.covered(STUDENTS) for school in schools], axis=1)
        detail = (
            f"practised {held[attempts > 0].mean():.3f}, unseen {held[attempts == 0].mean():.3f}"
        )
        report(f"{name}: share of 90% intervals that hold the truth", held.mean(), detail)
        if name in RULES:
            compare(schools)


def compare(schools: list[School]) -> None:
    def needed(strategy: str) -> np.ndarray:
        return np.concatenate([s.answers_needed(getattr(s, strategy), STUDENTS) for s in schools])

    ours = needed("learn")
    for rival in ("target", "fixed_order"):
        theirs = needed(rival)
        ratio = ours.mean() / theirs.mean()
        error = np.std(ours - ratio * theirs, ddof=1) / np.sqrt(len(ours)) / theirs.mean()
        detail = f"standard error {error:.2f}; {ours.mean():.0f} and {theirs.mean():.0f}; "
        detail += f"{(ours == MOST).sum()} and {(theirs == MOST).sum()} stopped at {MOST}"
        report(f"  answers under learn / under {rival}", ratio, detail, most=0.8)
