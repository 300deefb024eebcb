"""`POST /v1/forecast`."""

import numpy as np
import pytest

from tests.serving.tutoring.conftest import Pupil
from tests.support.api import T0, Api, answer
from tutortrace.serving.service import forecasting

QUIZ = [f"{skill}-{n}" for n in range(4, 8) for skill in "abc"]


def forecast(api, student, items=QUIZ, **options):
    options = {"at": Pupil(api).at + 3_600_000} | options
    return api.submit("forecast", student_id=student, item_ids=items, **options)["students"][0]


def test_a_forecast_follows_the_marks_and_names_the_weak_skill(site, school):
    for name, marks in {"strong": "111", "mixed": "101", "weak": "000"}.items():
        pupil = Pupil(school, name)
        for n in range(4):
            for skill, mark in zip("abc", marks, strict=True):
                pupil.answer(f"{skill}-{n}", mark == "1")
    strong, mixed, weak = (forecast(school, name) for name in ("strong", "mixed", "weak"))
    assert strong["p_pass"] > 0.85 > mixed["p_pass"] > 0.15 > weak["p_pass"] > 0
    assert all(f["low"] < f["expected"] < f["high"] for f in (strong, mixed, weak))
    gains = {entry["skill"]: entry["gain"] for entry in mixed["practise"]}
    assert next(iter(gains)) == "b" and 1 / 3 > gains["b"] > gains["a"] > 0
    chances = [forecast(school, "mixed", pass_mark=m)["p_pass"] for m in (0, 0.49, 0.5, 0.51, 1)]
    assert 1 == chances[0] > chances[1] == chances[2] > chances[3] > chances[4]
    with Api(site) as other:
        assert forecast(other, "mixed") == mixed


def test_the_interval_allows_for_doubt_about_a_newcomer_and_about_new_items(school):
    """Luck alone would give 24 items an interval of 0.33 at the most."""
    items = [f"{skill}-{n}" for skill in "abc" for n in range(8)]
    known = forecast(school, "newcomer", items)
    assert known["high"] - known["low"] > 0.42
    new = [f"new-{n}" for n in range(24)]
    school.catalogue(*({"item_id": i, "skills": ["new"]} for i in new))
    widths = [(f := forecast(school, "s1", i))["high"] - f["low"] for i in (items, new)]
    assert widths[1] > widths[0] + 0.1


def test_partial_credit_narrows_the_interval(school):
    for n in range(24):
        item, moment = f"{'abc'[n % 3]}-{n // 3 % 4}", T0 + 60_000 * n
        steady = answer("steady", item, False, score=0.75, timestamp=moment)
        school.record(steady, answer("all-or-none", item, n % 4 > 0, timestamp=moment))
    steady, other = (forecast(school, name) for name in ("steady", "all-or-none"))
    assert steady["high"] - steady["low"] < 0.6 * (other["high"] - other["low"])


@pytest.mark.parametrize("is_trained", [False, True])
def test_it_agrees_with_predictions_for_one_item_and_for_a_taker_of_quizzes(
    site, stored_model, is_trained
):
    site.run("models", "add", stored_model, *["--promote"] * is_trained)
    items = [f"sim-item-{n}" for n in range(30)]
    with Api(site) as api:
        for student in range(12):
            marks = np.random.default_rng(student).random(30) < 0.6
            group = {"group_id": "quiz"} if student else {}
            api.record(
                *(
                    answer(student, i, bool(m), timestamp=T0, **group)
                    for i, m in zip(items, marks, strict=True)
                )
            )
        for student, asked in (("0", items[:1]), ("0", items[:1] * 3), ("1", items[:20])):
            mean = np.mean(api.predict(student, *asked, at=T0 + 1))
            assert forecast(api, student, asked, at=T0 + 1)["expected"] == pytest.approx(
                mean, abs=0.015
            )


def test_a_class_comes_in_pages_with_the_forecasts_of_its_students(school, monkeypatch):
    members = [f"s{n}" for n in range(30)]
    school.submit("classes", classes=[{"class_id": "7b", "add": members, "names": {"s1": "Una"}}])
    items = [f"{skill}-{n}" for skill in ("easy", "a", "b", "c", "hard") for n in range(10)]
    reply = school.submit("forecast", class_id="7b", item_ids=items, at=T0)
    assert [s["student_id"] for s in reply["students"]] == sorted(members)
    assert reply["students"][1] == forecast(school, "s1", items, at=T0) | {"name": "Una"}
    assert (reply["next_cursor"], reply["unknown_items"][:2]) == (None, ["easy-8", "easy-9"])
    monkeypatch.setattr(forecasting, "PAGE_STUDENTS", 7)
    assert [s.student_id for s in school.typed.class_forecast("7b", ["a-1"])] == sorted(members)


def test_a_bad_request_is_refused(school):
    ada = {"student_id": "ada", "item_ids": ["a-1"]}
    for change in (
        {"item_ids": []},
        {"item_ids": ["a-1"] * 201},
        {"class_id": "7b"},
        {"student_id": None},
        {"pass_mark": 60},
        {"cursor": "a"},
    ):
        assert school.post("/v1/forecast", json=ada | change).status_code == 422, change
    assert school.post("/v1/forecast", json={"class_id": "x", "item_ids": ["a"]}).status_code == 404


def test_nobody_learns_during_a_test(school):
    Pupil(school).practise("a", "0000")
    chances = school.predict("ada", *QUIZ, at=Pupil(school).at + 3_600_000)
    test, practice = (forecast(school, "ada", grouped=g)["expected"] for g in (True, False))
    assert test == pytest.approx(np.mean(chances), abs=0.02) and practice != test
