"""Whatever one class's key sends, another class's key reads what it read before."""

import uuid
from pathlib import Path

import pytest

from tests.serving.classes.conftest import OURS, SECRET, THEIRS, statement
from tests.serving.classes.test_scope import calls, replies
from tests.support.api import T0, Api, answer
from tests.support.ledger import assert_consistent
from tests.support.postgres import on_both_databases

COURSE = "http://adlnet.gov/expapi/activities/course"


def about(student, item_id, course=None, text=f"A {SECRET} text", **fields):
    """A statement by a student whose id is `lms_id(student)`."""
    parents = [{"id": course, "definition": {"type": COURSE}}] if course else []
    described = {"id": item_id, "definition": {"name": {"en": text}}}
    context = {"contextActivities": {"parent": parents}}
    return statement(student, object=described, context=context, **fields)


def lms_id(student):
    return f"school.example|{student}"


def send(api, *statements):
    assert api.post("/xapi/statements", json=statements).status_code == 200


@pytest.fixture
def both(school):
    """The student `lms_id("kim")` is in both classes too."""
    school.api.submit(
        "classes", classes=[{"class_id": c, "add": [lms_id("kim")]} for c in ("7b", SECRET)]
    )
    school.api.catalogue({"item_id": "bare"})
    school.api.record(answer(lms_id("kim"), "bare", timestamp=T0))
    return school


def readings(api):
    """What a teacher of 7b reads, apart from the figures of the live model that all share."""
    students = ["ada", "sam", lms_id("kim")]
    named = [f"{OURS}/planted", "shared0", "bare", "our card", f"{SECRET} item", f"{SECRET} card"]
    predictions = [api.submit("predict", student_id=s, item_ids=named) for s in students]
    reviews = [api.read("reviews", student_id=s)["reviews"] for s in students]
    due = [
        api.submit("recommend", student_id=s, strategy="review", k=99, recent=0) for s in students
    ]
    return {
        **{route: api.read(route) for route in ("items", "skills", "students", "classes")},
        "statistics": [(i["item_id"], i["answers"]) for i in api.read("items/statistics")["items"]],
        "histories": [api.read("interactions", student_id=s, voided=True) for s in students],
        "lengths": [reply["history_length"] for reply in predictions],
        "statuses": [[p["item_status"] for p in reply["predictions"]] for reply in predictions],
        "skills of students": [
            [(k["course"], k["skill"]) for k in api.read("mastery", student_id=s)["skills"]]
            for s in students
        ],
        "reviews": [{(r["skill"], r["item_id"]) for r in page} for page in reviews],
        "due": [{item["item_id"] for item in reply["items"]} for reply in due],
    }


@on_both_databases
def test_nothing_that_a_class_sends_changes_what_another_reads(both):
    api, keys = both.api, {r: both.site.key(r, SECRET) for r in ("ingest", "app", "teacher")}
    both.acting_as("app", "7b").record(answer("sam", "our card", rating=3, timestamp=T0))
    ours = both.site.key("teacher", "7b")
    before = readings(api.use(ours))
    assert (None, "our card") in before["reviews"][1] and "our card" in before["due"][1]

    taken_over = [about("secret-kim", i, THEIRS) for i in ("shared0", "bare", "our card")]
    api.use(both.admin).submit(
        "classes", classes=[{"class_id": SECRET, "add": [lms_id("secret-kim")]}]
    )
    send(
        api.use(keys["ingest"]),
        *taken_over,
        about("kim", f"{OURS}/planted", OURS),
        about("kim", f"{SECRET} item", OURS),
        about("kim", f"{SECRET} item in a shared course", "maths"),
        about("secret-kim", f"{SECRET} item of a shared skill"),
    )
    api.use(keys["teacher"]).catalogue(
        {"item_id": f"{SECRET} item of a shared skill", "skills": ["shared skill"]}
    )
    for key in keys.values():
        api.use(key)
        for item_id in ("our card", f"{SECRET} card", f"{SECRET} item", f"{THEIRS}/new"):
            api.post("/v1/interactions", json={"interactions": [answer("sam", item_id)]})
            old = answer("sam", item_id, rating=3, timestamp=T0 + 50_000)
            api.post("/v1/interactions", json={"interactions": [old]})
            tagged = {"item_id": item_id, "skills": [f"{SECRET} skill"]}
            api.post("/v1/items", json={"items": [tagged]})
        for item_id in ("shared0", "bare", "our card", f"{OURS}/q0"):
            api.post("/v1/items", json={"items": [{"item_id": item_id, "text": SECRET}]})
            api.post("/v1/items/void", json={"item_id": item_id})
            api.post("/v1/items/regrade", json={"item_id": item_id, "keys": ["a"]})
        for skill in ("shared skill", f"{OURS}/q skill"):
            api.post("/v1/skills/rename", json={"skill": skill, "to": SECRET})
        replies(api, "secret-eve", f"{THEIRS}/q0", SECRET)
    api.upload(b"student_id,item_id,correct,skills\nsam,shared0,1,secret\nada,q,0,\n")
    api.upload(f"id,name\nsam,{SECRET}\nada,{SECRET}\n".encode(), roster=True)

    assert f"A {SECRET} text" in api.get("/v1/items").text  # which its own class does read
    assert readings(api.use(ours)) == before
    assert SECRET not in "".join(text for *_, text in replies(api, "sam", "shared0", "7b")).lower()
    sent = [answer("ada", item_id) for item_id in ("shared0", "bare", "our card")]
    assert both.acting_as("app", "7b").record(*sent)["stored"] == 3
    assert_consistent(api.service)


def test_the_sending_routes_are_those_that_the_test_above_uses():
    writing = {"interactions", "items", "items/void", "items/regrade", "imports"}
    writing |= {"interactions/amend", "interactions/amend/batch", "skills/rename"}
    writing |= {"alerts/acknowledge"}  # which tests/serving/test_alerts.py tries with another class
    reading = {"predict", "predict/batch", "recommend", "mastery/batch", "mastery/ranking"}
    reading |= {"items/similar", "items/similarity", "items/match", "forecast"}
    posts = {route[9:] for route in calls("", "", "") if route.startswith("POST")}
    assert posts == writing | reading


@on_both_databases
def test_a_class_that_sends_an_id_first_gains_no_hold_on_others_answers(both):
    api, theirs = both.api, both.site.key("teacher", SECRET)
    send(both.acting_as("ingest", SECRET), about("kim", "quiz"))
    send(both.acting_as("ingest", "7b"), ours := about("kim", "quiz", text="Ours"))
    assert api.use(both.admin).record(answer("ada", "quiz", response="a"))["stored"] == 1

    assert api.use(theirs).read("items/statistics", item_id="quiz")["items"][0]["answers"] == 1
    assert api.submit("items/void", item_id="quiz") == {"changed": 1}
    assert api.post("/v1/items/regrade", json={"item_id": "quiz", "keys": ["a"]}).is_client_error
    voiding = statement("x", "voided", object={"objectType": "StatementRef", "id": ours["id"]})
    send(both.acting_as("ingest", SECRET), voiding)
    both.acting_as("teacher", "7b")
    assert api.history("ada")[-1]["item_id"] == api.history(lms_id("kim"))[-1]["item_id"] == "quiz"
    assert api.read("items", item_id="quiz")["items"] == []
    assert api.submit("items/void", item_id="quiz") == {"changed": 1}


@on_both_databases
def test_only_an_admin_shares_an_item_and_must_say_so(both):
    api, ours, own_id = both.api, both.site.key("app", "7b"), f"{THEIRS}/q0"
    send(both.acting_as("ingest", SECRET), about("kim", "quiz", THEIRS))
    body = {"items": [{"item_id": "quiz"}], "shared": True}
    assert both.acting_as("teacher", SECRET).post("/v1/items", json=body).status_code == 403
    moved = [{"item_id": item_id, "course": None} for item_id in ("quiz", own_id)]
    assert api.use(both.admin).catalogue(*moved) == {"stored": 2, "private": 2}
    assert SECRET not in api.use(ours).get("/v1/items").text

    assert api.use(both.admin).submit("items", **body) == {"stored": 1}
    assert api.use(ours).history(lms_id("kim"))[-1]["item_id"] == "quiz"
    assert "no item 'typo'" in both.site.refusal("items", "share", "typo")
    assert "Shared 4 items" in both.site.run("items", "share", "--class", SECRET).out
    assert api.record(answer("ada", own_id))["stored"] == 1 and len(api.history("sam")) == 12
    assert both.acting_as("teacher", SECRET).post("/v1/items/void", json=moved[0]).is_client_error


def test_an_operators_import_and_models_publish_no_private_item(both, stored_model):
    api = both.acting_as("app", SECRET)
    api.record(answer("sam", f"{SECRET} card", rating=3, timestamp=T0), answer("sam", "sim-item-1"))
    both.site.run("export", "all.csv", "--items", "items.csv")
    assert both.site.json("import", "all.csv", "--items", "items.csv")["stored"] == 0
    both.site.run("models", "add", stored_model)
    both.acting_as("app", "7b")
    assert SECRET not in api.get("/v1/items").text + str(api.history("sam"))
    assert api.history("sam")[-1]["item_id"] == "sim-item-1"  # which the model describes


@on_both_databases
def test_a_rejected_statement_describes_no_item(store):
    with Api(store) as api:
        api.delete("/v1/students", params={"student_id": lms_id("gone")})
        send(api, about("gone", "essay"), first := about("kim", "quiz"))
        send(api, about("kim", "other", id=first["id"]), about("kim", "new", id=str(uuid.uuid4())))
        Path("log.csv").write_text(
            f"student_id,item_id,correct\n{lms_id('gone')},diary,1\nlee,quiz,1\n"
        )
        assert store.json("import", "log.csv")["skipped"] == 1
        assert [item["item_id"] for item in api.read("items")["items"]] == ["new", "quiz"]


@on_both_databases
def test_an_id_that_is_taken_looks_like_any_other(school):
    api, log = school.api, b"student_id,item_id,correct,timestamp\ntaken,q,1,2025-01-01\n"
    log += b"free,q,1,2025-01-01\nzed,q,1,2025-01-01\n"
    api.record(answer("7b/taken", "shared1"), answer("7b/taken", "shared2"))
    school.acting_as("teacher", "7b")
    assert "~" not in str([api.upload(log, dry_run=True), api.upload(log)])
    assert api.upload(log)["duplicates"] == 3

    listed = ["7b/free", "7b/taken", "7b/zed", "ada", "sam"]
    assert [s.student_id for s in api.typed.students(page_size=1)] == listed
    assert [s.student_id for s in api.typed.class_mastery("7b", page_size=1)] == listed
    assert api.members(search="~") == [] and api.members(search="7b/taken") == ["7b/taken"]
    assert school.acting_as("app", "7b").record(answer("7b/taken", "shared0"))["stored"] == 1
    assert [a["item_id"] for a in api.history("7b/taken")] == [f"{OURS}/q", "shared0"]
    outsider = api.use(school.admin).history("7b/taken")
    assert [a["item_id"] for a in outsider] == ["shared1", "shared2"]


def test_a_new_class_does_not_take_over_an_old_one(school):
    new = {"class_id": "7b", "new": True, "name": "Other", "add": ["secret-eve"]}
    refusal = school.api.post("/v1/classes", json={"classes": [new | {"class_id": "8a"}, new]})
    assert (refusal.status_code, refusal.json()["code"]) == (409, "class_exists")
    assert [(c.class_id, c.name, c.students) for c in school.api.typed.classes()] == [
        ("7b", None, 2),
        (SECRET, None, 2),
    ]


def test_a_teachers_roster_leaves_the_name_that_other_classes_see(school):
    api = school.api
    api.submit("classes", classes=[{"class_id": SECRET, "names": {"sam": "Sam Lee"}}])
    school.acting_as("teacher", SECRET).upload(f"id,name\nsam,{SECRET}\n".encode(), roster=True)
    assert api.read("students", search="sam")["students"][0]["name"] == SECRET
    school.acting_as("teacher", "7b")
    assert api.read("students", search="sam")["students"][0]["name"] == "Sam Lee"


@on_both_databases
def test_the_quality_of_a_class_has_its_own_alerts_and_last_answer(api):
    calm, odd = ([f"{name}{n}" for n in range(20)] for name in ("calm", "odd"))
    updates = [{"class_id": "calm", "add": calm}, {"class_id": "odd", "add": odd}]
    api.submit("classes", classes=[*updates, {"class_id": "idle", "add": ["nobody"]}])
    api.catalogue(*({"item_id": f"q{n}"} for n in range(20)))
    api.record(*(answer(s, f"q{n}", n % 2 == 0) for n in range(20) for s in calm + odd))
    first = api.read("quality")["last_answer"]
    api.record(*(answer(s, f"q{n}", n % 2 == 1) for n in range(20) for s in odd))
    whole, *each = (
        api.read("quality", **q) for q in ({}, *({"class_id": c} for c in ("odd", "calm", "idle")))
    )
    assert [bool(quality["alerts"]) for quality in (whole, *each)] == [True, True, False, False]
    assert [quality["last_answer"] for quality in each] == [whole["last_answer"], first, None]


def test_a_quiz_can_be_uploaded_again_once_its_questions_are_shared(school):
    api, log = school.acting_as("teacher", "7b"), b"student_id,item_id,correct,skills\nada,q,1,a\n"
    api.upload(log)
    school.site.run("items", "share", f"{OURS}/q")
    assert api.upload(log + b"sam,q,0,b\n")["stored"] == 1
    assert api.read("items", item_id=f"{OURS}/q")["items"][0]["skills"] == ["a"]
