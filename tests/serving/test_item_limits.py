"""What senders can make every worker keep in memory."""

import random

from tests.support.api import T0, Api, answer
from tests.support.ledger import assert_consistent
from tests.support.postgres import on_both_databases
from tutortrace.schemas import limits
from tutortrace.schemas.records import Interaction, Item
from tutortrace.serving.model.live.model import LiveModel
from tutortrace.serving.service import Service


def with_features(item_id, **features):
    return {"item_id": item_id, "features": features}


def refusal(api, *items):
    response = api.post("/v1/items", json={"items": items})
    return response.status_code, response.json().get("code")


@on_both_databases
def test_distinct_features_are_limited_over_all_requests(api, monkeypatch):
    monkeypatch.setattr(limits, "FEATURE_NAMES", 3)
    monkeypatch.setattr(limits, "CATEGORIES", 2)
    too_many = 422, "too_many_features"
    assert refusal(api, with_features("q", a=1, b=1, c=1, d=1)) == too_many
    api.catalogue(with_features("q1", a="x", b=1), with_features("q2", a="y", b=2))
    assert refusal(api, {"item_id": "new"}, with_features("q3", a="z")) == too_many
    assert refusal(api, {"item_id": "q3", "parts": [{"c": 1}, {"d": 1}]}) == too_many
    assert [item["item_id"] for item in api.read("items")["items"]] == ["q1", "q2"]
    api.catalogue(with_features("q1", a="z", b=None), with_features("q2", b=None, c=1, d=1))
    monkeypatch.setattr(limits, "FEATURE_NAMES", 2)  # as in a store from before the limit
    assert api.catalogue(with_features("q3", c=5))["stored"] == 1


@on_both_databases
def test_a_class_uses_up_only_its_own_features(store, monkeypatch):
    monkeypatch.setattr(limits, "CLASS_FEATURE_NAMES", 2)
    with Api(store, auth=True) as api:
        for class_id in ("7b", "8a"):
            api.use(store.key("teacher", class_id)).upload(b"student_id,item_id,correct\ns,q,1\n")
            item_id = f"class {class_id}/q"
            api.catalogue(with_features(item_id, **{f"{class_id} {n}": n for n in range(2)}))
            assert refusal(api, with_features(item_id, more=1)) == (422, "too_many_features")


def test_features_that_were_replaced_leave_the_memory_and_change_no_estimate():
    def described(number):
        features = {"level": float(number % 7), "kind": f"kind {number}"}
        return Item(item_id=f"q{number % 5}", skills=[f"s{number % 2}"], features=features)

    churned, fresh = LiveModel(), LiveModel(items=[*map(described, range(4995, 5000))])
    for number in range(5000):
        churned.describe([described(number)])

    def links(model):
        tables = model.items.tables
        names = [*model.items._tags]
        spans = [(row["links"], row["skills"] + row["features"]) for row in tables.items[1:6]]
        tags = [tables.links[start : start + count]["tag"] for start, count in spans]
        return [[(names[tag], tables.tags["key"][tag]) for tag in item] for item in tags]

    assert links(churned) == links(fresh) and len(churned.items.tables.tags) < 2000


@on_both_databases
def test_ids_of_rejected_and_erased_answers_leave_the_store_and_every_worker(api):
    def in_memory(service):
        service.worker.refresh()
        return set(service.worker.caches.catalogue.rows.ids) - {""}

    api.record(answer("gone", "diary"), answer("gone", "both"), answer("stays", "both"))
    other, here = Service(api.settings), api.service
    assert in_memory(other) == in_memory(here) == {"diary", "both"}
    here.students.erase("gone")
    assert here.worker.caches.catalogue.rows.ids == ["", "both"]
    for service in (here, other):
        late = Interaction(**answer("gone", "rejected", timestamp=T0))
        assert service.answers.record([late]).rejected and in_memory(service) == {"both"}
    assert [item["item_id"] for item in api.read("items/statistics")["items"]] == ["both"]
    assert_consistent(other)


@on_both_databases
def test_the_longest_skill_and_course_are_stored(api):
    draw = random.Random(0)  # PostgreSQL would compress a regular text to fit its index
    skill, course = (
        "".join(chr(draw.randint(0x20000, 0x2A6DF)) for _ in range(limits.ID_LENGTH))
        for _ in range(2)
    )
    for name in ("first", "second"):
        api.submit("skills", skills=[{"skill": skill, "course": course, "name": name}])
    assert [(s["skill"], s["name"]) for s in api.read("skills")["skills"]] == [(skill, "second")]
    assert api.delete("/v1/skills", params={"skill": skill, "course": course}).is_success
    assert api.read("skills")["skills"] == []
