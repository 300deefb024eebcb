import pytest

from tests.support.api import T0, answer
from tests.support.postgres import on_both_databases
from tutortrace.schemas import clock, limits

AWKWARD_IDS = [
    "7",
    "007",
    "NA",
    "10^n (a/b)",
    "https://x.example/a?b=c&d#e",
    " a ",
    "'; --",
    "é%_😀",
]


def counts(receipt):
    return receipt["stored"], receipt["duplicates"], [r["code"] for r in receipt["rejected"]]


@on_both_databases
def test_an_answer_comes_back_as_sent(api):
    sent = answer(score=0.5, elapsed_ms=900, saw_explanation=False, group_id="g", event_id="e")
    sent |= {"response": "B", "hints": 1, "rating": 2}
    api.record(sent | {"timestamp": "2024-01-02T04:04:05+01:00", "shown_at": 1704164644100})
    times = {"timestamp": "2024-01-02T03:04:05.000Z", "shown_at": "2024-01-02T03:04:04.100Z"}
    assert api.history() == [sent | times]


@on_both_databases
def test_ids_are_opaque_text(api):
    api.record(*(answer(name, name) for name in AWKWARD_IDS), answer(7, 7))
    for name in AWKWARD_IDS:
        assert [a["item_id"] for a in api.history(name)] == [name] * (1 + (name == "7"))


@on_both_databases
def test_order_is_time_then_arrival_with_untimed_answers_first(api):
    api.record(answer(item="now"), answer(item="b", timestamp=T0 + 1))
    api.record(answer(item="c", timestamp=T0 + 1), answer(item="a", timestamp=T0))
    api.record(answer(item="untimed", timestamp=None))
    expected = ["untimed", "a", "b", "c", "now"]
    for newest_first in (False, True):
        seen, query = [], {"student_id": "ada", "limit": 2, "newest_first": newest_first}
        while query.get("cursor", "") is not None:
            page = api.read("interactions", **query)
            seen += [a["item_id"] for a in page["interactions"]]
            query["cursor"] = page["next_cursor"]
        assert seen == expected[:: -1 if newest_first else 1]
    assert all(a["event_id"] for a in api.history())


@on_both_databases
def test_a_resend_stores_nothing_and_conflicts_only_on_a_field_sent_twice(api):
    first = answer(event_id="e", elapsed_ms=5)
    assert counts(api.record(first, first)) == (1, 1, [])
    assert counts(api.record(answer(event_id="e", score=1))) == (0, 1, [])
    receipt = api.record(answer("bob", event_id="e"), first | {"elapsed_ms": 6}, answer())
    assert counts(receipt) == (2, 0, ["conflict"])
    assert receipt["rejected"][0]["index"] == 1 and "elapsed_ms" in receipt["rejected"][0]["detail"]


@on_both_databases
def test_without_an_event_id_a_repeat_is_told_by_time_and_occurrence(api):
    timed = answer(timestamp=T0)
    assert counts(api.record(timed)) == (1, 0, [])
    assert counts(api.record(timed, timed)) == (1, 1, [])
    assert counts(api.record(timed, timed, answer(), answer())) == (2, 2, [])


@pytest.mark.parametrize(
    ("moment", "cause"),
    [(T0 // 1000, "seconds"), (T0 * 1000, "microseconds"), ("2999-01-01", "future"), (0, "1980")],
)
def test_a_wrong_clock_is_named_and_blocks_nothing_else(api, moment, cause):
    receipt = api.record(answer(timestamp=moment), answer(shown_at=moment), answer())
    assert counts(receipt) == (1, 0, ["bad_timestamp"] * 2)
    assert cause in receipt["rejected"][0]["detail"]


@on_both_databases
def test_a_group_has_a_limit(api):
    grouped = answer(group_id="g")
    assert counts(api.record(*[grouped] * (limits.GROUP - 1))) == (limits.GROUP - 1, 0, [])
    assert counts(api.record(grouped, grouped)) == (1, 0, ["group_too_large"])


@on_both_databases
def test_a_resend_undoes_no_amendment(api):
    originals = answer(event_id="a"), answer(timestamp=T0)
    api.record(*originals)
    made_up = api.history()[0]["event_id"]
    regraded = api.submit("interactions/amend", student_id="ada", event_id="a", correct=False)
    voided = api.submit("interactions/amend", student_id="ada", event_id=made_up, void=True)
    assert (regraded["correct"], regraded["void"], voided["void"]) == (False, False, True)
    assert counts(api.record(*originals)) == (0, 2, [])
    assert [a["correct"] for a in api.history()] == [False]
    assert api.predict("ada", "sim-item-1") < api.predict("newcomer", "sim-item-1")
    missing = api.post("/v1/interactions/amend", json={"student_id": "bob", "event_id": "a"})
    assert (missing.status_code, missing.json()["code"]) == (404, "unknown_answer")


@on_both_databases
def test_erased_answers_cannot_come_back_but_new_ones_can(api, store, tmp_path):
    old = answer(timestamp=T0), answer(event_id="stamped"), answer(timestamp=None)
    api.record(*old, answer("bob"))
    store.run("export", "before.csv")
    assert api.delete("/v1/students", params={"student_id": "ada"}).json()["deleted"] == 3
    assert counts(api.record(*old)) == (0, 0, ["erased_student"] * 3)
    assert store.json("import", "before.csv")["skipped"] == 3
    assert api.history() == [] and len(api.history("bob")) == 1
    assert counts(api.record(answer(timestamp=clock.now() + 1000))) == (1, 0, [])


@on_both_databases
def test_item_updates_merge(api):
    api.catalogue({"item_id": "q", "skills": ["a"], "topic": "t", "features": {"x": 1, "y": "b"}})
    api.catalogue(
        {"item_id": "q", "topic": None, "features": {"x": None, "z": 2}}, {"item_id": "r"}
    )
    page = api.read("items", limit=1)
    item = {name: value for name, value in page["items"][0].items() if value is not None}
    assert item == {"item_id": "q", "skills": ["a"], "features": {"y": "b", "z": 2}}
    assert [i["item_id"] for i in api.read("items", cursor=page["next_cursor"])["items"]] == ["r"]
    assert [i["item_id"] for i in api.read("items", item_id="r")["items"]] == ["r"]


def test_erasure_holds_against_a_fast_clock_a_second_erasure_and_a_dropped_timestamp(api):
    ahead, keyed = answer(timestamp=clock.now() + 3_600_000), answer(event_id="e")
    api.record(ahead, keyed | {"timestamp": T0})
    for _ in range(2):
        api.delete("/v1/students", params={"student_id": "ada"})
    receipt = api.record(ahead, keyed, keyed, answer())
    assert [r["index"] for r in receipt["rejected"]] == [0, 1, 2] and receipt["stored"] == 1


def test_a_keyless_resend_is_known_beside_keyed_answers_of_its_moment(api):
    keyless, keyed = answer(timestamp=T0), answer(timestamp=T0, event_id="e")
    batches = [keyless], [keyed, keyless], [keyed, keyed, keyless]
    assert [api.record(*batch)["stored"] for batch in batches] == [1, 1, 0]


def test_features_merge_by_name_in_any_case(api):
    for features in ({"Level": 1, "b": 2}, {}, {"level": 5}):
        api.catalogue({"item_id": "q", "features": features})
    assert api.read("items")["items"][0]["features"] == {"Level": 5, "b": 2}
