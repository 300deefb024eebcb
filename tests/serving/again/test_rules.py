"""A regrade or a void is a rule that is kept, and each can be undone exactly."""

import pytest

from tests.support.api import T0, answer
from tests.support.ledger import assert_consistent
from tests.support.postgres import on_both_databases
from tests.support.quizzes import csv
from tutortrace.serving.engine import sweeping, undoing
from tutortrace.serving.service import answers as answer_service

HEADER = "student_id,item_id,correct,timestamp,response"


def marks(api):
    return [(row["correct"], row.get("score")) for row in api.history()]


def chose(response, correct, n, **fields):
    return answer("ada", "q", correct, response=response, timestamp=T0 + n, **fields)


@on_both_databases
@pytest.mark.parametrize("undo", [{"keys": ["a"]}, {"undo": True}])
def test_a_regrade_is_undone_exactly(api, undo):
    api.record(
        chose("a", True, 0), chose("b", False, 1, score=0.6), chose("c", False, 2, score=0.3)
    )
    before = marks(api)
    api.submit("items/regrade", item_id="q", keys=["b"])
    assert marks(api) == [(False, None), (True, 1), (False, 0.3)]
    assert api.submit("items/regrade", item_id="q", **undo)["changed"] == 2
    assert marks(api) == before


def test_a_right_response_that_is_too_rare_to_be_listed_stays_right(api):
    common = [chose(f"r{n // 2:02}", n < 2, n) for n in range(40)]
    api.record(*common, chose("rare", True, 40))
    assert api.submit("items/regrade", item_id="q", keys=["r01"])["changed"] == 4
    assert marks(api)[-1] == (True, None)


@on_both_databases
def test_later_answers_meet_a_regrade(api, take):
    api.record(chose("b", False, 5))
    api.submit("items/regrade", item_id="q", keys=["b"], before=T0 + 100)
    api.record(chose("a", True, 6))
    api.record(chose("b", False, 0), chose("a", True, 100))
    later = [("ada", "q", 0, T0 + 5, "b"), ("ada", "q", 0, T0 + 7, "b")]
    assert take(csv(HEADER, later))["duplicates"] == 1
    assert [correct for correct, _ in marks(api)] == [True, True, False, True, True]
    assert api.submit("items/regrade", item_id="q", undo=True)["changed"] == 4
    assert_consistent(api.service)


@on_both_databases
def test_later_answers_meet_a_void_and_the_item_is_not_asked(api, take):
    api.catalogue({"item_id": "q"}, {"item_id": "r"})
    api.submit("items/void", item_id="q")
    assert api.record(answer(item="q"))["stored"] == 1
    take(csv(HEADER, [("ada", "q", 1, T0, "a")]))
    assert not api.history()
    assert [item.item_id for item in api.typed.recommend("ada", k=2).items] == ["r"]
    assert api.submit("items/void", item_id="q", void=False)["changed"] == 2

    api.submit("items/void", item_id="q", before=T0 + 10)
    api.record(chose("a", True, 9), chose("a", True, 10))
    assert len(api.history()) == 2 and len(api.typed.recommend("bob", k=2).items) == 2
    assert_consistent(api.service)


def test_a_void_that_is_cut_off_is_finished_by_itself(store, take, monkeypatch):
    take(csv(HEADER, [("ada", "q", 1, T0, "a")]))
    monkeypatch.setattr(answer_service, "sweep", lambda *_: 0)
    store.run("items", "void", "q")
    assert store.json("export", "out.csv")["count"] == 0


@on_both_databases
@pytest.mark.parametrize("module", [sweeping, undoing])
def test_a_merge_beside_a_void_or_an_undo(api, take, monkeypatch, module):
    done = take(csv(HEADER, [("old", "q", 1, T0, "a")]))
    begin = module.unit_of_work

    def merge_first(database, student_ids):
        api.submit("students/merge", student_id="old", into="new")
        return begin(database, student_ids)

    monkeypatch.setattr(module, "unit_of_work", merge_first)
    if module is undoing:
        assert api.typed.undo_import(done["import_id"]) == 1
    else:
        assert api.typed.void_item("q") == 1
    assert not api.history("new")
