"""Files that are uploaded. Each upload starts a process, so a test makes several points."""

import gzip
import zipfile
from pathlib import Path

import pytest

from tests.serving.classes.conftest import OURS, SECRET
from tests.support.api import Api, answer
from tests.support.ledger import assert_consistent
from tests.support.postgres import on_both_databases
from tutortrace.schemas import limits

QUIZ = b"""student_id,item_id,correct,timestamp,event_id,course
ada,shared0,1,2025-03-01 10:00,shared0,class secret
secret-eve,shared0,0,2025-03-01 10:00,e2,
93992,Q2,0,2025-03-01 10:00,e3,
"""


@on_both_databases
def test_a_teacher_can_neither_claim_nor_touch_what_is_anothers(school):
    key = school.site.key("teacher", "7b")
    api = school.api.use(key)
    done = api.upload(QUIZ, time_zone="Europe/Paris")
    assert (done["stored"], done["files"][0]["file"]) == (3, "quiz.csv")
    assert api.members() == ["7b/93992", "7b/secret-eve", "ada", "sam"]
    last = api.history("ada")[-1]
    assert (last["item_id"], last["timestamp"]) == (f"{OURS}/shared0", "2025-03-01T09:00:00.000Z")
    assert api.history("7b/93992")[0]["correct"] is False
    assert api.read("items", item_id=f"{OURS}/shared0")["items"][0]["course"] == OURS

    api.catalogue({"item_id": f"{OURS}/Q2", "skills": ["ratios"]})
    (skill,) = api.read("mastery", student_id="7b/93992", skill="ratios")["skills"]
    assert skill["attempts"] == 1 and skill["course"] == OURS

    undo = f"/v1/imports?import_id={done['import_id']}"
    other = school.acting_as("teacher", SECRET)
    assert other.read("imports")["imports"] == [] and other.delete(undo).status_code == 404
    assert len(other.history("secret-eve")) == 8
    assert [entry["class_id"] for entry in api.use(key).read("imports")["imports"]] == ["7b"]
    assert api.delete(undo).json() == {"removed": 3, "restored": 0, "members": 2}
    assert api.members() == ["ada", "sam"] and len(api.history("ada")) == 8
    assert_consistent(api.service)


def test_a_first_upload_gets_a_course_and_ids_that_nothing_else_has(store):
    with Api(store, auth=True) as api:
        api.use(store.key("admin")).catalogue({"item_id": "class a-b/Q2"})
        api.record(answer("a/b/93992"))
        api.use(store.key("teacher", "a/b", "other"))
        assert "name one" in api.upload(QUIZ, status=422)["detail"]
        assert api.upload(QUIZ, class_id="a/b")["stored"] == 3
        assert api.history("a/b/93992")[0]["item_id"] == "class a-b (2)/Q2"
        assert api.upload(QUIZ, class_id="a/b")["duplicates"] == 3
        roster = b"name,id,section,class\nGrace Lee,93992,A,other\nNew Pupil,5,A,other\n"
        assert api.upload(roster, class_id="a/b", roster=True)["members"] == 2
        named = {
            s["student_id"]: s.get("name") for s in api.read("students", class_id="a/b")["students"]
        }
        assert (named["a/b/93992"], named["a/b/5"], len(named)) == ("Grace Lee", "New Pupil", 4)
        assert api.members(class_id="other") == []


def test_a_first_upload_avoids_the_ids_that_another_class_has_answered(store):
    with Api(store, auth=True) as api:
        api.use(store.key("admin")).submit("classes", classes=[{"class_id": "8a", "add": ["eve"]}])
        api.use(store.key("app", "8a")).record(answer("eve", "class 7b/Q2"))
        api.use(store.key("teacher", "7b")).upload(QUIZ)
        assert api.history("7b/93992")[0]["item_id"] == "class 7b (2)/Q2"


def test_an_admins_upload_is_what_the_command_would_do(store):
    with_blank = QUIZ.replace(b"Q2,0", b"Q2,")
    Path("quiz.csv").write_bytes(with_blank + b"zoe,Q2,perhaps,2025-03-01 10:00,e4,\n")
    flags = "--blanks", "wrong", "--skip-bad-rows", "--bad-rows", "bad_rows"
    with Api(store) as api:
        refusal = api.upload(Path("quiz.csv").read_bytes(), status=422, blanks="wrong")
        assert refusal["detail"].startswith("quiz.csv, line 5")
        client = api.typed
        foreseen = client.upload("quiz.csv", dry_run=True, skip_bad_rows=True, blanks="wrong")
        printed = store.json("import", "quiz.csv", "--dry-run", *flags)
        assert foreseen.model_dump(exclude_unset=True, exclude={"bad_rows"}) == printed
        assert [row.line for row in foreseen.bad_rows] == ["5"] and api.members() == []
        done = api.upload(gzip.compress(with_blank), "quiz.csv.gz", class_id="7b", blanks="skip")
        assert api.members(class_id="7b") == ["ada", "secret-eve"]
        assert done.keys() == store.json("import", "quiz.csv", *flags).keys()
        assert client.undo_import(done["import_id"] + 1) == 1
        assert client.undo_import(done["import_id"]) == 2


@pytest.mark.parametrize(
    "query",
    [
        *({"name": name} for name in ("../x.csv", "a\\b.csv", "..", "", "x" * 300, "a\0.csv")),
        *({flag: "x"} for flag in ("bad_rows", "items", "course", "dryrun", "time_zone", "column")),
        {"pass_mark": "nan"},
        {"blanks": ["skip", "wrong"]},
    ],
)
def test_a_bad_name_or_flag_is_refused(store, query):
    with Api(store) as api:
        assert api.upload(QUIZ, status=422, **query)["field"].startswith(next(iter(query)))


def test_an_upload_past_its_limits_is_refused(store):
    with Api(store) as api:
        api.upload(b"x" * (limits.BODY_BYTES + 1), status=413)
        bomb = gzip.compress(bytes(limits.UNPACKED_BYTES + 1), compresslevel=1)
        assert api.upload(bomb, "quiz.csv.gz", status=422)["code"] == "upload_too_large"
        with zipfile.ZipFile("quiz.zip", "w") as archive:
            archive.writestr("quiz.csv.gz", bomb)
        assert "unpacks" in api.upload(Path("quiz.zip").read_bytes(), "quiz.zip", 422)["detail"]
    assert list((store.home / "scratch").glob("*/")) == []


GRID = b"student_id,q1,q2\nsam,1,0\n9001,0,0\ns1@example.org,1,1\n"


def test_a_merge_and_an_erasure_last_through_later_uploads(store):
    with Api(store, auth=True, hash_emails=True) as api:
        admin, teacher = store.key("admin"), store.key("teacher", "Year 7")
        api.use(admin).submit("classes", classes=[{"class_id": "Year 7", "add": ["sam"]}])
        assert api.use(teacher).upload(GRID, "week1.csv", format="matrix")["stored"] == 6
        (hashed,) = api.members(search="s1@example.org")
        assert hashed.startswith("Year 7/hmac:")
        api.use(admin).submit("students/merge", student_id="Year 7/9001", into="ada")
        api.delete("/v1/students?student_id=sam")
        again = api.use(teacher).upload(GRID, "week1.csv", format="matrix")
        assert (again["stored"], again["duplicates"], again["skipped"]) == (0, 4, 2)
        assert api.upload(GRID.replace(b",0", b",1"), "week2.csv", format="matrix")["stored"] == 4
        assert api.members() == [hashed, "ada"] and len(api.history("ada")) == 4


def test_a_shared_students_other_class_neither_shows_nor_blocks(school):
    api, log = school.api, b"student_id,item_id,correct\nsam,q,1\nsam,q,0\n"
    api.record(answer("sam", "untimed", timestamp=None))
    roster = b"Student,ID,Class\n Points Possible,,\nSam (a secret note),sam,a\nEve,secret-eve,b\n"
    refusal = school.acting_as("teacher", SECRET).upload(roster, status=422, roster=True)
    assert refusal["code"] == "ambiguous_class"
    api.upload(roster, roster=True, ignore="class")
    assert api.members(search="note") == ["sam"]
    school.acting_as("teacher", "7b")
    assert api.members(search="note") == [] and SECRET not in api.get("/v1/students").text
    assert [api.upload(content)["stored"] for content in (log, log + b"sam,q,1\n")] == [2, 1]
    planted = school.acting_as("app", SECRET).record(answer("sam", f"{OURS}/still to come"))
    assert planted["rejected"][0]["code"] == "forbidden"


@on_both_databases
def test_undoing_an_import_into_the_wrong_class_ends_the_memberships_that_it_made(school):
    for number, students in enumerate((["secret-eve", "new", "ada"], ["new"])):
        rows = "".join(f"{name},q{number},1,2025-01-01\n" for name in students)
        Path("log.csv").write_text(f"student_id,item_id,correct,timestamp\n{rows}")
        school.site.run("import", "log.csv", "--class", "7b")
    api = school.acting_as("teacher", "7b")
    assert "secret-eve" in api.members() and api.read("imports")["imports"] == []
    school.site.run("imports", "undo", 1)
    assert api.members() == ["ada", "new", "sam"]
    school.site.run("imports", "undo", 2)
    assert api.members() == ["ada", "sam"]


@on_both_databases
def test_an_exports_names_are_kept_only_if_asked_and_replace_none(school):
    def names():
        return {row["student_id"]: row.get("name") for row in api.read("students")["students"]}

    export = b"Surname,First name,Username,Status,Completed,Q. 1 /1.00\n" + b"".join(
        b"Lee,%s,%s,Finished,25 March 2025 10:00,1\n" % (student.title(), student)
        for student in (b"ada", b"sam", b"kim")
    )
    api = school.acting_as("teacher", "7b")
    before = names()
    assert api.upload(export, "Week 1.csv")["files"][0]["quiz"] == "Week 1"
    assert names() == before | {"7b/kim": None}
    done = api.upload(export, "again.csv", quiz="Week 1", keep_names=True)
    assert (done["names"], done["files"][0]["quiz"]) == (3, "Week 1")
    assert names() == {"ada": "Ada Ödön", "sam": "Sam Lee", "7b/kim": "Kim Lee"}
    assert api.members(search="Lee, Kim") == ["7b/kim"]
    api.delete(f"/v1/imports?import_id={done['import_id']}").raise_for_status()
    assert names() == before | {"7b/kim": None}
