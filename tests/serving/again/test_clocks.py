"""A wrong clock moves no answer out of its place, and a resend is still known."""

from pathlib import Path

import pytest

from tests.support.api import T0, answer
from tests.support.ledger import assert_consistent
from tests.support.postgres import on_both_databases
from tests.support.quizzes import csv
from tutortrace.schemas import clock

HOUR = 3_600_000
YEAR_2000 = 946_684_800_000


def times(api, student="ada"):
    return [clock.from_iso(row["timestamp"]) for row in api.history(student)]


def post(api, answers, **fields):
    return api.submit("interactions", interactions=answers, **fields)


@on_both_databases
@pytest.mark.parametrize("has_ids", [False, True])
def test_no_answer_is_placed_after_its_arrival(api, monkeypatch, has_ids):
    now = clock.now()
    fast = [
        answer(item=f"q{n}", correct=False, timestamp=now + 20 * HOUR - n, shown_at=now + 19 * HOUR)
        | ({"event_id": str(n)} if has_ids else {})
        for n in range(5)
    ]
    assert post(api, fast)["stored"] == 5
    api.record(answer(item="later"))
    assert [row["item_id"] for row in api.history()] == ["q4", "q3", "q2", "q1", "q0", "later"]
    assert max(times(api)) <= clock.now()
    for hours in (0, 30):  # by then they are in the past
        monkeypatch.setattr(clock, "now", lambda hours=hours: now + 60_000 + hours * HOUR)
        assert [post(api, [one])["duplicates"] for one in fast] == [1] * 5
    assert_consistent(api.service)


@on_both_databases
@pytest.mark.parametrize("clock_now", [YEAR_2000, 10**9, 4 * 10**12])
def test_sent_at_takes_the_clocks_error_off(api, clock_now):
    sent = [answer(item=f"q{n}", timestamp=clock_now - n * 60_000) for n in (2, 1)]
    sent[0] |= {"shown_at": clock_now - 130_000, "event_id": "e"}
    assert post(api, sent, sent_at=clock_now)["stored"] == 2
    assert times(api) == pytest.approx([clock.now() - n * 60_000 for n in (2, 1)], abs=30_000)
    assert clock.from_iso(api.history()[0]["shown_at"]) == times(api)[0] - 10_000
    assert post(api, sent, sent_at=clock_now + HOUR)["duplicates"] == 2


@on_both_databases
def test_an_amendment_moves_an_answer_and_a_resend_does_not_move_it_back(api):
    wrong = answer(item="first", timestamp=YEAR_2000, event_id="e")
    api.record(wrong, answer(item="second", timestamp=T0))
    api.typed.amend("ada", "e", timestamp=T0 + HOUR)
    unnamed, corrected = wrong | {"event_id": None}, wrong | {"timestamp": T0 + HOUR}
    resends = wrong, unnamed, corrected, corrected | {"event_id": None}
    assert [api.record(one)["duplicates"] for one in resends] == [1] * 4
    assert times(api) == [T0, T0 + HOUR]
    assert api.post("/v1/interactions/amend", json=which()).is_success
    refused = api.post("/v1/interactions/amend", json=which(timestamp=T0 // 1000))
    assert (refused.status_code, refused.json()["code"]) == (422, "bad_timestamp")
    assert_consistent(api.service)


def which(**changes):
    return {"student_id": "ada", "event_id": "e", **changes}


def test_an_erased_answer_from_a_fast_clock_stays_erased(api):
    fast = answer(timestamp=clock.now() + 20 * HOUR)
    api.record(fast)
    api.delete("/v1/students", params={"student_id": "ada"})
    assert api.record(fast)["rejected"][0]["code"] == "erased_student"


def test_a_file_read_in_too_western_a_zone_is_placed_at_its_import(api, take, store):
    local = clock.to_iso(clock.now() + 8 * HOUR)[:19]
    log = csv("student_id,item_id,correct,timestamp", [("ada", "q", 1, local)])
    assert [take(log)["stored"] for _ in range(2)] == [1, 0]
    assert times(api)[0] <= clock.now()
    assert take(log, "log.csv", "--time-zone", "Asia/Tokyo")["changed"] == 1
    assert times(api) == pytest.approx([clock.now() - HOUR], abs=60_000)
    store.run("export", "all.csv")
    assert take(Path("all.csv").read_text(), "all.csv")["duplicates"] == 1


def test_a_resend_with_a_stale_sent_at_does_not_undo_an_erasure(api, monkeypatch):
    now = clock.now()
    body = {"answers": [answer(timestamp=now - 1000)], "sent_at": now}
    post(api, **body)
    api.delete("/v1/students", params={"student_id": "ada"})
    monkeypatch.setattr(clock, "now", lambda: now + HOUR)
    assert post(api, **body)["stored"] == 0


@pytest.mark.parametrize("moment", [0, 2**70])
def test_sent_at_excuses_no_impossible_time(api, moment):
    receipt = post(api, [answer(timestamp=moment)], sent_at=moment + 60_000)
    assert receipt["rejected"][0]["code"] == "bad_timestamp"


@on_both_databases
def test_a_moved_answer_follows_the_rules_of_its_new_time(api):
    api.record(answer(item="q", correct=False, response="b", timestamp=T0, event_id="e"))
    api.submit("items/regrade", item_id="q", keys=["b"], before=T0 + HOUR)
    api.submit("items/void", item_id="q", before=T0 - HOUR)
    moves = [api.typed.amend("ada", "e", timestamp=T0 + hours * HOUR) for hours in (2, -2, 0)]
    assert [(a.correct, a.void) for a in moves] == [(False, False), (True, True), (True, False)]
    assert_consistent(api.service)
