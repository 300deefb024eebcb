"""Derived data heals itself."""

import random

import numpy as np
import pytest

from tests.support import forking
from tests.support.api import T0, Api, answer
from tests.support.postgres import on_both_databases
from tests.support.programs import eventually
from tests.support.quizzes import csv
from tutortrace.schemas import clock
from tutortrace.serving.engine import relearning, settling
from tutortrace.serving.service import processes, settler
from tutortrace.serving.store.derived import backlog

STUDENTS, ITEMS = [f"s{n}" for n in range(12)], [f"sim-item-{n}" for n in range(6)]


def practice(count=300, start=T0):
    chance = random.Random(start)
    return [
        answer(
            chance.choice(STUDENTS),
            chance.choice(ITEMS),
            key == "a",
            response=key,
            timestamp=start + 9000 * n,
        )
        for n, key in enumerate(chance.choices("abc", [1, 6, 1], k=count))
    ]


def predictions(api):
    api.refresh()
    return np.array([api.predict(s, *ITEMS, at=T0 + clock.DAY_MS) for s in STUDENTS])


def is_settled(api):
    return api.get("/readyz").raise_for_status().json()["settled"]


def assert_relearning_changes_nothing(api):
    before = predictions(api)
    api.service.maintenance.relearn()
    assert abs(predictions(api) - before).max() < 1e-4


@pytest.fixture
def idle(store):
    """A worker that never polls, with answers that came in order."""
    with Api(store, poll_seconds=600) as api:
        api.record(*practice())
        assert is_settled(api)
        yield api


CHANGES = {
    "regrade": lambda api: api.submit("items/regrade", item_id=ITEMS[0], keys=["b"]),
    "void": lambda api: api.submit("items/void", item_id=ITEMS[0]),
    "tags": lambda api: api.catalogue({"item_id": ITEMS[0], "skills": ["halves"]}),
    "erasure": lambda api: api.delete("/v1/students", params={"student_id": "s0"}),
    "merge": lambda api: api.submit("students/merge", student_id="s0", into="s1"),
    "a newcomer's earlier answers": lambda api: api.record(answer("new", timestamp=T0)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_store_is_stale_after_a_change_until_it_has_settled(idle, store, change):
    CHANGES[change](idle)
    assert not is_settled(idle) and not store.json("db", "check", code=1)["ok"]
    idle.service.settler.settle_if_quick()
    assert is_settled(idle) and store.json("db", "check")["ok"]
    assert_relearning_changes_nothing(idle)


def test_promoting_importing_and_rolling_back_needs_no_command(store, stored_model, simulated):
    store.run("models", "add", stored_model, "--promote")
    store.run("import", simulated / "answers.csv")
    store.run("models", "rollback")
    with Api(store, poll_seconds=600) as api:
        assert is_settled(api)
        assert_relearning_changes_nothing(api)


@on_both_databases
def test_a_plain_import_of_an_untimed_log_is_a_replay(api, take):
    rows = [(a["student_id"], a["item_id"], a["correct"]) for a in practice()]
    take(csv("student_id,item_id,correct", rows))
    assert_relearning_changes_nothing(api)


def test_a_late_answer_in_a_large_store_replays_only_its_student(idle, monkeypatch):
    monkeypatch.setattr(backlog, "ANSWERS_PER_CHANGE", 100)
    monkeypatch.setattr(settling, "replay_store", lambda *_: pytest.fail("It replayed the store."))
    with idle.service.worker.database.read() as connection:
        query = "SELECT id, student, estimate FROM answers"
        before = set(connection.exec_driver_sql(query))
    idle.record(answer("s3", ITEMS[0], timestamp=T0 + 1))
    assert not is_settled(idle)
    idle.service.settler.settle_if_quick()
    assert is_settled(idle)
    with idle.service.worker.database.read() as connection:
        renewed = before - set(connection.exec_driver_sql(query))
    assert len(renewed) > 10 and len({row.student for row in renewed}) == 1


@on_both_databases
def test_one_process_relearns_at_a_time_and_another_takes_over(idle, monkeypatch):
    CHANGES["regrade"](idle)
    worker, pace = idle.service.worker, settling.Pace(share=1)
    with settling._lease(worker.database):
        settling.settle(worker, pace)
        assert not is_settled(idle)
    monkeypatch.setattr(relearning, "TRANSACTION_ANSWERS", 50)
    pace.stopping.set()
    settling.settle(worker, pace)
    assert not is_settled(idle)
    with worker.database.write() as connection:  # as a process that was killed leaves it
        assert backlog.lease(connection, clock.now() + 50)
    eventually(lambda: idle.service.settler.settle_if_quick() or is_settled(idle))
    assert_relearning_changes_nothing(idle)


def test_relearning_rests_for_most_of_the_time(monkeypatch):
    now, rests, pace = [0.0], [], settling.Pace()
    monkeypatch.setattr(settling, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    monkeypatch.setattr(pace.stopping, "wait", rests.append)
    pace.start()
    for now[0] in (0.5, 2.0, 2.5):
        pace(0, "")
    pace.rest()
    assert rests == [6.0, 1.5]


def test_a_large_store_is_relearned_in_a_process_of_its_own(api, monkeypatch):
    monkeypatch.setattr(settler, "LARGE_STORE", 0)
    started = []
    monkeypatch.setattr(processes, "context", lambda: started.append(True) or forking.context())
    api.record(*practice())
    CHANGES["regrade"](api)
    eventually(lambda: is_settled(api))
    assert started
    assert_relearning_changes_nothing(api)
