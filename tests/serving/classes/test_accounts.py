"""One person may have several accounts. Erasing, exporting and merging reach them all."""

from pathlib import Path

import pytest

from tests.serving.classes.conftest import SECRET
from tests.support.api import T0, Api, answer
from tests.support.ledger import assert_consistent
from tests.support.postgres import on_both_databases
from tutortrace.client import Interaction
from tutortrace.serving.service import Service

PAT = "pat@school.org"


def quiz(*students, day=1):
    rows = "".join(f"{student},q,1,2025-01-0{day}\n" for student in students)
    return f"student_id,item_id,correct,timestamp\n{rows}".encode()


@on_both_databases
@pytest.mark.parametrize("hash_emails", [False, True])
def test_erasing_and_exporting_find_every_account(store, monkeypatch, hash_emails):
    monkeypatch.setenv("TUTORTRACE_HASH_EMAILS", str(hash_emails))
    others = ["pat", "notpat@school.org", "no class/4711"]
    with Api(store, auth=True) as api:
        admin, teacher = store.key("admin"), store.key("teacher", "7b")
        api.use(store.key("teacher", "old/class")).upload(quiz("PAT@school.org"))
        api.use(teacher).upload(quiz(PAT, "lee"))
        api.use(admin).delete("/v1/classes", params={"class_id": "old/class"})
        sent = [answer(s, "q", timestamp=T0 + n) for n, s in enumerate(["Pat@School.org", "4711"])]
        api.record(*sent, *map(answer, others))
        api.submit("students/merge", student_id="4711", into="Pat@School.org")
        before = set(api.members())

        exported = store.json("export", "pat.csv", "--student", PAT)
        assert exported["count"] == len(Path("pat.csv").read_text().splitlines()) - 1 == 4
        assert api.typed.accounts(PAT) == api.typed.accounts("4711") == exported["accounts"]
        erased = api.delete("/v1/students", params={"student_id": PAT}).json()
        assert (erased["deleted"], erased["accounts"]) == (4, exported["accounts"])
        assert before - set(api.members()) | {"4711"} == set(erased["accounts"])
        if not hash_emails:
            assert api.members() == sorted(["7b/lee", *others])

        again = [*sent, answer("pAt@school.org", timestamp=T0), answer(PAT, timestamp=T0)]
        assert [r["code"] for r in api.record(*again)["rejected"]] == ["erased_student"] * 4
        assert api.use(teacher).upload(quiz("Pat@school.org", "lee"))["skipped"] == 1
        assert api.use(store.key("teacher", "8a")).upload(quiz(PAT))["stored"] == 0
        assert len(api.use(admin).members()) == 4
        assert_consistent(api.service)


def test_the_commands_fail_where_there_is_no_account(store):
    assert "No account" in store.refusal("students", "erase", "typo")
    assert "No account" in store.refusal("export", "typo.csv", "--student", "typo")
    assert "No account" in store.refusal("students", "merge", "typo", "--into", "ada")
    assert not Path("typo.csv").exists()
    with Api(store) as api:
        assert api.record(answer("typo", timestamp=T0))["stored"] == 1
        assert api.delete("/v1/students?student_id=other").json() == {"deleted": 0, "accounts": []}


def test_one_account_can_be_erased_alone(store):
    with Api(store) as api:
        api.submit("classes", classes=[{"class_id": "7b"}, {"class_id": "8a"}])
        api.record(*map(answer, ["5", "7b/5", "8a/5", "7b/15"]))
        assert "'5', '7b/5', '8a/5'" in store.run("students", "erase", "5", "--dry-run").out
        assert store.json("students", "erase", "7b/5")["accounts"] == ["7b/5"]
        assert store.json("students", "erase", "5", "--exact")["accounts"] == ["5"]
        assert api.members() == ["7b/15", "8a/5"]


@on_both_databases
def test_an_erased_student_who_had_left_the_class_stays_erased(school):
    api, teacher = school.api, school.site.key("teacher", "7b")
    assert api.use(teacher).upload(quiz("ada", "lee"))["stored"] == 2
    api.use(school.admin).submit(
        "classes", classes=[{"class_id": "7b", "remove": ["ada", "7b/lee"]}]
    )
    assert api.use(teacher).upload(quiz("lee", day=2))["stored"] == 1  # as a second account
    assert [api.use(school.admin).typed.erase(student) for student in ("ada", "lee")] == [9, 2]

    again = api.use(teacher).upload(quiz("ada", "lee", "sam"))
    assert again["skipped"] == 2 and "Skipped 2 answers" in str(again["notes"])
    roster = b"id,name\nada,Ada\nlee,Lee\nsam,Sam\n"
    listed = api.upload(roster, roster=True)
    assert listed["members"] == 1 and "Left out 2" in listed["notes"][-1]
    Path("roster.csv").write_bytes(roster)
    assert "Left out 2" in school.site.run("import", "--roster", "roster.csv", "--class", "7b").err
    assert api.members() == ["sam"]


@on_both_databases
def test_a_merged_id_stays_an_alias_on_every_route_and_in_files(school):
    api, old = school.api, answer("old", "shared1", timestamp=T0 - 1, event_id="first")
    api.record(old)
    assert api.submit("students/merge", student_id="old", into="ada") == {"moved": 1}
    for key in (school.admin, school.site.key("app", "7b")):
        assert api.use(key).record(old)["duplicates"] == 1
        assert api.record(answer("old", "shared2"), answer("ada", "shared3"))["stored"] == 2
        assert api.predict("old", "shared0", at=T0) == api.predict("ada", "shared0", at=T0)
        assert len(api.history("old")) == len(api.history("ada"))
        assert api.submit("interactions/amend", student_id="old", event_id="first", score=0.5)
        assert api.read("reviews", student_id="old") == api.read("reviews", student_id="ada")
    assert school.acting_as("app", SECRET).get("/v1/mastery?student_id=old").status_code == 403

    Path("log.csv").write_bytes(quiz("old"))
    assert school.site.json("import", "log.csv", "--class", "8a")["stored"] == 1
    api.use(school.admin).submit("classes", classes=[{"class_id": "9c", "add": ["old"]}])
    assert api.members(class_id="8a") == api.members(class_id="9c") == ["ada"]
    assert "old" not in api.members() and len(api.history("ada")) == 14
    assert_consistent(api.service)


@on_both_databases
def test_merges_can_be_repeated_chained_and_turned_round(api):
    def merge(student_id, into):
        return api.post("/v1/students/merge", json={"student_id": student_id, "into": into}).json()

    api.record(*map(answer, "abcd"))
    assert [merge("a", "b"), merge("a", "b"), merge("c", "a")] == [{"moved": n} for n in (1, 0, 1)]
    assert merge("a", "d")["code"] == "already_merged"
    assert merge("b", "a") == {"moved": 3} and api.members() == ["a", "d"]
    assert merge("typo", "d") == {"moved": 0}
    api.record(*map(answer, ["b", "c", "typo"]))
    assert [(s.student_id, s.answers) for s in api.typed.students()] == [
        ("a", 5),
        ("d", 1),
        ("typo", 1),
    ]


@on_both_databases
def test_a_post_that_races_a_merge_lands_in_the_account_that_stays(api, monkeypatch):
    api.record(answer("a"), answer("b"))
    service, merging = Service(api.settings), [{"student_id": "a", "into": "b"}]
    views = service.worker.views

    def look_and_then_merge(requests):
        seen = views(requests)
        if merging:
            api.submit("students/merge", **merging.pop())
        return seen

    monkeypatch.setattr(service.worker, "views", look_and_then_merge)
    assert service.answers.record([Interaction(**answer("a"))]).stored == 1
    assert [(s.student_id, s.answers) for s in api.typed.students()] == [("b", 3)]


@on_both_databases
def test_a_restore_erases_every_erased_account_and_no_other(store):
    with Api(store) as api:
        api.submit("classes", classes=[{"class_id": "7b"}])
        api.record(*map(answer, ["old", "ada", "7b/ada", PAT, "Pat@school.org"]))
        api.submit("students/merge", student_id="old", into="ada")
        Path("log.csv").write_bytes(quiz("7b/undone"))
        store.run("import", "log.csv")
        store.run("db", "backup", "backup")
        store.run("imports", "undo", 1)
        api.typed.erase("undone")
        api.typed.erase("old")
        api.typed.erase("Pat@school.org", exact=True)
        store.run("db", "restore", "backup")
        assert api.members() == [PAT] and api.record(answer("old", timestamp=T0))["rejected"]


def test_erasing_one_account_blocks_its_own_classes_files_and_no_others(school):
    api, ours = school.api, school.site.key("teacher", "7b")
    assert api.use(ours).upload(quiz("ada", "93"))["stored"] == 2
    api.use(school.admin).submit("classes", classes=[{"class_id": "7b", "remove": ["ada"]}])
    assert [api.typed.erase(student, exact=True) for student in ("ada", "7b/93")] == [9, 1]
    assert api.use(ours).upload(quiz("ada", "93"))["stored"] == 0
    assert school.acting_as("teacher", SECRET).upload(quiz("ada", "93"))["stored"] == 2
    Path("log.csv").write_bytes(quiz("93", "94"))
    assert school.site.json("import", "log.csv", "--class", "7b")["skipped"] == 1


def test_an_upload_finds_a_member_by_an_address_in_any_case(school):
    school.api.submit("classes", classes=[{"class_id": "7b", "add": ["Kim@School.org"]}])
    api = school.acting_as("teacher", "7b")
    assert api.upload(quiz("kim@school.org", "KIM@school.org", day=2))["students"] == 1
    assert api.members() == ["Kim@School.org", "ada", "sam"]


def test_an_address_is_found_behind_a_class_that_this_store_never_had(api):
    api.record(answer(f"7b/{PAT}"), answer("8a/Pat@School.org"), answer(f"7b/not{PAT}"))
    assert api.typed.accounts(PAT) == [f"7b/{PAT}", "8a/Pat@School.org"]


def test_an_erased_upload_does_not_come_back_once_its_student_is_a_member(store):
    with Api(store, auth=True) as api:
        admin, teacher = store.key("admin"), store.key("teacher", "7b")
        api.use(teacher).upload(quiz("lee"))
        api.use(admin).delete("/v1/students", params={"student_id": "7b/lee"})
        api.submit("classes", classes=[{"class_id": "7b", "add": ["lee"]}])
        assert api.use(teacher).upload(quiz("lee", "kim"))["stored"] == 1
