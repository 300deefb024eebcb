"""An item bank with no answers and no training."""

import json
import threading
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.api import Api, answer
from tests.support.postgres import on_both_databases
from tutortrace.schemas import limits
from tutortrace.schemas.records import Item
from tutortrace.serving.model.catalogue import Catalogue
from tutortrace.serving.model.inference import text_index
from tutortrace.serving.model.inference.similarity import SimilarityIndex

STEMS = {
    "area": "Find the area of a rectangle that is {} cm wide",
    "primes": "Is {} a prime number? List its factors",
    "面积": "一个长方形的宽是{}厘米求它的面积",
    "速度": "汽车每小时行驶{}千米两小时走多远",
    "มุม": "จงหาขนาดของมุมที่เหลือถ้ามุมแรกเท่ากับ{}องศา",
}
BANK = [
    {"item_id": f"{skill}-{n}", "text": stem.format(7 + 13 * n)}
    for (skill, stem), n in product(STEMS.items(), range(6))
]


def skill_of(item_id):
    return item_id.rpartition("-")[0]


def test_untagged_items_have_neighbours_and_groups_in_any_script(api):
    api.catalogue(*BANK, {"item_id": "bare"})
    for skill in STEMS:
        assert {*map(skill_of, api.similar(f"{skill}-0", k=5))} == {skill}
    groups = sorted(sorted(group.item_ids) for group in api.typed.groups())
    assert groups == sorted([f"{skill}-{n}" for n in range(6)] for skill in STEMS)
    assert api.get("/v1/items/similar?item_id=bare").status_code == 404
    assert list(api.typed.match("求面积", 1).items[0].item_id[:2]) == list("面积")
    assert api.typed.match("  <p></p> ").items == []


def test_skills_come_first_and_text_orders_the_items_of_one(store):
    texts = ["Add 2 apples and 3 apples", "Add 12 apples and 3 pears", "What is the total?"]
    with Api(store) as api:
        api.catalogue(
            *({"item_id": f"q{n}", "skills": ["sums"], "text": t} for n, t in enumerate(texts)),
            {"item_id": "copy", "skills": ["other"], "text": texts[0]},
            *({"item_id": name, "skills": ["sums"]} for name in ("plain", "plain too")),
        )
        neighbours = api.similar("q0")
        assert [name for name in neighbours if "plain" not in name] == ["q1", "q2", "copy"]
        assert api.similar("plain", k=1) == {"plain too": 1.0}
        pairs = api.submit("items/similarity", pairs=[[name, "q0"] for name in neighbours])["pairs"]
        assert [pair["score"] for pair in pairs] == pytest.approx(
            list(neighbours.values()), abs=2e-6
        )


def test_suggestions_follow_the_tags_at_once_and_a_draft_is_not_stored(store, monkeypatch):
    monkeypatch.setattr(limits, "COMPARISONS", 40)
    tagged = [item | {"skills": [skill_of(item["item_id"])]} for item in BANK[::3]]
    with Api(store) as api:
        api.catalogue(*BANK, {"item_id": "odd", "text": "Name a river of the area"})
        assert {len(item.skills) for item in api.typed.suggestions()} == {0}
        api.catalogue(*tagged, {"item_id": "area-1", "active": False})
        assert len(api.read("items/suggestions")["items"]) == 4
        suggested = {item.item_id: item.skills[0] for item in api.typed.suggestions()}
        odd = suggested.pop("odd")
        assert len(suggested) == 19 and all(s.skill == skill_of(i) for i, s in suggested.items())
        assert odd.score < 0.5 < 0.8 < min(s.score for s in suggested.values())
        draft = api.typed.match("Find the area of a square", 2)
        assert (draft.skills[0].skill, skill_of(draft.items[0].item_id)) == ("area", "area")
        assert len(api.read("items")["items"]) == len(BANK) + 1
        assert store.json("items", "suggestions", "--accept", 0.8)["accepted"] == 19
        assert {s.skill: s.items for s in api.typed.skills()} == dict.fromkeys(STEMS, 6) | {
            "area": 5
        }


def test_duplicates_differ_only_in_markup_case_and_spacing(store):
    same = ["What is $$x+1$$?", "<p>what is <b>x + 1</b>?</p>", "What&nbsp;is \\(X+1\\) ?"]
    apart = ["What is x+2?", "1 1/2", "11/2", "2<sup>3</sup>", "23", "2³", "a<b and c>d", "ad"]
    apart += ["List<String>", "List<Integer>", "&#" + "1" * 5000]
    apart += [f'Name it: <img src="{name}.png">' for name in "ab"]
    with Api(store) as api:
        api.catalogue(
            *({"item_id": f"q{n}", "text": text} for n, text in enumerate(same + apart)),
            {"item_id": "retired", "text": same[0], "active": False},
            {"item_id": "elsewhere", "text": same[0], "course": "other"},
            *({"item_id": name, "text": "Z"} for name in "yz"),
            *({"item_id": name} for name in ("bare", "bare too")),
        )
        groups = [group.item_ids for group in api.typed.duplicates(page_size=1)]
    assert groups == [["q0", "q1", "q2"], ["y", "z"]]
    assert store.run("items", "duplicates").out == "q0, q1, q2\ny, z\n"
    assert store.json("items", "similar", "y")["items"][0]["item_id"] == "z"
    assert store.json("items", "match", "what is x+2?")["items"][0]["item_id"] == "q3"


TEXTS = st.none() | st.text("ab 1面", max_size=12)
CHANGES = st.lists(st.tuples(st.sampled_from("pqrs"), TEXTS, st.booleans()), max_size=3)


@given(st.lists(CHANGES, min_size=1, max_size=5))
def test_an_index_that_followed_changes_equals_a_new_one(rounds):
    catalogue, index = Catalogue(), SimilarityIndex()
    for changes in rounds:
        items = {i: Item(item_id=i, text=text, active=active) for i, text, active in changes}
        index = index.updated(catalogue := catalogue.with_items(items.values()))
    fresh = SimilarityIndex().updated(catalogue)
    for item_id in filter(fresh.knows, "pqrs"):
        assert index.nearest(item_id, 3, None) == fresh.nearest(item_id, 3, None)
    assert [*map(index.knows, "pqrs")] == [*map(fresh.knows, "pqrs")]


def test_a_shortlist_finds_what_comparing_every_text_would():
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("abcdefghij"), 5)) for _ in range(200)]
    texts = [" ".join(random.choice(words, 6)) for _ in range(1500)]
    catalogue = Catalogue().with_items(Item(item_id=str(n), text=t) for n, t in enumerate(texts))
    index, rows = SimilarityIndex().updated(catalogue), np.flatnonzero(catalogue.active)
    for item_id in "0123":
        exact = np.sort(index.texts.cosines(texts[int(item_id)], rows))[::-1][1:6]
        assert [score for _, score in index.nearest(item_id, 5, None)] == pytest.approx(
            exact, abs=1e-6
        )


def test_a_posted_item_alone_is_sketched_and_not_on_the_requests_thread(store, monkeypatch):
    monkeypatch.setattr(text_index, "FEW_TEXTS", 0)
    updates, updated = [], text_index.TextIndex.updated

    def noting(self, *arguments):
        new = updated(self, *arguments)
        updates.append((threading.current_thread().name, new.changes))
        return new

    with Api(store) as api:
        api.catalogue(*BANK)
        api.similar("area-0")
        monkeypatch.setattr(text_index.TextIndex, "updated", noting)
        api.catalogue({"item_id": "new", "text": BANK[0]["text"]})
        assert api.similar("area-0", k=1) == {"new": 1.0}
    assert updates == [("tutortrace indexer_0", 1)]


def test_a_trained_bundle_reads_the_text_of_new_items(store, api, course, bundle):
    assert bundle.manifest.similarity.signals["text"] > 0
    assert "words" not in json.loads(bundle.contents["lexicon.json"])
    store.run("models", "add", course / "model", "--promote")
    api.refresh()
    api.catalogue(*BANK)
    assert {*map(skill_of, api.similar("速度-0", k=5))} == {"速度"}


@on_both_databases
def test_a_skill_that_nothing_uses_can_be_removed_and_a_typo_gets_a_warning(api):
    def remove(skill):
        return api.delete("/v1/skills", params={"skill": skill}).status_code

    api.catalogue({"item_id": "q", "skills": ["sums"], "active": False})
    skills = [
        {"skill": "sums"},
        {"skill": "a", "prerequisites": ["b", "sums", "smus"]},
        {"skill": "b"},
    ]
    (warning,) = api.submit("skills", skills=skills)["warnings"]
    assert "'a' needs 'smus'" in warning
    assert api.submit("skills", skills=api.read("skills")["skills"][1:]) == {"stored": 2}
    assert [*map(remove, ["sums", "b", "smus", "a", "b"])] == [409, 409, 404, 200, 200]
    assert [(skill.skill, skill.items) for skill in api.typed.skills()] == [("sums", 0)]


def test_a_skill_whose_last_item_is_retired_stays_for_those_who_answered_it(store):
    with Api(store) as api:
        api.catalogue({"item_id": "q", "skills": ["sums"]})
        api.record(*(answer("ada", "q", False) for _ in range(3)))
        (before,) = api.read("mastery", student_id="ada")["skills"]
        api.catalogue({"item_id": "q", "active": False})
        (after,) = api.read("mastery", student_id="ada")["skills"]
        assert (after["level"], after["status"]) == (before["level"], "struggling")
        assert api.submit("mastery/batch", student_ids=["ada"])["students"][0]["skills"]
        assert len(api.read("mastery/history", student_id="ada", skill="sums")["points"]) == 3
        assert api.read("mastery", student_id="other")["skills"] == []
        assert api.submit("recommend", student_id="ada", strategy="learn")["items"] == []
