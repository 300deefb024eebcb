"""The live model's sums stay those of the stored answers."""

import threading

import numpy as np
import pytest

from tests.support.api import T0, Api, answer
from tests.support.ledger import assert_consistent, fold_all
from tests.support.postgres import on_both_databases, on_postgresql
from tests.support.replays import in_replay_order, write_log
from tutortrace.schemas.records import Interaction
from tutortrace.serving.engine import relearning
from tutortrace.serving.store.derived import evidence

ITEMS = [f"sim-item-{n}" for n in range(60)]
AT = 1_790_000_000_000


def view(api):
    return np.array([api.predict(s, *ITEMS, at=AT) for s in ("newcomer", "sim-student-1")])


@on_both_databases
def test_every_change_keeps_the_sums_and_stays_near_a_relearned_model(store, simulated, answers):
    rows = [a | {"event_id": str(n)} for group in in_replay_order(answers) for n, a in group]
    first = [{"student_id": "sim-student-1", "event_id": a["event_id"]} for a in rows]
    first = [f for f, a in zip(first, rows, strict=True) if a["student_id"] == "sim-student-1"]
    other = [a | {"student_id": "other", "correct": 0} for a in answers[:40]]
    store.run("import", write_log(rows), "--items", simulated / "items.csv")
    with Api(store) as api:
        for change in (
            lambda: store.run("import", write_log(other)),
            lambda: store.run("imports", "undo", 2),
            lambda: api.submit("interactions/amend", **first[0], void=True),
            lambda: [api.submit("interactions/amend", **f, correct=False) for f in first[1:9]],
            lambda: api.submit("interactions/amend", **first[0], void=False),
            lambda: api.delete("/v1/students", params={"student_id": "sim-student-2"}),
        ):
            before = view(api)
            change()
            assert_consistent(api.service)
            approximate = view(api)
            api.service.maintenance.relearn()
            assert_consistent(api.service)
            assert (approximate != before).any()
            # Each change touches a large share of so small a store.
            assert np.abs(view(api) - approximate).mean() < 0.07


def test_erasing_every_student_leaves_a_model_that_knows_nothing(api, answers):
    before = view(api)
    api.record(*answers)
    for student in {row["student_id"] for row in answers}:
        api.delete("/v1/students", params={"student_id": student})
    assert (view(api) == before).all()


@on_both_databases
def test_a_failed_write_teaches_nothing(api, answers, monkeypatch):
    def failing(*_):
        raise RuntimeError("the disk broke")

    api.record(*answers[:50])
    fold_all(api.service)
    before = view(api)
    with monkeypatch.context() as patch, pytest.raises(RuntimeError):
        patch.setattr(evidence, "save", failing)
        api.record(*answers[50:])
    assert (view(api) == before).all()


@on_both_databases
def test_relearning_beside_writes_and_after_an_interruption(api, answers, monkeypatch):
    monkeypatch.setattr(relearning, "TRANSACTION_ANSWERS", 1)
    api.record(*answers)
    api.catalogue(*({"item_id": item, "skills": [item[-1]]} for item in ITEMS))

    def meanwhile(done, note):
        api.record(answer("sim-student-4"), answer("newer"))
        api.delete("/v1/students", params={"student_id": "sim-student-3"})
        assert_consistent(api.service)
        if interruptions:
            raise interruptions.pop()

    interruptions = [KeyboardInterrupt()]
    with pytest.raises(KeyboardInterrupt):
        api.service.maintenance.relearn(meanwhile)
    assert api.service.maintenance.relearn(meanwhile) > 100
    assert_consistent(api.service)


@on_postgresql
def test_writers_of_other_students_and_items_do_not_wait(store, api, monkeypatch):
    """A late answer is added to the sums in its own transaction, which is held open here."""
    save, entered, release = evidence.save, threading.Event(), threading.Event()

    def holding_every_lock(connection, shard, changes):
        save(connection, shard, changes)
        if changes[0].item_id == "slow":
            entered.set()
            release.wait(60)

    api.catalogue(*({"item_id": i, "skills": ["shared"]} for i in ("slow", "quick")))
    api.record(answer("ada", "quick"), answer("bob", "quick"))
    fold_all(api.service)
    monkeypatch.setattr(evidence, "save", holding_every_lock)
    slow = api.service.answers.submit([Interaction(**answer("ada", "slow", timestamp=T0))])
    assert entered.wait(60)
    try:
        for sent in (answer("bob", "quick"), answer("bob", "quick", timestamp=T0)):
            assert api.record(sent)["stored"] == 1 and not slow.done()
    finally:
        release.set()
    assert slow.result().stored == 1
    assert_consistent(api.service)
    with Api(store) as cold:
        assert cold.predict("cy", "slow", "quick") == api.predict("cy", "slow", "quick")
