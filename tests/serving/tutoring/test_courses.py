"""A student's courses stay apart: in replies, in files, and in what the network sees."""

from pathlib import Path

import numpy as np
import pytest

from tests.serving.model.test_replay import replayed
from tests.support.api import T0, Api, answer
from tests.support.replays import evaluated, in_replay_order, read_log
from tutortrace.local import Interaction, Item, LocalModel


@pytest.fixture
def api(api):
    courses = {"m": "maths", "s": "spanish", "n": None}
    api.catalogue(
        *(
            {"item_id": f"{key}{n}", "skills": ["numbers"], "course": name}
            for key, name in courses.items()
            for n in range(4)
        )
    )
    api.record(
        *(
            answer(item=f"{key}{n}", correct=key == "m", timestamp=T0 + n)
            for key in "ms"
            for n in range(4)
        )
    )
    return api


def test_one_name_in_two_courses_is_two_skills(api):
    skills = api.read("mastery", student_id="ada", at=T0)["skills"]
    assert [(s["course"], s["status"]) for s in skills] == [
        (None, "unseen"),
        ("maths", "mastered"),
        ("spanish", "struggling"),
    ]
    assert api.read("mastery", student_id="ada", at=T0, course="maths")["skills"] == skills[1:2]
    asked = {"student_id": "ada", "skill": "numbers"}
    assert api.get("/v1/mastery/history", params=asked).json()["code"] == "ambiguous_skill"
    assert api.read("mastery/history", **asked, course="spanish")["points"][-1]["level"] < 0.35
    assert set(api.similar("m0")) == {"m1", "m2", "m3"}


def test_lists_and_choices_take_a_course(api):
    for route in ("items", "items/statistics"):
        assert {item["item_id"][0] for item in api.read(route, course="maths")["items"]} == {"m"}
    for strategy in ("target", "learn", "placement"):
        request = {"student_id": "ada", "strategy": strategy, "course": "spanish", "recent": 0}
        assert {item["course"] for item in api.submit("recommend", **request)["items"]} == {
            "spanish"
        }
    assert api.similar("m0", course="spanish") == {}
    assert [r["course"] for r in api.read("reviews", student_id="ada")["reviews"]] == ["maths"]
    assert api.read("reviews", student_id="ada", course="spanish")["reviews"] == []


def test_a_course_without_skills_of_its_own_takes_the_shared_ones(api):
    skills = [
        {"skill": "numbers", "name": "Shared"},
        {"skill": "numbers", "name": "Números", "course": "spanish"},
    ]
    api.submit("skills", skills=skills)
    first = api.read("skills", limit=2)
    listed = first["skills"] + api.read("skills", cursor=first["next_cursor"])["skills"]
    assert [(s["course"], s["name"]) for s in listed] == [
        (None, "Shared"),
        ("maths", "Shared"),
        ("spanish", "Números"),
    ]


def test_the_flag_gives_a_course_to_what_names_none(store):
    Path("log.csv").write_text("student,item,correct,course\ns,a,1,\ns,b,1,own\n")
    Path("items.csv").write_text("item_id,skills\nc,x\n")
    Path("skills.csv").write_text("skill,name\nx,Ex\n")
    store.run(
        "import", "log.csv", "--items", "items.csv", "--skills", "skills.csv", "--course", "Y7"
    )
    with Api(store) as api:
        assert [item["course"] for item in api.read("items")["items"]] == ["Y7", "own", "Y7"]
        assert [(s["course"], s["name"]) for s in api.read("skills")["skills"]] == [("Y7", "Ex")]


def test_with_courses_the_api_equals_evaluate_and_a_local_model(store, course):
    """Groups span the two courses, since the items are dealt to them in turn."""
    store.run("models", "add", course / "model", "--promote")
    answers = [
        row | {"student_id": "newcomer"}
        for row in read_log(course / "answers.csv")
        if row["student_id"] == "sim-student-1"
    ]
    items = [Item(item_id=f"sim-item-{n}", course="ab"[n % 2]) for n in range(60)]
    with Api(store) as api:
        api.catalogue(*(item.model_dump(exclude_unset=True) for item in items))
        predicted = replayed([api], in_replay_order(answers))
        np.testing.assert_allclose(predicted, evaluated(store, answers, "1"), atol=1e-4)
        asked, at = ["sim-item-1", "sim-item-2"], answers[-1]["timestamp"] + 9000
        local = LocalModel(course / "model", items=items).predict(
            [Interaction(**a) for a in answers], asked, at=at
        )
        assert local == pytest.approx(api.predict("newcomer", *asked, at=at), abs=1e-4)


def test_answers_in_one_course_place_nobody_in_another(store):
    with Api(store) as api:
        api.catalogue(*({"item_id": f"{c}{n}", "course": c} for c in "ab" for n in range(20)))
        api.record(*(answer("ada", f"a{n}") for n in range(12)))
        replies = [
            api.submit("recommend", student_id="ada", strategy="placement", course=c) for c in "ab"
        ]
    assert [reply["placed"] for reply in replies] == [True, False]
