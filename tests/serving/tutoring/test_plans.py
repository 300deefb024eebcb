"""Goals, sets of homework, easier items and a class's recommendations."""

from collections import Counter

import numpy as np
import pytest

from tests.serving.tutoring.conftest import Pupil
from tests.support.api import T0, answer


def chain(api):
    needs = {"hard": ["c"], "c": ["b"]}
    api.submit("skills", skills=[{"skill": s, "prerequisites": p} for s, p in needs.items()])


def test_a_goal_brings_its_prerequisites_and_nothing_else(school):
    chain(school)
    given = Pupil(school).follow("learn", 40, goal=["hard"])
    assert [*dict.fromkeys(item["skill"] for item in given)] == ["b", "c", "hard"]
    assert {(item["for_skill"], item["similarity"]) for item in given} == {("hard", None)}
    typo = school.post("/v1/recommend", json={"student_id": "ada", "goal": ["hard", "hrad"]})
    assert typo.status_code == 404 and "hrad" in typo.text


def test_a_presumed_skill_is_taught_if_it_is_the_goal_or_keeps_going_wrong(school):
    chain(school)
    (pupil := Pupil(school)).practise("c", "11111")
    pupil.practise("hard", "11111")
    assert pupil.skill("b")["presumed"]
    assert pupil.advice("learn", goal=["c"])["empty_reason"] == "all_mastered"
    assert pupil.advice("learn", goal=["b"])["items"][0]["skill"] == "b"
    pupil.practise("b", "01010101")
    assert pupil.skill("b")["status"] == "learning" and not pupil.skill("b")["presumed"]
    assert pupil.advice("learn", goal=["c"])["items"][0]["skill"] == "b"


def test_a_prerequisite_names_the_skill_that_needs_it(school):
    chain(school)
    (pupil := Pupil(school)).practise("c", "00")
    (item,) = pupil.advice("learn")["items"]
    assert (item["skill"], item["for_skill"]) == ("b", "c")


def test_homework_goes_on_along_the_path(school):
    chain(school)
    pupil = Pupil(school)
    items = pupil.advice("learn", k=10, goal=["hard"], max_per_skill=2)["items"]
    assert [item["skill"] for item in items] == ["b", "b", "c", "c", "hard", "hard"]
    for strategy in ("target", "placement", "learn"):
        items = pupil.advice(strategy, k=10, max_per_skill=2)["items"]
        assert set(Counter(item["skill"] for item in items).values()) == {2}


@pytest.mark.parametrize("strategy", ["target", "learn"])
def test_easier_items_are_easier_and_related_or_there_are_none(api, strategy):
    shares = {"sum-hard": 0.1, "sum-mid": 0.4, "sum-easy": 0.8, "sum-easiest": 0.95, "poem": 1}
    api.catalogue(
        *(
            {"item_id": i, "skills": ["sums"], "text": f"Add {n} and 7"}
            for n, i in enumerate(shares)
        ),
        {"item_id": "poem", "skills": ["poems"], "text": "Read the poem and name its metre"},
    )
    random = np.random.default_rng(0)
    api.record(
        *(
            answer(s, i, bool(random.random() < p), timestamp=T0)
            for s in range(60)
            for i, p in shares.items()
        )
    )

    def easier(item, **options):
        request = {"similar_to": item, "easier": True, "strategy": strategy, "recent": 0}
        return api.submit("recommend", student_id="ada", **request | options)

    api.record(answer("ada", "sum-mid", False))
    items, neighbours = easier("sum-mid")["items"], api.similar("sum-mid")
    assert "poem" in neighbours and {i["item_id"] for i in items} == {"sum-easy", "sum-easiest"}
    assert all(item["similarity"] == neighbours[item["item_id"]] for item in items)
    assert min(item["probability"] for item in items) > api.predict("ada", "sum-mid")[0]
    assert easier("sum-easiest")["empty_reason"] == "no_match"
    assert easier("sum-hard", skills=["poems"])["items"] == []


def test_a_class_gets_the_items_nearest_the_target_on_average(school):
    members = ["x", "y", "z"]
    school.submit("classes", classes=[{"class_id": "7b", "add": members}, {"class_id": "empty"}])
    school.record(*(answer(s, "a-0", s == "x") for s in "xy"), answer("z", "a-1"))
    items = school.typed.recommend(class_id="7b", k=100, at=T0).items
    item_ids, chances = [item.item_id for item in items], [item.probability for item in items]
    assert "a-0" not in item_ids and "a-1" in item_ids
    each = [school.predict(student, *item_ids, at=T0) for student in members]
    assert chances == pytest.approx(np.mean(each, axis=0), abs=1e-6)
    assert chances == sorted(chances, key=lambda chance: abs(chance - 0.7))
    assert school.typed.recommend(class_id="empty").empty_reason == "no_students"

    for route, body in (
        ("recommend", {"class_id": "7b", "strategy": "learn"}),
        ("recommend", {"class_id": "7b", "student_id": "x"}),
        ("recommend", {"student_id": "x", "easier": True}),
        ("interactions", {"interactions": [], "recommend": {"class_id": "7b"}}),
    ):
        assert school.post(f"/v1/{route}", json=body).status_code == 422
