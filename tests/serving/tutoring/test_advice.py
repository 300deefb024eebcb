"""Similarity, mastery and recommendations."""

import numpy as np
import pytest

from tests.serving.test_predictions import ITEMS, practise
from tests.support.api import T0, answer
from tutortrace.schemas.records import Item
from tutortrace.serving.model.catalogue import Catalogue
from tutortrace.serving.tutoring import recommender
from tutortrace.serving.tutoring.mastery import REPRESENTATIVES, representatives

AT = T0 + 400_000


def mastery(api, student="ada"):
    return {s["skill"]: s for s in api.read("mastery", student_id=student, at=AT)["skills"]}


def recommended(api, **request):
    chosen = api.submit("recommend", **{"student_id": "ada", "at": AT} | request)["items"]
    return {item["item_id"]: item for item in chosen}


@pytest.fixture
def items(stored_bundle):
    return stored_bundle.items()


def test_neighbours_share_a_skill_and_scores_are_symmetric(served, items):
    for item_id in ITEMS:
        (nearest,) = served.similar(item_id, k=1)
        assert set(items[nearest].skills) & set(items[item_id].skills)
    other, score = next(iter(served.similar(ITEMS[0]).items()))
    pairs = [[ITEMS[0], other], [other, ITEMS[0]], [other, other], [other, "unknown"]]
    scored = served.submit("items/similarity", pairs=pairs)["pairs"]
    assert [p["score"] for p in scored] == pytest.approx([score, score, 1, None], abs=1e-5)
    assert scored[0]["support"] == scored[1]["support"] > 20


def test_an_item_is_found_changed_and_retired_at_once(served, items):
    copy = items[ITEMS[7]].model_dump() | {"item_id": "copy"}
    served.catalogue(copy)
    assert next(iter(served.similar("copy"))) == ITEMS[7] and "copy" in served.similar(ITEMS[7])
    assert served.read("items/similar", item_id="copy")["items"][0]["support"] == 0
    served.catalogue({"item_id": "copy", "skills": ["angles"], "topic": "geometry", "text": None})
    assert "angles" in items[next(iter(served.similar("copy")))].skills
    served.catalogue({"item_id": "copy", "active": False}, {"item_id": "bare"})
    assert all("copy" not in served.similar(item_id, k=100) for item_id in ITEMS)
    assert "copy" not in recommended(served, k=100)
    for item_id in ("copy", "bare", "unheard-of"):
        response = served.get("/v1/items/similar", params={"item_id": item_id})
        assert (response.status_code, response.json()["code"]) == (404, "unknown_item")


def test_the_order_of_parts_changes_nothing(served):
    parts = [{"shown_as": "digits"}, {"shown_as": "picture"}, {"shown_as": "picture"}]
    served.catalogue({"item_id": "a", "parts": parts}, {"item_id": "b", "parts": parts[::-1]})
    a, b = served.similar("a", k=100), served.similar("b", k=100)
    assert a.pop("b") == b.pop("a") == pytest.approx(1) and a == b and a


def test_neighbours_can_be_filtered(served, items):
    by_skill, by_topic = (
        served.similar(ITEMS[0], k=60, **f)
        for f in ({"skill": "division"}, {"topic": "arithmetic"})
    )
    assert by_skill and all("division" in items[other].skills for other in by_skill)
    everything = served.similar(ITEMS[0], k=60)
    assert by_topic == {i: s for i, s in everything.items() if items[i].topic == "arithmetic"}
    assert 0 < len(by_topic) < len(everything)
    assert served.similar(ITEMS[0], skill="no such skill") == {}


def test_the_baseline_serves_every_route(api):
    assert mastery(api) == recommended(api) == {}
    skills = {"a": ["x"], "b": ["x"], "c": ["x", "y"], "d": ["z"]}
    api.catalogue(*({"item_id": i, "skills": s} for i, s in skills.items()))
    api.record(answer(item="c", timestamp=T0))
    assert api.similar("a") == pytest.approx({"b": 1, "c": 0.5**0.5})
    assert list(api.similar("a", skill="y")) == ["c"]
    assert {name: s["attempts"] for name, s in mastery(api).items()} == {"x": 1, "y": 1, "z": 0}
    assert set(recommended(api)) == {"a", "b", "d"}
    assert api.get("/readyz").json()["model_version"] == "baseline"
    assert api.read("quality", days=366)["overall"] is None


def test_mastery_is_the_mean_over_a_skills_items_and_rises_with_right_answers(served, items):
    practise(served, "ada", True)
    before, after = mastery(served, "newcomer"), mastery(served)
    of_skill = [item_id for item_id in ITEMS if "addition" in items[item_id].skills]
    assert after["addition"]["mastery"] == pytest.approx(
        np.mean(served.predict("ada", *of_skill, at=AT))
    )
    assert after["addition"]["mastery"] > before["addition"]["mastery"] + 0.1
    assert (after["addition"]["attempts"], len(after)) == (10, 10)
    assert after["addition"]["last_practice"] == served.history()[-1]["timestamp"]
    assert (after["angles"]["attempts"], after["angles"]["last_practice"]) == (0, None)


def test_a_skills_items_stay_as_the_catalogue_grows():
    def standing_for_it(numbers):
        catalogue = Catalogue().with_items(Item(item_id=f"q{n}", skills=["s"]) for n in numbers)
        return set(catalogue.ids(representatives(catalogue, catalogue.skills).rows))

    chosen = standing_for_it(range(500))
    assert len(chosen) == REPRESENTATIVES and chosen == standing_for_it(range(499, -1, -1))
    assert len(chosen & standing_for_it(range(520))) >= REPRESENTATIVES - 2


@pytest.mark.parametrize("target", [None, 0.05, 0.99])
def test_recommendations_are_nearest_the_target_and_not_recent(served, target):
    practise(served, "ada", True)
    chosen = recommended(served, k=4, **({"target": target} if target else {}))
    distance = np.abs(np.array(served.predict("ada", *ITEMS[3:], at=AT)) - (target or 0.7))
    assert list(chosen) == [ITEMS[3 + row] for row in np.argsort(distance)[:4]]
    reason = {None: "near_target", 0.05: "easier_than_target", 0.99: "harder_than_target"}[target]
    assert list(chosen.values())[-1]["reason"] == reason


def test_recommendations_honour_filters(served, items):
    served.record(answer(item=ITEMS[0], correct=False))
    area = {i for i in ITEMS if "area" in items[i].skills}
    assert set(recommended(served, k=100, skills=["area"], exclude=[min(area)])) == area - {
        min(area)
    }
    assert set(recommended(served, item_ids=[*ITEMS[:3], "unknown"])) == set(ITEMS[1:3])
    assert set(recommended(served, item_ids=ITEMS[:3], recent=0)) == set(ITEMS[:3])
    assert recommended(served, skills=["area"], topics=["arithmetic"]) == {}
    alike = recommended(served, k=3, similar_to=ITEMS[0])
    assert len(alike) == 3 and ITEMS[0] not in alike
    assert all(
        "addition" in items[i].skills and alike[i]["reason"] == "similar_item" for i in alike
    )
    unknown = served.post("/v1/recommend", json={"student_id": "ada", "similar_to": "what"})
    assert unknown.status_code == 404


def test_near_duplicates_are_passed_over_but_shared_tags_make_none(served, items):
    text = items[ITEMS[4]].text
    worded = {"a": text, "b": text.upper(), "c": f"{text} {text}", "d": None, "e": None}
    served.catalogue(*({"item_id": i, "skills": ["area"], "text": t} for i, t in worded.items()))
    chosen = set(recommended(served, item_ids=list(worded)))
    assert len(chosen) == 3 and {"d", "e"} < chosen


def test_the_pool_is_bounded(served, monkeypatch):
    monkeypatch.setattr(recommender, "POOL", 8)
    first = recommended(served, k=100)
    assert len(first) == 8 and recommended(served, k=100) == first
    served.record(answer(item="elsewhere"))
    assert set(recommended(served, k=100)) != set(first)
