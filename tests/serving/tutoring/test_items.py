"""Item statistics, voiding, and amending many answers."""

import numpy as np
import pytest

from tests.support.api import T0, answer
from tests.support.ledger import assert_consistent
from tutortrace.schemas import limits
from tutortrace.serving.store.answers import voiding


def test_statistics_flag_what_is_wrong_and_nothing_else(api, monkeypatch):
    random, answers = np.random.default_rng(0), []
    easiness = {f"plain-{n}": n / 5 - 0.7 for n in range(12)}
    easiness |= {"flipped": 0.5, "easy": 5.0, "hard": -3.0, "leaked": -0.8}
    for student, ability in enumerate(random.normal(0, 1.2, 300)):
        for item in random.permutation(list(easiness)).tolist():
            e = easiness[item]
            leak = 3 if item == "leaked" and student >= 200 else 0
            correct = bool(random.logistic() < ability + e + leak) != (item == "flipped")
            times = {"timestamp": T0 + 60_000 * student, "elapsed_ms": 1000 + student}
            answers.append(answer(f"s{student}", item, correct, **times))
    api.record(*answers)
    api.catalogue({"item_id": "unanswered"})
    found = {item["item_id"]: item for item in api.read("items/statistics")["items"]}
    assert {name: item["flags"] for name, item in found.items() if item["flags"]} == {
        "flipped": ["suspect_key"],
        "easy": ["too_easy"],
        "hard": ["too_hard"],
        "leaked": ["drifted"],
    }
    harder, easier, blank = found["plain-0"], found["plain-11"], found["unanswered"]
    assert harder["difficulty"] - easier["difficulty"] == pytest.approx(2.2, abs=0.6)
    assert harder["share_correct"] == pytest.approx(
        np.mean([a["correct"] for a in answers if a["item_id"] == "plain-0"])
    )
    assert (harder["answers"], harder["median_elapsed_ms"]) == (300, 1150)
    assert found["flipped"]["discrimination"] < 0 < harder["discrimination"]
    assert blank["difficulty_error"] > 3 * harder["difficulty_error"]
    assert (blank["answers"], blank["share_correct"], blank["discrimination"]) == (0, None, None)

    assert api.read("items/statistics", item_id="hard")["items"] == [found["hard"]]
    assert api.get("/v1/items/statistics", params={"item_id": "typo"}).status_code == 404
    monkeypatch.setattr(limits, "STATISTICS_ANSWERS", 500)
    first = api.read("items/statistics", flag="drifted")
    assert first == {"items": [], "next_cursor": "flipped"}
    assert api.read("items/statistics", flag="drifted", cursor="flipped")["items"] == [
        found["leaked"]
    ]


def test_an_item_is_voided_and_brought_back_a_few_answers_at_a_time(api, monkeypatch):
    monkeypatch.setattr(voiding, "TRANSACTION_ANSWERS", 3)
    api.record(
        *(
            answer(f"s{s}", item, n > 0, timestamp=T0 + n, event_id=f"{item}{n}")
            for s in range(4)
            for item in "qr"
            for n in range(3)
        )
    )
    api.submit("interactions/amend", student_id="s0", event_id="q0", void=True)
    before = api.history("s1"), api.predict("s1", "q", at=T0 + 9)
    assert api.submit("items/void", item_id="q", before=T0 + 2) == {"changed": 7}
    assert [api.submit("items/void", item_id="q")["changed"] for _ in range(2)] == [4, 0]
    assert {a["item_id"] for a in api.history("s1")} == {"r"}
    assert api.predict("s1", "q", at=T0 + 9) != before[1]
    assert [s["answers"] for s in api.read("students")["students"]] == [3] * 4
    assert_consistent(api.service)
    assert api.submit("items/void", item_id="q", void=False) == {"changed": 11}
    assert (api.history("s1"), len(api.history("s0"))) == (before[0], 5)
    assert api.predict("s1", "q", at=T0 + 9) == pytest.approx(before[1])

    api.submit("items/void", item_id="q")
    api.submit("interactions/amend", student_id="s1", event_id="q1", void=True)
    assert api.delete("/v1/students", params={"student_id": "s3"}).json() == {"deleted": 6}
    assert api.submit("items/void", item_id="q", void=False) == {"changed": 7}
    assert_consistent(api.service)


def test_one_bad_amendment_blocks_no_other(api):
    api.record(*(answer(s, event_id="e") for s in ("bob", "ada")))
    amendments = [
        {"student_id": "bob", "event_id": "e", "correct": False, "score": 0.1},
        {"student_id": "nobody", "event_id": "e", "void": True},
        {"student_id": "ada", "event_id": "e", "void": True},
        {"student_id": "bob", "event_id": "e", "score": 0.2},
    ]
    receipt = api.submit("interactions/amend/batch", amendments=amendments)
    assert receipt["amended"] == 3
    assert [(r["index"], r["code"]) for r in receipt["rejected"]] == [(1, "unknown_answer")]
    (bobs,) = api.history("bob")
    assert (bobs["correct"], bobs["score"], api.history("ada")) == (False, 0.2, [])
    assert_consistent(api.service)
