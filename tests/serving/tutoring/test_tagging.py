"""What the pages for tagging and checking items need of the service."""

import pytest

from tests.support.api import Api, answer
from tests.support.postgres import on_both_databases
from tutortrace.client import ApiError, Item


@on_both_databases
def test_a_stale_tag_stores_nothing_and_a_resend_passes(store):
    with Api(store) as api:

        def tag(**skills):
            items = [Item(item_id=item_id, skills=[skill]) for item_id, skill in skills.items()]
            api.typed.update_items(items, expected_skills={item_id: [] for item_id in skills})

        api.catalogue({"item_id": "a"}, {"item_id": "b"})
        tag(b="theirs", new="theirs")
        tag(b="theirs")
        with pytest.raises(ApiError, match="'b' to 'theirs'") as refusal:
            tag(a="mine", b="mine")
        assert (refusal.value.status, refusal.value.code) == (409, "skills_changed")
        assert [item.skills for item in api.typed.items()] == [None, ["theirs"], ["theirs"]]
        misspelt = {"items": [{"item_id": "a"}], "expected_skills": {"A": []}}
        assert api.post("/v1/items", json=misspelt).status_code == 422


@on_both_databases
def test_every_answered_item_without_a_skill_is_counted(store):
    with Api(store) as api:
        api.submit("classes", classes=[{"class_id": "7b", "add": ["ada"]}])
        api.catalogue(*({"item_id": name} for name in ("shared", "unasked")))
        api.record(answer("ada", "shared"), answer("ada", "stray"), answer("eve", "elsewhere"))
        key = {"Authorization": f"Bearer {store.key('app', '7b')}"}
        api.post("/v1/interactions", json={"interactions": [answer("ada", "own")]}, headers=key)
        assert api.read("items/suggestions", limit=1)["total"] == 5
        key = {"Authorization": f"Bearer {store.key('teacher', '7b')}"}
        page = api.get("/v1/items/suggestions", headers=key).json()
        assert [item["item_id"] for item in page["items"]] == ["own"]
        assert (page["total"], page["not_editable"]) == (1, 2)


def test_a_sure_suggestion_has_every_skill_of_its_like(store):
    with Api(store) as api:
        text, skills = "Join the two tables, and count the rows", ["a", "b", "c", "d"]
        api.catalogue({"item_id": "q", "text": text, "skills": skills})
        api.catalogue({"item_id": "copy", "text": text})
        assert store.json("items", "suggestions", "--accept", 0.8)["accepted"] == 1
        assert next(api.typed.items(item_id="copy")).skills == skills


@on_both_databases
def test_statistics_are_searched_and_tell_of_other_responses_and_an_earlier_key(store):
    with Api(store) as api:
        api.catalogue({"item_id": "a"}, {"item_id": "q", "text": r"Halve $\frac{1}{12}$"})
        api.record(*(answer(f"s{n}", "q", n < 2, response=f"r{n:02}") for n in range(23)))

        def statistics():
            (only,) = api.typed.item_statistics(search="1/12", page_size=1)
            return only.other_responses, only.earlier_keys

        assert statistics() == (3, None)
        api.typed.regrade("q", ["r01", "r02"])
        assert statistics() == (3, ["r00", "r01"])
        api.typed.regrade("q", undo=True)
        assert statistics() == (3, None)
        assert "<mfrac>" in api.typed.item_html("q")
        assert "html" not in api.read("items")


def test_a_quiz_in_common_suggests_no_skill(api):
    api.catalogue(
        {"item_id": "q1", "topic": "Week 1", "skills": ["ratio"], "features": {"kind": "ratio"}},
        {"item_id": "q2", "topic": "Week 1"},
        {"item_id": "q3", "features": {"kind": "ratio"}},
    )
    assert [item.proposed for item in api.typed.suggestions()] == [[], ["ratio"]]
