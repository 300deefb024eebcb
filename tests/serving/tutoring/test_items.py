"""Item statistics, voiding, and amending many answers."""

import numpy as np
import pytest

from tests.support.api import T0, Api, answer
from tests.support.ledger import assert_consistent
from tests.support.postgres import on_both_databases
from tutortrace.schemas import limits
from tutortrace.serving.model.features import estimates
from tutortrace.serving.store.answers import rules
from tutortrace.serving.tutoring import item_statistics as health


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
    statistics = {item["item_id"]: item for item in api.read("items/statistics")["items"]}
    assert {name: item["flags"] for name, item in statistics.items() if item["flags"]} == {
        "flipped": ["suspect_key"],
        "easy": ["too_easy"],
        "hard": ["too_hard"],
        "leaked": ["drifted"],
    }
    drift = statistics["leaked"]["drift"]
    assert (
        drift["logits"] < -1.5 and drift["recent_share_correct"] > drift["expected_share_correct"]
    )
    harder, easier, blank = statistics["plain-0"], statistics["plain-11"], statistics["unanswered"]
    assert harder["difficulty"] - easier["difficulty"] == pytest.approx(2.2, abs=0.6)
    assert harder["share_correct"] == pytest.approx(
        np.mean([a["correct"] for a in answers if a["item_id"] == "plain-0"])
    )
    assert (harder["answers"], harder["median_elapsed_ms"]) == (300, 1150)
    assert statistics["flipped"]["discrimination"] < 0 < harder["discrimination"]
    assert blank["difficulty_error"] > 3 * harder["difficulty_error"]
    assert (blank["answers"], blank["share_correct"], blank["discrimination"]) == (0, None, None)

    assert api.read("items/statistics", item_id="hard")["items"] == [statistics["hard"]]
    assert api.get("/v1/items/statistics", params={"item_id": "typo"}).status_code == 404
    monkeypatch.setattr(limits, "STATISTICS_ANSWERS", 500)
    first = api.read("items/statistics", flag="drifted")
    assert first == {"items": [], "next_cursor": "flipped"}
    assert api.read("items/statistics", flag="drifted", cursor="flipped")["items"] == [
        statistics["leaked"]
    ]


@on_both_databases
def test_an_item_is_voided_and_brought_back_a_few_answers_at_a_time(api, monkeypatch):
    monkeypatch.setattr(rules, "TRANSACTION_ANSWERS", 3)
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
    assert api.delete("/v1/students", params={"student_id": "s3"}).json()["deleted"] == 6
    assert api.submit("items/void", item_id="q", void=False) == {"changed": 7}
    assert_consistent(api.service)


@on_both_databases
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


@on_both_databases
def test_a_wrong_key_is_named_by_its_options_and_regraded(store):
    """One quiz, so that only the students' other marks say who is able."""
    random, answers = np.random.default_rng(0), []
    for student, ability in enumerate(random.normal(0.5, 1.3, 120)):
        for item in range(12):
            chosen = "a" if random.logistic() < ability else str(random.choice(list("bcd")))
            fields = {"response": chosen, "group_id": "quiz", "timestamp": T0}
            answers.append(answer(f"s{student}", f"q{item}", chosen == "ab"[item == 3], **fields))
    with Api(store) as api:
        api.record(*answers)
        statistics = {item.item_id: item for item in api.typed.item_statistics()}
        assert [name for name, item in statistics.items() if "suspect_key" in item.flags] == ["q3"]
        assert {item.likely_key for item in statistics.values()} == {"a"}
        popular, *others = statistics["q3"].responses
        assert (popular.response, popular.share_correct) == ("a", 0)
        assert popular.ability > 0 > max(other.ability for other in others)
        assert sum(option.answers for option in statistics["q3"].responses) == 120
        assert store.run("items", "statistics", "--flagged").out.splitlines()[1].startswith("q3")
        assert "no answer" in store.refusal("items", "regrade", "q3", "--key", "A")
        marked_right = round(120 * statistics["q3"].share_correct)
        assert api.typed.regrade("q3", ["a"]) == popular.answers + marked_right
        assert api.typed.regrade("q3", ["a"]) == 0 and api.typed.void_item("q4") == 120
        mended, voided = (next(api.typed.item_statistics(item_id=i)) for i in ("q3", "q4"))
        assert (mended.flags, mended.voided, voided.answers, voided.voided) == ([], 0, 0, 120)
        assert_consistent(api.service)


def sample_rows(correct, levels, shares):
    stored = np.zeros((len(correct), estimates.WIDTH), estimates.unpack([]).dtype)
    stored[:, estimates.LOGIT], stored[:, estimates.ATTEMPT] = levels * estimates.SCALE, 1
    columns = correct, estimates.pack(stored), (100 * shares).round() + correct
    return [
        (c, None, packed, 101, rights, None, None, None)
        for c, packed, rights in zip(*columns, strict=True)
    ]


def is_suspect(rows):
    counts, sample = health.Counts(len(rows)), health.ItemSample.of(rows)
    return "suspect_key" in health.statistics("q", counts, health.Difficulty(0, 0, 0), sample).flags


def test_chance_alone_makes_no_key_suspect():
    random, flagged = np.random.default_rng(0), 0
    for _ in range(200):  # adaptive practice: students of one level, with equal shares right
        levels, shares = random.normal(0.8, 0.1, 80), random.binomial(100, 0.7, 80) / 100
        flagged += is_suspect(sample_rows(random.logistic(size=80) < levels, levels, shares))
    assert flagged <= 2
    levels = np.linspace(2, -1, 106)  # the one wrong answer is the best student's
    assert not is_suspect(sample_rows(np.arange(106) > 0, levels, 0.6 + levels / 10))
    assert is_suspect(sample_rows(random.logistic(size=106) > levels, levels, 0.6 + levels / 10))
