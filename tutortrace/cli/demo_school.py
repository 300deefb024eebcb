"""The demo's data: the simulated course, in classes, up to today, and with faults to find."""

import csv
import random
import shutil
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from string import ascii_lowercase

from tutortrace.schemas.classes import ClassUpdate
from tutortrace.schemas.clock import DAY_MS
from tutortrace.schemas.records import Interaction
from tutortrace.serving.scratch import scratch
from tutortrace.training.data import simulation

CLASSES, CLASS_SIZE, ANSWERS, ITEMS = 10, 28, 180, 120
RECENT_DAYS = 14  # the model is not trained on their answers
WRONG_KEY, LEAKED, RETIRED = "sim-item-13", "sim-item-18", "sim-item-100"
# For each answer, the chance that a student begins to guess without reading, and that they stop.
BEGINS_GUESSING, STOPS_GUESSING, LUCKY_GUESS = 0.01, 0.15, 0.2

Row = dict[str, str]


@dataclass(frozen=True)
class School:
    earlier: Path
    items: Path
    skills: Path
    classes: list[ClassUpdate]
    recent: list[Interaction]  # oldest first


def write_school(folder: Path, now: int) -> School:
    """The answers are the same all day, so that storing them again stores nothing twice."""
    today = now - now % DAY_MS
    items, skills = folder / simulation.ITEMS_FILE, folder / simulation.SKILLS_FILE
    with scratch(folder) as course:
        students = CLASSES * CLASS_SIZE
        simulation.simulate(course, students=students, answers=ANSWERS, items=ITEMS, seed=0)
        for path in (items, skills):
            shutil.copy(course / path.name, path)
        with (course / simulation.ANSWERS_FILE).open(newline="") as file:
            rows = _enrol(list(csv.DictReader(file)), today)
    rows.sort(key=lambda row: int(row["timestamp"]))
    cut = sum(int(row["timestamp"]) <= today - RECENT_DAYS * DAY_MS for row in rows)
    _write(folder / simulation.ANSWERS_FILE, rows[:cut])
    recent = [*map(_interaction, rows[cut:])]
    return School(folder / simulation.ANSWERS_FILE, items, skills, _classes(), recent)


def _student_id(group: int, seat: int) -> str:
    return f"sim-student-{ascii_lowercase[group]}{seat + 1:02}"


def _classes() -> list[ClassUpdate]:
    return [
        ClassUpdate(
            class_id=f"7{ascii_lowercase[group]}",
            add=[_student_id(group, seat) for seat in range(CLASS_SIZE)],
        )
        for group in range(CLASSES)
    ]


def _enrol(rows: list[Row], today: int) -> list[Row]:
    """Gives each student an id with a class's letter, and a history that ends in the last days."""
    rng, enrolled = random.Random(0), []
    for number, (_, answers) in enumerate(groupby(rows, key=lambda row: row["student_id"])):
        history, (group, seat) = list(answers), divmod(number, CLASS_SIZE)
        end = today - rng.randrange(5 * DAY_MS)
        _add_guessing(history, rng)
        shift = end - int(history[-1]["timestamp"])
        for row in history:
            row["student_id"] = _student_id(group, seat)
            row["timestamp"] = str(int(row["timestamp"]) + shift)
            if row["item_id"] == WRONG_KEY:
                row["correct"] = str(1 - int(row["correct"]))
        enrolled += history
    return enrolled


def _add_guessing(history: list[Row], rng: random.Random) -> None:
    """Adds spells of fast guessing, which a network can detect and the baseline cannot."""
    guessing, saved = False, 0
    for place, row in enumerate(history):
        if place >= len(history) - 10:  # a spell at the end would lower all the student's figures
            guessing = False
        elif rng.random() < (STOPS_GUESSING if guessing else BEGINS_GUESSING):
            guessing = not guessing
        if guessing:
            row["correct"] = str(int(rng.random() < LUCKY_GUESS))
            elapsed = rng.randrange(1000, 4000)
            saved += int(row["elapsed_ms"]) - elapsed
            row["elapsed_ms"] = str(elapsed)
        # A guess is also handed in sooner. Otherwise the pause before it would give it away.
        row["timestamp"] = str(int(row["timestamp"]) - saved)


def _interaction(row: Row) -> Interaction:
    """Returns a recent answer as an app would send it. By now, one item's solution has leaked."""
    return Interaction(
        student_id=row["student_id"],
        item_id=row["item_id"],
        correct=row["correct"] == "1" or row["item_id"] == LEAKED,
        timestamp=int(row["timestamp"]),
        elapsed_ms=int(row["elapsed_ms"]),
        saw_explanation=row["saw_explanation"] == "1",
        group_id=row["group_id"] or None,
    )


def _write(path: Path, rows: list[Row]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
