"""Classes, rosters, and merging, exporting and erasing students."""

import csv
from pathlib import Path

import pytest

from tests.support.api import T0, Api, answer
from tests.support.commands import Site
from tests.support.ledger import assert_consistent
from tests.support.postgres import on_both_databases
from tutortrace.client import ClassUpdate
from tutortrace.schemas import limits
from tutortrace.serving.service import classes


def counts(api):
    return {row["class_id"]: row["students"] for row in api.read("classes")["classes"]}


@on_both_databases
def test_a_class_is_a_set_and_not_a_search(api, monkeypatch):
    monkeypatch.setattr(classes, "TRANSACTION_MEMBERS", 3)
    names = [f"s{number}" for number in range(8)]
    api.catalogue({"item_id": "sim-item-1", "skills": ["sums"]})
    api.record(*map(answer, ["s1", "s1", "s2", "7b-other"]))
    updates = [
        {"class_id": "7b", "name": "B", "add": names * 2},
        {"class_id": "7b2", "add": ["s1"]},
    ]
    assert api.submit("classes", classes=updates) == {"stored": 2}
    api.submit("classes", classes=[{"class_id": "7b", "remove": ["s7", "never"]}])
    assert api.read("classes", limit=1) == {
        "classes": [{"class_id": "7b", "name": "B", "students": 7}],
        "next_cursor": "7b",
    }
    assert api.members(class_id="7b") == names[:7] and api.members(class_id="7b2") == ["s1"]
    client = api.typed
    pages = client.class_mastery("7b", page_size=2)
    assert [(s.student_id, s.skills[0].attempts) for s in pages] == [
        (name, {"s1": 2, "s2": 1}.get(name, 0)) for name in names[:7]
    ]
    answers = [api.read("quality", class_id=c)["overall"]["count"] for c in ("7b", "7b2")]
    assert answers == [3, 2] and api.read("quality")["overall"]["count"] == 4
    for route in ("students", "quality"):
        assert api.get(f"/v1/{route}?class_id=7").json()["code"] == "unknown_class"


def test_a_page_of_a_class_is_cut_to_the_limit_of_cells(api, monkeypatch):
    monkeypatch.setattr(limits, "CLASS_CELLS", 4)
    api.catalogue({"item_id": "q", "skills": ["a", "b"]})
    api.submit("classes", classes=[{"class_id": "7b", "add": ["x", "y", "z"]}])
    page = api.submit("mastery/batch", class_id="7b")
    assert len(page["students"]) == 2 and page["next_cursor"] == "y"


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("classes", {"classes": [{"class_id": "c", "add": ["a"], "remove": ["a"]}]}),
        ("classes", {"classes": [{"class_id": "c", "add": ["a"] * 60_000}] * 2}),
        ("mastery/batch", {}),
        ("mastery/batch", {"class_id": "c", "student_ids": ["a"]}),
        ("students/merge", {"student_id": "a", "into": "a"}),
        ("students/merge?dry_run=true", {"student_id": "a", "into": "b"}),
        ("items/void?dry_run=true", {"item_id": "q"}),
    ],
)
def test_an_ambiguous_request_is_refused(store, route, body):
    with Api(store) as api:
        assert api.post(f"/v1/{route}", json=body).status_code == 422
        assert counts(api) == {}


@on_both_databases
def test_erasing_a_class_erases_its_students_everywhere(api, monkeypatch):
    monkeypatch.setattr(classes, "TRANSACTION_MEMBERS", 7)
    names = [f"s{number}" for number in range(25)]
    api.record(*(answer(name, timestamp=T0) for name in [*names[:20], "stays"]))
    school = {"class_id": "school", "names": dict.fromkeys(names, "Grace Lee")}
    api.submit("classes", classes=[school, {"class_id": "club", "add": ["s1", "stays"]}])
    for misspelt in ("erase=true&dryrun=true", "erase=true&erase=false"):
        assert api.delete(f"/v1/classes?class_id=school&{misspelt}").status_code == 422
    assert api.delete("/v1/classes?class_id=school&erase=true&dry_run=true").json() == {
        "erased": 25
    }
    assert counts(api) == {"club": 2, "school": 25}
    assert api.delete("/v1/classes?class_id=school&erase=true").json() == {"erased": 25}
    assert counts(api) == {"club": 1} and api.members() == ["stays"]
    assert api.record(answer("s1", timestamp=T0))["rejected"][0]["code"] == "erased_student"
    assert api.delete("/v1/classes?class_id=school").status_code == 404
    assert_consistent(api.service)
    assert not any(b"Grace Lee" in file.read_bytes() for file in api.settings.home.glob("*.db*"))


@on_both_databases
def test_a_merge_keeps_every_answer_and_predicts_as_one_account_would(api, tmp_path):
    sent = [answer(None, f"q{n % 5}", n % 3 > 0, timestamp=T0 + 1000 * n) for n in range(300)]
    items = [{"item_id": f"q{n}", "skills": ["sums"]} for n in range(5)]
    api.catalogue(*items)
    api.record(
        *(a | {"student_id": "ab"[n % 2], "event_id": f"e{n // 2}"} for n, a in enumerate(sent))
    )
    api.submit("interactions/amend", student_id="a", event_id="e0", void=True)
    api.submit("classes", classes=[{"class_id": "7b", "names": {"a": "Ada"}}])
    api.predict("b", "q1")  # which this worker then holds
    assert api.submit("students/merge", student_id="a", into="b") == {"moved": 150}
    merged = api.read("interactions", student_id="b", voided=True)["interactions"]
    assert [a["void"] for a in merged] == [True] + [False] * 299
    assert len({a["event_id"] for a in merged}) == 300 and "void" not in api.history("b")[0]
    (member,) = api.read("students", class_id="7b")["students"]
    assert (member["student_id"], member["name"], member["answers"]) == ("b", "Ada", 299)
    assert api.members() == ["b"] and api.submit("students/merge", student_id="a", into="b") == {
        "moved": 0
    }
    assert_consistent(api.service)
    with Api(Site(tmp_path / "one")) as single:
        single.catalogue(*items)
        single.record(*(a | {"student_id": "b"} for a in sent[1:]))
        ours, theirs = (a.read("mastery", student_id="b")["skills"][0] for a in (api, single))
    assert (ours["attempts"], ours["level"]) == (299, pytest.approx(theirs["level"]))


def test_an_account_of_only_voided_answers_can_be_merged_into_a_new_one(api):
    api.record(answer("a", event_id="e"))
    api.submit("interactions/amend", student_id="a", event_id="e", void=True)
    assert api.submit("students/merge", student_id="a", into="new") == {"moved": 1}
    assert api.record(answer("new", event_id="e"))["duplicates"] == 1


@on_both_databases
def test_erasing_by_a_prefix_needs_a_dry_run_and_takes_back_what_was_learned(store):
    with Api(store) as api:
        api.record(*(answer(f"real{n}", "q", n % 2 == 0) for n in range(20)), answer("loadxy"))
        before = api.predict("newcomer", "q")
        api.record(*(answer(f"load_%{n}", "q", False) for n in range(45)))
        assert api.predict("newcomer", "q")[0] < before[0] - 0.1
        assert "--expected 45" in store.run("students", "erase", "--prefix", "load_%").out
        for query, status in (("", 422), ("&expected=44", 409), ("&student_id=real1", 422)):
            assert api.delete(f"/v1/students?prefix=load_%25{query}").status_code == status
        assert api.delete("/v1/students?student_id=real1&dry_run=true").json()["deleted"] == 1
        done = api.typed.erase_by_prefix("load_%", expected=45)
        assert (done.deleted, done.students, len(api.members())) == (45, 45, 21)
        assert api.predict("newcomer", "q") == pytest.approx(before, abs=1e-6)


@pytest.mark.parametrize("name", ["all.csv", "all.jsonl", "all.parquet", "all.xlsx"])
def test_an_export_gives_all_that_is_held_and_reads_back_without_the_voided(store, tmp_path, name):
    with Api(store) as api:
        api.record(*(answer(event_id=f"e{n}", timestamp=T0 + n) for n in range(3)), answer("other"))
        api.submit("interactions/amend", student_id="ada", event_id="e1", void=True)
        api.typed.update_classes([ClassUpdate(class_id="7b", names={"ada": "=A"})])
    assert store.json("export", "kept.csv", "--student", "ada")["count"] == 2
    assert store.json("export", name, "--student", "ada", "--voided")["count"] == 3
    if name == "all.csv":
        rows = list(csv.DictReader(Path(name).read_text().splitlines()))
        assert [(r["void"], r["name"], r["classes"]) for r in rows] == [
            (v, "'=A", "7b") for v in "010"
        ]
    assert Site(tmp_path / "other").json("import", name)["stored"] == 2


@on_both_databases
def test_a_roster_and_a_log_make_classes(store):
    Path("roster.csv").write_text("Class;Student ID;First name;Last name\n7b;007;Émile;Roy\n;8;;\n")
    Path("log.csv").write_text("student_id,item_id,correct\n007,q,1\n9,q,0\n")
    assert "line 3: class_id is empty" in store.refusal("import", "--roster", "roster.csv")
    files = "log.csv", "--roster", "roster.csv", "--class", "7c"
    assert store.json("import", *files, "--dry-run")["files"][0]["names"] == 1
    assert store.json("classes", "list") == {"classes": []}
    assert store.json("import", *files)["members"] == 2

    def listed(*flags):
        return [
            (s["student_id"], s.get("name"))
            for s in store.json("students", "list", *flags)["students"]
        ]

    assert listed("--class", "7c") == [("007", "Émile Roy"), ("8", None), ("9", None)]
    assert listed("--search", "emile") == listed("--class", "7b") == [("007", "Émile Roy")]
    store.run("imports", "undo", 1)
    assert listed("--class", "7c") == [("8", None)] and listed("--class", "7b") != []
    store.run("students", "erase", "007")
    store.run("classes", "update", "7c", "--name", "C", "--remove", "8")
    store.run("classes", "delete", "7b")
    assert store.json("classes", "list")["classes"] == [
        {"class_id": "7c", "name": "C", "students": 0}
    ]
