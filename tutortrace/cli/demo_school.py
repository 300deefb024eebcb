"""The demo's data: the simulated course, in classes, up to today, and with one wrong key."""

import csv
import random
import shutil
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from string import ascii_lowercase

from tutortrace.schemas.clock import DAY_MS
from tutortrace.serving.files.scratch import scratch
from tutortrace.training.data import simulation

CLASSES, CLASS_SIZE, ANSWERS, ITEMS = 10, 28, 180, 120
RECENT_DAYS = 14  # their answers came after the model was trained
WRONG_KEY = "sim-item-13"

Row = dict[str, str]


@dataclass(frozen=True)
class School:
    earlier: Path
    recent: Path
    items: Path
    skills: Path
    trained_at: int  # the moment that parts the earlier answers from the recent ones


def write_school(folder: Path, now: int) -> School:
    """The files are the same all day, so that importing them again stores nothing twice."""
    today = now - now % DAY_MS
    school = School(
        earlier=folder / simulation.ANSWERS_FILE,
        recent=folder / "recent.csv",
        items=folder / simulation.ITEMS_FILE,
        skills=folder / simulation.SKILLS_FILE,
        trained_at=today - RECENT_DAYS * DAY_MS,
    )
    with scratch(folder) as course:
        students = CLASSES * CLASS_SIZE
        simulation.simulate(course, students=students, answers=ANSWERS, items=ITEMS, seed=0)
        for path in (school.items, school.skills):
            shutil.copy(course / path.name, path)
        with (course / simulation.ANSWERS_FILE).open(newline="") as file:
            rows = _enrol(list(csv.DictReader(file)), today)
    _write(school.earlier, [row for row in rows if int(row["timestamp"]) <= school.trained_at])
    _write(school.recent, [row for row in rows if int(row["timestamp"]) > school.trained_at])
    return school


def _enrol(rows: list[Row], today: int) -> list[Row]:
    """Gives each student an id with a class's letter, and a history that ends in the last days."""
    chance, enrolled = random.Random(0), []
    for number, (_, answers) in enumerate(groupby(rows, key=lambda row: row["student_id"])):
        history, (group, seat) = list(answers), divmod(number, CLASS_SIZE)
        shift = today - chance.randrange(5 * DAY_MS) - int(history[-1]["timestamp"])
        for row in history:
            row["student_id"] = f"sim-student-{ascii_lowercase[group]}{seat + 1:02}"
            row["timestamp"] = str(int(row["timestamp"]) + shift)
            if row["item_id"] == WRONG_KEY:
                row["correct"] = str(1 - int(row["correct"]))
        enrolled += history
    return enrolled


def _write(path: Path, rows: list[Row]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
