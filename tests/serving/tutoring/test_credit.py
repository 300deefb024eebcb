"""The level, the prediction and an item's statistics all follow one credit."""

from pathlib import Path

import pytest

from tests.conftest import TINY
from tests.serving.files.conftest import CASES
from tests.support.api import T0, Api, answer
from tests.support.ledger import assert_consistent
from tests.support.postgres import on_both_databases

ITEMS = [f"q{n}" for n in range(20)]


@pytest.fixture(params=["baseline", "bundle"])
def tutor(request, site):
    if request.param == "bundle":
        site.run("models", "add", request.getfixturevalue("course") / "model", "--promote")
    with Api(site) as api:
        api.catalogue(*({"item_id": item, "skills": ["sums"]} for item in ITEMS))
        yield api


def practised(api, student, count, correct, **fields):
    times = (T0 + 60_000 * n for n in range(count))
    api.record(
        *(
            answer(student, q, correct, timestamp=t, **fields)
            for q, t in zip(ITEMS, times, strict=False)
        )
    )
    (skill,) = api.read("mastery", student_id=student, skill="sums", at=T0 + 60_000 * count)[
        "skills"
    ]
    return skill


def test_scores_and_hints_move_the_prediction_as_they_do_the_level(tutor):
    nearly = practised(tutor, "ada", 20, False, score=0.9)
    assert nearly["status"] == "mastered" and 0.7 < nearly["mastery"] < 0.97
    helped = practised(tutor, "bob", 12, True, hints=5)
    assert helped["status"] == "struggling" and helped["mastery"] < 0.55


def test_a_score_of_0_or_1_outranks_correct_until_that_is_amended(tutor):
    assert practised(tutor, "ada", 5, True, score=0.0)["status"] == "struggling"
    assert practised(tutor, "bob", 5, False, score=1.0)["status"] == "mastered"
    tutor.record(answer("cy", "q0", False, score=0.0, event_id="e"))
    assert tutor.typed.amend("cy", "e", correct=True).score == 1


@on_both_databases
def test_the_sums_follow_a_change_of_credit(api, store):
    api.record(*(answer(score=n / 7, hints=n, event_id=str(n), timestamp=T0 + n) for n in range(7)))
    api.typed.amend("ada", "3", score=0.1)
    api.typed.amend("ada", "4", void=True)
    assert_consistent(api.service)
    api.service.maintenance.relearn()
    assert store.json("db", "check")["ok"]


def test_an_essay_with_good_marks_is_not_too_hard(site):
    site.run("import", CASES / "partial_credit_too_hard.csv")
    with Api(site) as api:
        (essay,) = api.read("items/statistics", item_id="essay")["items"]
    assert essay["flags"] == [] and essay["discrimination"] > 0.5
    assert essay["mean_credit"] == pytest.approx(0.8, abs=0.05)


def test_a_shared_items_failures_are_not_blamed_on_a_skill_that_is_shown_alone(site):
    site.run("import", CASES / "two_skill_blame.csv")
    with Api(site, reviews=False) as api:
        skills = api.read("mastery", student_id="ana")["skills"]
    assert [(s["skill"], s["status"]) for s in skills] == [
        ("add", "mastered"),
        ("ratio", "struggling"),
    ]


def test_training_and_evaluate_take_the_credit(site, simulated):
    """With every mark halved, a model that learned `correct` would be badly calibrated."""
    header, *rows = (simulated / "answers.csv").read_text().splitlines()
    halved = [f"{header},hints", *(f"{row},2" for row in rows)]
    Path("hinted.csv").write_text("\n".join(halved))
    files = "hinted.csv", "--items", simulated / "items.csv"
    metrics = site.json("train", *files, "--config", TINY, "--out", "model")["metrics"]
    assert all(figures["ece"] < 0.1 for figures in metrics.values())
    assert metrics["test"]["auc"] > 0.6
