"""Follows docs/teachers.md with a simulated class."""

import csv
import re
import shlex
from pathlib import Path

import numpy as np

from tests.support.api import Api
from tests.support.programs import ROOT

STUDENTS = [f"s{number:02}@example.org" for number in range(90)]
SKILLS = ["area"] * 10 + ["ratios"] * 10
WRONG_KEY, WEAK = 4, 0  # a question; and a student who knows area and no ratios


def write_moodle_export():
    random = np.random.default_rng(0)
    ability = random.normal(0.7, 1.5, (len(STUDENTS), 1))
    right = random.logistic(size=(len(STUDENTS), len(SKILLS))) < ability
    right[WEAK] = [skill == "area" for skill in SKILLS]
    right[:, WRONG_KEY] = ~right[:, WRONG_KEY]
    with Path("grades.csv").open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.writer(file)
        questions = [f"Q. {number} /1.00" for number in range(1, len(SKILLS) + 1)]
        writer.writerow(["Email address", "Status", "Completed", "Grade/20.00", *questions])
        for student, marks in zip(STUDENTS, right.astype(int), strict=True):
            writer.writerow([student, "Finished", "3 June 2025  9:30 AM", marks.sum(), *marks])


def fill_in_skills():
    rows = list(csv.DictReader(Path("questions.csv").read_text().splitlines()))
    with Path("questions.csv").open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, rows[0].keys(), delimiter=";")
        writer.writeheader()
        for row in rows:
            writer.writerow(row | {"skills": SKILLS[int(row["item_id"].split()[-1]) - 1]})


def test_from_a_quiz_export_to_who_needs_help_and_which_key_is_wrong(site):
    page = (ROOT / "docs" / "teachers.md").read_text()
    *steps, key, serve = map(shlex.split, re.findall("^tutortrace (.*)", page, re.M))
    write_moodle_export()
    for step in steps:
        site.run(*step)
        if step[0] == "export":
            fill_in_skills()
    assert serve == ["serve"]
    with Api(site, auth=True) as api:
        api.headers["Authorization"] = f"Bearer {site.run(*key).out.strip()}"
        found = api.submit("mastery/batch", student_ids=STUDENTS)
        suspects = api.read("items/statistics", flag="suspect_key")["items"]
        console = api.get("/console").text
    status = {skill["skill"]: skill["status"] for skill in found["students"][WEAK]["skills"]}
    assert found["model_version"] == "baseline"
    assert status["ratios"] == "struggling" != status["area"]
    assert [item["item_id"] for item in suspects] == [f"Week 1 / Q. {WRONG_KEY + 1}"]
    assert all(f">{view}<" in console for view in re.findall(r"\| \*\*(.+?)\*\*", page))
