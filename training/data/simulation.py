"""A simulated course, in which students learn with practice and forget with time."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tutortrace.schemas.clock import DAY_MS
from tutortrace.schemas.errors import TutorTraceError
from tutortrace.serving.files.writing.outputs import replacing

SKILLS = {  # each with its topic and the wording of its items
    "addition": ("arithmetic", "Add {} and {}."),
    "subtraction": ("arithmetic", "Take {} away from {}."),
    "multiplication": ("arithmetic", "Multiply {} by {}."),
    "division": ("arithmetic", "Share {} sweets among {} children."),
    "fractions": ("proportion", "Simplify the fraction {}/{}."),
    "percentages": ("proportion", "Find {} percent of {}."),
    "ratios": ("proportion", "Write the ratio {} to {} in lowest terms."),
    "perimeter": ("geometry", "Find the perimeter of a rectangle {} by {}."),
    "area": ("geometry", "Find the area of a triangle of base {} and height {}."),
    "angles": ("geometry", "Two angles of a triangle are {} and {} degrees. Find the third."),
}
PREREQUISITES = {
    "subtraction": ["addition"],
    "multiplication": ["addition"],
    "division": ["subtraction", "multiplication"],
    "fractions": ["division"],
    "percentages": ["fractions"],
    "ratios": ["fractions"],
    "perimeter": ["addition"],
    "area": ["multiplication", "perimeter"],
    "angles": ["subtraction"],
}
PAGE = 3  # items in a bundle, which are sometimes asked together
OPENING = 1_704_099_600_000  # 2024-01-01, 09:00 UTC
LEARNING, HALF_LIFE_DAYS = 0.22, 10.0  # logits gained by one answer, and how fast they fade
CLASS_SIZE = 5000  # students simulated at once
ANSWERS_FILE, ITEMS_FILE, SKILLS_FILE = "answers.csv", "items.csv", "skills.csv"


@dataclass(frozen=True)
class Course:
    skill: np.ndarray
    second_skill: np.ndarray  # equal to `skill` where an item has one only
    steps: np.ndarray
    difficulty: np.ndarray

    @classmethod
    def draw(cls, items: int, random: np.random.Generator) -> "Course":
        skill = np.arange(items) // PAGE % len(SKILLS)
        second = np.where(random.random(items) < 0.25, np.maximum(skill - 1, 0), skill)
        steps = random.integers(1, 4, items)
        difficulty = 0.5 * (steps - 2) + 0.08 * skill + random.normal(-0.3, 0.7, items)
        return cls(skill, second, steps, difficulty)


def simulate(folder: Path, *, students: int, answers: int, items: int, seed: int) -> int:
    """Writes a log, its items and skills. `answers` is a student's average. Gives their total."""
    if items < PAGE * len(SKILLS):
        raise TutorTraceError(f"The simulated course needs at least {PAGE * len(SKILLS)} items.")
    for name in (ANSWERS_FILE, ITEMS_FILE):
        if (folder / name).exists() and b"sim-item-" not in _head(folder / name):
            raise TutorTraceError(f"{folder / name} exists, and is not a simulated file.")
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(seed)
    course = Course.draw(items, random)
    _write_items(folder / ITEMS_FILE, course, random)
    _write_skills(folder / SKILLS_FILE)
    total = 0
    with replacing(folder / ANSWERS_FILE) as partial, partial.open("w", newline="") as file:
        file.write("student_id,item_id,correct,timestamp,elapsed_ms,saw_explanation,group_id\n")
        for first in range(0, students, CLASS_SIZE):
            rows = _study(course, min(CLASS_SIZE, students - first), answers, random)
            total += len(rows)
            file.writelines(
                f"sim-student-{first + student},sim-item-{item},{correct},{moment},{elapsed},"
                f"{explained},{f'page-{page}' if page else ''}\n"
                for student, item, correct, moment, elapsed, explained, page in rows.tolist()
            )
    return total


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(300)


def _write_skills(path: Path) -> None:
    """The file is always the same, so one that is there is either this or the user's own."""
    rows = (f"{s},{s.capitalize()},{';'.join(PREREQUISITES.get(s, ()))}\n" for s in SKILLS)
    if not path.exists():
        path.write_text("".join(["skill,name,prerequisites\n", *rows]))


def _write_items(path: Path, course: Course, random: np.random.Generator) -> None:
    names = list(SKILLS)
    with replacing(path) as partial, partial.open("w", newline="") as file:
        writer = csv.writer(file)
        header = "item_id skills topic bundle text parts feature.steps feature.format"
        writer.writerow(header.split())
        for item, steps in enumerate(course.steps.tolist()):
            skills = dict.fromkeys(names[s[item]] for s in (course.skill, course.second_skill))
            topic, wording = SKILLS[names[course.skill[item]]]
            parts = [{"shown_as": random.choice(["digits", "picture"])} for _ in range(steps)]
            writer.writerow(
                [
                    *(f"sim-item-{item}", ";".join(skills), topic, f"sim-bundle-{item // PAGE}"),
                    wording.format(*random.integers(2, 90, 2)),
                    *(json.dumps(parts), steps, random.choice(["choice", "typed"])),
                ]
            )


def _study(course: Course, students: int, answers: int, random: np.random.Generator) -> np.ndarray:
    """Every student takes one turn at a time: a single item, or a whole bundle as a group."""
    everyone, bundles = np.arange(students), len(course.skill) // PAGE
    talent = random.normal(0, 0.8, (students, 1)) + random.normal(0, 0.6, (students, len(SKILLS)))
    learned = np.zeros_like(talent)
    left = np.maximum(1, answers * random.uniform(0.2, 1.8, students)).astype(int)
    now = OPENING + random.integers(30 * DAY_MS, size=students)
    skill = random.integers(len(SKILLS), size=students)
    break_chance = min(0.08, 30 / answers)  # so that the longest history still ends in the past
    rows = []
    for turn in range(1, left.max() + 1):
        rest = random.random(students) < break_chance
        pause = random.exponential(np.where(rest, 4 * DAY_MS, 5000)).astype(np.int64)
        now = now + pause
        learned *= 0.5 ** (pause / (HALF_LIFE_DAYS * DAY_MS))[:, None]
        moves_on = rest | (random.random(students) < 0.2)
        skill = np.where(moves_on, random.integers(len(SKILLS), size=students), skill)
        bundle = skill + len(SKILLS) * random.integers((bundles - skill - 1) // len(SKILLS) + 1)
        grouped = random.random(students) < 0.12
        offset = np.where(grouped, 0, random.integers(PAGE, size=students))
        known = talent + learned  # a group is answered with what was known when it was shown
        for place in range(PAGE):
            who = everyone[(left > 0) & (grouped | (place == 0))]
            item = bundle[who] * PAGE + offset[who] + place
            skills = course.skill[item], course.second_skill[item]
            edge = (known[who, skills[0]] + known[who, skills[1]]) / 2 - course.difficulty[item]
            correct = random.random(len(who)) < 0.1 + 0.87 / (1 + np.exp(-edge))
            elapsed = (
                20_000 * random.lognormal(np.where(correct, 0, 0.3) - 0.1 * edge, 0.4)
            ).astype(np.int64)
            explained = random.random(len(who)) < np.where(correct, 0.1, 0.6)
            now[who] += elapsed
            left[who] -= 1
            for practised in skills:
                room = np.maximum(0, 1 - learned[who, practised] / 3)
                learned[who, practised] += LEARNING / 2 * (1 + explained) * room
            columns = (
                who,
                item,
                correct,
                now[who],
                elapsed,
                explained,
                np.where(grouped[who], turn, 0),
            )
            rows.append(np.column_stack(columns))
    table = np.concatenate(rows)
    return table[np.argsort(table[:, 0], kind="stable")]
