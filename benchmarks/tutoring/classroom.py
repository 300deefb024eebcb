"""The baseline and its tutoring in memory, for benchmarks that take many thousands of turns."""

import csv
import gzip
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.training.data import real
from tutortrace.schemas import clock
from tutortrace.schemas.records import Answer, Item
from tutortrace.schemas.stored import StoredAnswer
from tutortrace.schemas.tutoring import RecommendRequest, Skill
from tutortrace.serving.model.catalogue import Catalogue
from tutortrace.serving.model.features import estimates
from tutortrace.serving.model.features.history import History, numbered
from tutortrace.serving.model.inference.bundle import Bundle
from tutortrace.serving.model.inference.bundle_predictor import BundlePredictor
from tutortrace.serving.model.inference.loading import LoadedBundle
from tutortrace.serving.model.inference.predictor import Predictor
from tutortrace.serving.model.live.replay import FrozenReplay, LearningReplay
from tutortrace.serving.model.students.state import (
    StateSettings,
    Student,
    StudentState,
    advance,
    estimate,
)
from tutortrace.serving.settings import Settings
from tutortrace.serving.tutoring.candidates import Candidates
from tutortrace.serving.tutoring.status import StatusPolicy

Students = list[list[Answer]]
BY_TIME = ("algebra05", "forget_se")


def real_students(name: str) -> tuple[list[Item], Students, Students]:
    """Returns the items, and the students to learn from and to score.

    A log that was cut by time holds out every fifth student.
    """
    folder = real(f"by_time/{name}" if name in BY_TIME else name)
    with (folder / "items.csv").open(encoding="utf-8") as file:
        items = [
            Item(
                item_id=row["item_id"],
                skills=[*filter(None, row["skills"].split(";"))],
                topic=row.get("topic") or None,
            )
            for row in csv.DictReader(file)
        ]

    def read(*names: str) -> Students:
        students = defaultdict(list)
        for part in names:
            with gzip.open(folder / f"{part}.csv.gz", "rt") as file:
                for row in csv.DictReader(file):
                    students[row["student_id"]].append(_answer(row))
        return [students[student_id] for student_id in sorted(students)]

    if name not in BY_TIME:
        return items, read("train"), read("test")
    everyone = read("past", "future")
    return items, [s for n, s in enumerate(everyone) if n % 5], everyone[::5]


def _answer(row: dict[str, str]) -> Answer:
    time, elapsed = row.get("timestamp"), row.get("elapsed_ms")
    return Answer(
        row["item_id"],
        row["correct"] == "1",
        timestamp=(int(time) if time.isdecimal() else clock.from_iso(time)) if time else None,
        elapsed_ms=int(elapsed) if elapsed else None,
        group_id=row.get("group_id") or None,
    )


class Classroom:
    """The model learns from the earlier students, or is their bundle. It learns from no others."""

    def __init__(
        self,
        items: Sequence[Item],
        earlier: Students | Bundle,
        prerequisites: Mapping[str, list[str]] = {},
    ) -> None:
        skills = [Skill(skill=name, prerequisites=needs) for name, needs in prerequisites.items()]
        items = [*earlier.items().values()] if isinstance(earlier, Bundle) else items
        arrived = dict.fromkeys(skill for item in items for skill in item.skill_ids)
        catalogue = Catalogue(skill_order={skill: n for n, skill in enumerate(arrived)})
        self.catalogue, self.settings = (
            catalogue.with_items(items).updated(2, [], skills),
            Settings(),
        )
        shared = self.catalogue.rows, StateSettings.of(self.settings)
        self.predictor = (
            BundlePredictor(*shared, LoadedBundle.load("1", earlier))
            if isinstance(earlier, Bundle)
            else Predictor(*shared)
        )
        self.predictor.follow(self.catalogue)
        self.model, self._enrolled = self.predictor.live, 0
        if isinstance(earlier, Bundle):
            return
        item_ids, history = _history(earlier)
        replay = LearningReplay.of(self.model, item_ids, [history])
        history = replay.estimated(history)
        self.model.set_weight_evidence(replay.evidence(history).weights)
        self.earlier = _with_estimates(earlier, history)

    def estimated(self, students: Students) -> list[list[StoredAnswer]]:
        item_ids, history = _history(students)
        return _with_estimates(students, FrozenReplay.of(self.model, item_ids).estimated(history))

    def newcomer(self) -> Student:
        self._enrolled += 1
        return Student(self._enrolled)

    def advanced(self, state: StudentState, answer: StoredAnswer) -> StudentState:
        return advance(state, [answer], self.model, self.predictor.state_settings)

    def after(self, student: Student, answer: Answer) -> Student:
        rows = self.model.rows.find([answer.item_id])
        (packed,) = estimates.pack(
            estimate(student.state, rows, self.model, answer.timestamp or 0)[0]
        )
        return student._replace(state=self.advanced(student.state, StoredAnswer.of(answer, packed)))

    def predict(self, student: Student, item_ids: Sequence[str], at: int) -> list[float]:
        return self.predictor.predict(student.state, self.model.rows.find(item_ids), at=at).tolist()

    def policy(self, at: int) -> StatusPolicy:
        return StatusPolicy(self.settings, self.catalogue, at)

    def candidates(self, student: Student, at: int, **options: Any) -> Candidates:
        request = RecommendRequest(student_id="any", k=1, **options)
        recent = student.state.latest_items(request.recent)
        return Candidates(request, student, recent, at, self.predictor, self.catalogue)


def _history(students: Students) -> tuple[list[str], History]:
    numbers = numbered([answer.item_id for answers in students for answer in answers])
    history = History.joined([History.of(answers, numbers) for answers in students])
    return list(numbers), replace(history, position=np.arange(len(history)))


def _with_estimates(students: Students, history: History) -> list[list[StoredAnswer]]:
    packed = iter(estimates.pack(history.estimates))
    return [[StoredAnswer.of(answer, next(packed)) for answer in answers] for answers in students]


def samples_of(students: list[list[StoredAnswer]]) -> dict[str, list[tuple[object, ...]]]:
    """Returns each item's answers, the last student's first, as `samples.of_item` does."""
    samples = defaultdict(list)
    for answers in reversed(students):
        counts = len(answers), sum(answer.correct for answer in answers)
        for answer in reversed(answers):
            samples[answer.item_id].append(
                (answer.correct, None, answer.estimate, *counts, *[None] * 3)
            )
    return samples
