import csv
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tutortrace.serving.service.evaluation.groups import group_figures
from tutortrace.serving.service.evaluation.scoring import Scored

EVALUATE = "evaluate", "log.csv", "--model", "baseline", "--groups", "groups.csv"


@pytest.fixture(autouse=True)
def _log(_apart):
    """Students 0 to 9 are far stronger than the rest."""
    random = np.random.default_rng(0)
    rows = [
        f"{student},q{item},{int(random.random() < (0.9 if student < 10 else 0.3))}"
        for student in range(24)
        for item in range(10)
    ]
    Path("log.csv").write_text("\n".join(["student_id,item_id,correct", *rows]))


def test_each_group_is_scored_on_its_own_students_answers(site):
    members = {"strong": range(10), "tiny": [9, 10], "weak": range(10, 21), "absent": [99]}
    rows = [f"{student},{group}" for group in members for student in members[group]]
    Path("groups.csv").write_text("\n".join(["User ID,set", *rows, "21,"]))
    reply = site.json(*EVALUATE, "--predictions", "all.csv")
    groups = {group["group"]: group for group in reply["groups"]}
    assert list(groups) == ["absent", "strong", "tiny", "weak", None] and reply["count"] == 240
    assert (groups["absent"]["students"], groups.pop("absent")["auc"]) == (0, None)
    predictions = list(csv.DictReader(Path("all.csv").read_text().splitlines()))
    for name, group in groups.items():
        students = members.get(name, [21, 22, 23])
        own = [row for row in predictions if int(row["student_id"]) in students]
        correct, chance = np.array([(r["correct"], r["probability"]) for r in own], float).T
        assert (group["students"], group["count"]) == (len(students), len(own))
        assert group["auc"] == pytest.approx(roc_auc_score(correct, chance))
        assert group["bias"] == pytest.approx(np.mean(chance - correct), abs=1e-6)
        assert (group["auc_interval"] is None) == (len(students) < 5)
    low, high = groups["weak"]["auc_interval"]
    assert low < groups["weak"]["auc"] < high
    printed = site.run(*EVALUATE)
    assert "\n(no group) " in printed.out and "too few to tell" in printed.out
    assert "of the log: '99'." in printed.err and "groups.csv: '21', '22', '23'." in printed.err


def test_files_that_do_not_fit_the_log(site):
    for text, message in {
        "student_id,group\nada,a": "No student of groups.csv is in the log",
        "student_id,group\n1,a\n2.0,a": "the id '2.0' where the log has '2'",
        "student_id,group\n1,a\n,a": "line 3: student_id is empty",
        "student_id,group\n1,": "'group' is empty",
        "student_id\n1": "no column of groups",
        "student_id,year,school\n1,7,north": "--group-by COLUMN",
    }.items():
        Path("groups.csv").write_text(text)
        assert message in site.refusal(*EVALUATE)
    assert site.json(*EVALUATE, "--group-by", "school")["groups"][0]["group"] == "north"
    assert "an input" in site.refusal(*EVALUATE, "--predictions", "groups.csv")


def test_intervals_allow_for_what_a_students_answers_have_in_common(monkeypatch):
    """The model is calibrated over all students, and errs for each. Each interval must hold 0."""
    monkeypatch.setattr("tutortrace.serving.service.evaluation.groups.RESAMPLES", 60)
    random, student, held = np.random.default_rng(0), np.repeat(np.arange(8), 100), []
    for _ in range(80):
        chance = random.uniform(0.3, 0.7, len(student))
        correct = random.random(len(student)) < chance + random.uniform(-0.3, 0.3, 8)[student]
        figures = group_figures("", Scored(student, student, student, correct, correct, chance))
        (low, high), (least_ece, _) = figures.bias_interval, figures.ece_interval
        held.append((low < 0 < high, least_ece == 0, high - low < 0.4))
    assert np.mean(held, axis=0).min() > 0.88
