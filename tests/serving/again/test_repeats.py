"""The same answer, by any two ways in, is stored once."""

import uuid

from tests.support.api import T0, answer
from tests.support.ledger import assert_consistent
from tests.support.postgres import on_both_databases
from tests.support.quizzes import csv
from tutortrace.client import Interaction
from tutortrace.schemas import clock

HEADER = "student_id,item_id,correct,timestamp"
ADA, QUESTION = "ada@example.org", "https://lms.example.org/q/1"
HOUR = 3_600_000


def statement(success, statement_id, moment=T0):
    return {
        "id": statement_id,
        "actor": {"mbox": f"mailto:{ADA}"},
        "verb": {"id": "http://adlnet.gov/expapi/verbs/answered"},
        "object": {"id": QUESTION},
        "result": {"success": success, "duration": "PT3S"},
        "timestamp": clock.to_iso(moment),
    }


def counts(summary):
    return summary["stored"], summary["changed"], summary["duplicates"]


def marks(api, student="ada"):
    return [row["correct"] for row in api.history(student)]


@on_both_databases
def test_a_file_and_then_the_client_or_a_statement(api, take):
    first = take(csv(HEADER, [(ADA, "q", 1, T0), (ADA, QUESTION, 1, T0), (ADA, "r", 0, T0)]))
    sent = Interaction(student_id=ADA, item_id="q", correct=True, timestamp=T0)
    assert api.typed.record([sent]).duplicates == 1
    assert api.post("/xapi/statements", json=statement(True, str(uuid.uuid4()))).is_success
    assert len(api.history(ADA)) == 3
    assert not api.typed.amend(ADA, sent.event_id, correct=False).correct

    assert api.typed.undo_import(first["import_id"]) == 1
    assert {row["item_id"] for row in api.history(ADA)} == {"q", QUESTION}


def test_the_clients_ids_do_not_set_an_answer_apart(api, take):
    take(csv(f"{HEADER},event_id", [("ada", "q", 1, T0, "row-1")]))
    twice = [Interaction(**answer("ada", item, timestamp=T0)) for item in "qqrr"]
    assert api.typed.record(twice).stored == 1


def test_only_different_event_ids_or_marks_make_two_attempts_at_one_moment(api):
    assert api.record(*[answer(timestamp=T0)] * 2)["duplicates"] == 1
    assert api.record(*(answer("bob", timestamp=T0, event_id=e) for e in "ab"))["stored"] == 2
    assert api.record(answer("bob", timestamp=T0, event_id="c"))["stored"] == 1
    attempts = [answer("cy", correct=correct, timestamp=T0) for correct in (False, True)]
    assert api.record(*attempts)["stored"] == api.record(*attempts[::-1])["duplicates"] == 2


@on_both_databases
def test_a_corrected_statement_stands_when_the_first_is_resent(api):
    statement_id = str(uuid.uuid4())
    for success in (False, True, False):
        sent = statement(success, statement_id)
        sent["object"]["definition"] = {"interactionType": "choice"}
        sent["result"]["response"] = "ab"[success]
        assert api.post("/xapi/statements", json=sent).is_success
    assert [(row["correct"], row["response"]) for row in api.history(ADA)] == [(True, "b")]


def test_a_file_adds_the_response_that_a_post_lacked(api, take):
    api.record(answer("ada", "q", timestamp=T0))
    take(csv(f"{HEADER},response", [("ada", "q", 1, T0, "b")]))
    assert [row["response"] for row in api.history()] == ["b"]


@on_both_databases
def test_another_time_zone_moves_the_answers(api, take):
    """The second attempt, read in Paris, falls on the first as it was read in UTC."""
    rows = [("ada", "q", 0, "2025-01-10 10:00"), ("ada", "q", 1, "2025-01-10 11:00")]
    take(csv(HEADER, rows))
    before = api.history()
    moved = take(csv(HEADER, rows), "log.csv", "--time-zone", "Europe/Paris")
    assert counts(moved) == (0, 2, 0)
    assert [row["timestamp"][11:13] for row in api.history()] == ["09", "10"]
    assert counts(take(csv(HEADER, rows), "log.csv", "--time-zone", "Europe/Paris")) == (0, 0, 2)
    api.typed.undo_import(moved["import_id"])
    api.typed.undo_import(moved["import_id"] + 1)
    assert api.history() == before
    assert_consistent(api.service)


def test_an_answer_an_hour_later_is_another(api, take):
    take(csv(HEADER, [("ada", "q", 1, "2025-01-10 10:00")]))
    assert take(csv(HEADER, [("ada", "q", 1, "2025-01-10 11:00")]))["stored"] == 1
    zoned = csv(HEADER, [("ada", "q", 1, "2025-01-10T09:00:00Z")])
    assert take(zoned, "zoned.csv", "--time-zone", "Europe/Paris")["stored"] == 1


def test_a_file_that_is_read_with_other_ids_stops(take):
    content = csv(f"{HEADER},login", [("ada", "q", 1, T0, "a1")])
    take(content)
    flags = "copy.csv", "--column", "student_id=login"
    assert "import 1" in take(content, *flags, "--dry-run", code=1)
    assert take(content, *flags, "--append")["stored"] == 1


@on_both_databases
def test_undoing_imports_in_any_order_leaves_what_the_others_say(api, take, store):
    versions = [[0, 0], [1, 0, 1], [1, 1, 1]]
    files = [csv(HEADER, [("ada", f"q{n}", m, T0 + n) for n, m in enumerate(v)]) for v in versions]
    take(files[0])
    assert counts(take(files[1], "log.csv", "--dry-run")) == (1, 1, 1) == counts(take(files[1]))
    assert counts(take(files[2])) == (0, 1, 2)
    for import_id, expected in ((2, [1, 1, 1]), (3, [0, 0]), (1, [])):
        store.run("imports", "undo", import_id)
        assert marks(api) == expected
        assert_consistent(api.service)


def test_a_later_file_leaves_an_amendment_in_force(api, take):
    take(csv(f"{HEADER},event_id", [("ada", "q", 0, T0, "e")]))
    api.typed.amend("ada", "e", correct=True)
    take(csv(f"{HEADER},event_id", [("ada", "q", 0.5, T0, "e")]))
    assert marks(api) == [True]


@on_both_databases
def test_a_merge_keeps_once_what_both_accounts_have(api, take):
    rows = [("q", 1, T0), ("r", 0, T0 + HOUR), ("s", 1, "")]
    first = take(csv(HEADER, [("old", *row) for row in rows]))
    rows[1] = "r", 1, T0 + HOUR
    second = take(csv(HEADER, [("new", *row) for row in rows]))
    api.record(*(answer(name, "t", timestamp=T0 - 1, event_id="e") for name in ("old", "new")))
    api.submit("students/merge", student_id="old", into="new")
    assert marks(api, "new") == [True] * 4
    api.typed.undo_import(second["import_id"])
    assert marks(api, "new") == [True, True, True, False]
    assert api.typed.undo_import(first["import_id"]) == 3
    assert_consistent(api.service)
