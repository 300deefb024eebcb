"""What a key that is bound to classes can reach, on every route."""

import re

import pytest

from tests.serving.classes.conftest import OURS, SECRET, THEIRS, School, statement
from tests.support.api import T0, Api, answer
from tests.support.postgres import on_both_databases

STRATEGIES = "target", "learn", "review", "placement"
BANK_LISTS = "suggestions", "groups", "duplicates"


def calls(student, item, class_id):
    """For each route, requests about this student, item and class: a query, or else a body."""
    amendment = {"student_id": student, "event_id": item, "correct": True}
    prediction = {"student_id": student, "item_ids": [item]}
    course, skill = item.rpartition("/")[0] or None, f"{item[:-1]} skill"
    return {
        "GET /v1/me": [{}],
        "POST /v1/interactions": [
            {"interactions": [answer(student, item, event_id=item)]},
            {"interactions": [], "recommend": {"student_id": student, "k": 100}},
        ],
        "GET /v1/interactions": [{"student_id": student, "voided": True}],
        "POST /v1/interactions/amend": [amendment],
        "POST /v1/interactions/amend/batch": [{"amendments": [amendment]}],
        "POST /v1/predict": [prediction],
        "POST /v1/predict/batch": [{"requests": [prediction | {"student_id": "ada"}, prediction]}],
        "POST /v1/recommend": [
            *({"student_id": student, "strategy": s, "k": 100, "recent": 0} for s in STRATEGIES),
            {"student_id": student, "item_ids": [item], "recent": 0},
            {"student_id": student, "similar_to": item, "recent": 0},
            {"student_id": student, "similar_to": item, "easier": True},
            {"student_id": student, "goal": [skill], "strategy": "learn"},
            {"class_id": class_id, "k": 100, "recent": 0},
        ],
        "POST /v1/forecast": [prediction, {"class_id": class_id, "item_ids": [item, "shared1"]}],
        "POST /v1/skills/rename": [{"skill": skill, "to": skill, "course": course}],
        "GET /v1/mastery": [{"student_id": student}, {"student_id": student, "course": course}],
        "POST /v1/mastery/batch": [{"student_ids": ["ada", student]}, {"class_id": class_id}],
        "POST /v1/mastery/ranking": [
            {"student_ids": ["ada", student], "skills": [{"skill": skill, "course": course}]},
            {"class_id": class_id},
        ],
        "GET /v1/mastery/history": [{"student_id": student, "skill": skill}],
        "GET /v1/reviews": [{"student_id": student}],
        "GET /v1/skills": [{}, {"course": course}],
        "GET /v1/items": [{}, {"item_id": item}, {"search": item}, {"course": course}],
        "GET /v1/items/similar": [{"item_id": item, "k": 100}],
        "POST /v1/items/similar": [
            {"item_ids": ["shared0", item], "k": 100, "diversity": 0.5},
            {"item_ids": ["shared0"], "k": 100, "by": "text", "exclude": [item]},
        ],
        "POST /v1/items/similarity": [{"pairs": [["shared0", item]]}],
        "GET /v1/items/statistics": [{}, {"item_id": item}, {"course": course}],
        "POST /v1/items": [{"items": [{"item_id": item, "active": True}]}],
        "POST /v1/items/void": [{"item_id": item, "void": False}],
        "POST /v1/items/regrade": [{"item_id": item, "keys": ["a"]}],
        "POST /v1/items/match": [{"text": "Add the fractions", "k": 99, "course": course}],
        **{f"GET /v1/items/{name}": [{}, {"course": course}] for name in BANK_LISTS},
        "GET /v1/students": [{}, {"search": student}, {"class_id": class_id}],
        "GET /v1/classes": [{}],
        "GET /v1/alerts": [{}, {"class_id": class_id}],
        "POST /v1/alerts/acknowledge": [{"alert_ids": [1]}],
        "GET /v1/imports": [{}, {"class_id": class_id}],
        "POST /v1/imports": [{"name": "quiz.csv", "class_id": class_id}],
        "DELETE /v1/imports": [{"import_id": 1}],
    }


# No bound key may call these, whatever it names.
ADMINS = {
    *("GET /v1/quality", "POST /v1/skills", "POST /v1/students/merge", "DELETE /v1/students"),
    *(
        "DELETE /v1/skills",
        "POST /v1/classes",
        "DELETE /v1/classes",
        "GET /v1/models",
        "POST /v1/models/rollback",
    ),
    "GET /v1/models/{version}/comparison",
    *("GET /v1/models/{version}/report", "POST /v1/models/{version}/promote"),
}


def replies(api, *about):
    """Each request's status and text. A listing is read a row at a time, with every cursor."""
    rows = []
    for route, requests in calls(*about).items():
        method, path = route.split()
        for given in requests:
            given = {name: value for name, value in given.items() if value is not None}
            place = "json" if method == "POST" and path != "/v1/imports" else "params"
            while True:
                paged = method == "GET" or (path == "/v1/mastery/batch" and "class_id" in given)
                response = api.request(
                    method, path, **{place: given | ({"limit": 1} if paged else {})}
                )
                rows.append((route, response.status_code, response.text))
                if not (cursor := response.json().get("next_cursor")):
                    break
                given["cursor"] = cursor
    return rows


def without_figures(rows, *names):
    """What differs by the moment, and the ids that the caller gave, are left out."""
    texts = [text for _, _, text in rows]
    for name in names:
        texts = [text.replace(name, "?") for text in texts]
    digits = str.maketrans("", "", "0123456789")
    return [(*row[:2], text.translate(digits)) for row, text in zip(rows, texts, strict=True)]


def test_the_walk_knows_every_route(store):
    with Api(store) as api:
        paths = api.get("/openapi.json").json()["paths"]
    routes = {f"{m.upper()} {p}" for p in paths for m in paths[p] if p.startswith("/v1/")}
    assert routes == calls("", "", "").keys() | ADMINS


@pytest.mark.parametrize("role", ["teacher", "app", "ingest"])
def test_a_bound_key_learns_nothing_of_another_class(school, role):
    api = school.acting_as(role, "7b")
    for method, path in map(str.split, ADMINS):
        assert api.request(method, path.format(version=1)).status_code == 403, path

    for about in (("sam", "shared0", "7b"), ("ada", f"{OURS}/q0", "7b")):
        allowed = replies(api, *about)
        assert [row for row in allowed if SECRET in row[2].lower() or row[1] >= 500] == []
    served = {route for route, status, _ in allowed if status == 200}
    assert len(served) >= {"teacher": 23, "app": 17, "ingest": 1}[role]

    foreign = replies(api, "secret-eve", "shared0", SECRET)
    unknown = replies(api, "nobody", "shared0", "nothing")
    assert without_figures(foreign) == without_figures(unknown)

    # Sam has answered these items, which the key still finds no more than ones that never were.
    hidden = replies(api, "sam", f"{THEIRS}/q0", "7b")
    absent = replies(api, "sam", "class none/q0", "7b")
    reads = [[r for r in rows if r[0] != "POST /v1/interactions"] for rows in (hidden, absent)]
    if role == "teacher":  # another key's answer to an unknown item is stored, and so differs
        assert without_figures(reads[0], THEIRS) == without_figures(reads[1], "class none")
    echoes = re.compile(f"{THEIRS}/q(0| skill)")  # of the ids that the requests gave
    assert [row for row in hidden if SECRET in echoes.sub("", row[2]).lower()] == []

    assert len(api.use(school.admin).history("secret-eve")) == 8 and api.history("nobody") == []


def test_the_walk_would_notice(school):
    """An admin's replies do name the other class."""
    rows = replies(school.api, "sam", "shared0", "7b")
    assert len({route for route, _, text in rows if SECRET in text}) >= 10


def test_a_trained_model_gives_no_neighbour_from_another_class(store, stored_model):
    store.run("models", "add", stored_model, "--promote")
    with Api(store, auth=True) as api:
        school = School(store, api)
        assert f"{THEIRS}/q1" in api.similar("shared1", k=100)
        rows = replies(school.acting_as("teacher", "7b"), "sam", "shared1", "7b")
    assert [row for row in rows if SECRET in row[2] or row[1] >= 500] == []


@on_both_databases
def test_a_foreign_answer_is_rejected_and_the_others_are_stored(school):
    api = school.acting_as("app", "7b")
    sent = answer("ada"), answer("secret-eve"), answer("nobody"), answer("sam", f"{THEIRS}/q0")
    receipt = api.record(*sent)
    assert receipt["stored"] == 1
    assert [(r["index"], r["code"]) for r in receipt["rejected"]] == [
        (n, "forbidden") for n in (1, 2, 3)
    ]
    body = {"interactions": [answer("ada")], "recommend": {"student_id": "secret-eve"}}
    assert api.post("/v1/interactions", json=body).status_code == 403
    amendments = [
        {"student_id": student, "event_id": event, "void": True}
        for student, event in (
            ("secret-eve", "shared0"),
            ("sam", f"{THEIRS}/q0"),
            ("sam", "shared0"),
        )
    ]
    receipt = api.submit("interactions/amend/batch", amendments=amendments)
    assert [r["code"] for r in receipt["rejected"]] == ["forbidden", "unknown_answer"]
    api.use(school.admin)
    assert [len(api.history(name)) for name in ("ada", "secret-eve", "sam")] == [9, 8, 11]


def test_only_teachers_and_admins_see_names(school):
    def names(api):
        return [s.get("name") for s in api.submit("mastery/batch", class_id="7b")["students"]]

    assert names(school.api) == names(school.acting_as("teacher", "7b")) == ["Ada Ödön", None]
    assert school.api.members(search="odon ada") == ["ada"]
    assert names(school.acting_as("app", "7b")) == names(school.acting_as("app")) == [None, None]


def test_a_teacher_changes_only_their_own_questions(school):
    api, our_item = school.acting_as("teacher", "7b"), f"{OURS}/q2"
    api.catalogue({"item_id": our_item, "skills": ["ratios"], "course": OURS})
    assert api.submit("items/void", item_id=our_item) == {"changed": 2}
    others = [{"item_id": i, "active": False} for i in ("shared0", f"{THEIRS}/q0", f"{OURS}/new")]
    for item in [*others, {"item_id": our_item, "course": None}]:
        items = [{"item_id": our_item, "active": False}, item]
        assert api.post("/v1/items", json={"items": items}).status_code == 403
    assert api.post("/v1/items/void", json={"item_id": "shared0"}).status_code == 403
    listed = api.read("items/statistics")["items"]
    assert [item["item_id"] for item in listed] == [f"{OURS}/q{n}" for n in range(4)]
    assert not any(item["active"] is False for item in api.use(school.admin).read("items")["items"])


def test_a_change_of_members_counts_at_once_on_another_worker(school):
    def status(student):
        return other.get("/v1/mastery", params={"student_id": student}).status_code

    with Api(school.site, auth=True) as other:
        other.use(school.site.key("teacher", "7b"))
        assert (status("ada"), status("new")) == (200, 403)
        school.api.submit(
            "classes", classes=[{"class_id": "7b", "add": ["new"], "remove": ["ada"]}]
        )
        assert (status("ada"), status("new")) == (403, 200)


@on_both_databases
def test_a_key_of_deleted_classes_reaches_nobody_even_if_the_id_is_used_again(school):
    key, api = school.site.key("teacher", "7b"), school.api
    assert api.use(key).members() == ["ada", "sam"]
    assert api.use(school.admin).delete("/v1/classes?class_id=7b").json() == {"erased": 0}
    api.submit("classes", classes=[{"class_id": "7b", "add": ["ada"]}])
    assert api.use(key).members() == [] == api.read("classes")["classes"]
    assert api.get("/v1/mastery?student_id=ada").status_code == 403
    api.upload(b"x", status=403)
    for each in (key, school.site.key("teacher", "7b")):
        assert {item["course"] for item in api.use(each).read("items")["items"]} == {None}
    assert [key["classes"] for key in school.site.json("keys", "list")["keys"]] == [
        None,
        [],
        ["7b"],
    ]


@on_both_databases
def test_statements_and_voids_reach_only_the_keys_students(school):
    def void(target):
        return statement("x", "voided", object={"objectType": "StatementRef", "id": target["id"]})

    def send(key, *statements):
        return school.api.use(key).post("/xapi/statements", json=statements).status_code

    def counted():
        api = school.api.use(school.admin)
        return {
            s["student_id"][-3:]: s["answers"]
            for s in api.read("students", search="-x")["students"]
        }

    first, other = statement("a-x"), statement("b-x")
    assert send(school.admin, first, other) == 200
    ours, _ = school.api.members(search="-x")
    school.api.submit("classes", classes=[{"class_id": "7b", "add": [ours]}])
    bound, early, late = school.site.key("ingest", "7b"), statement("a-x"), statement("b-x")
    assert (
        send(bound, statement("c-x"), statement("a-x"), void(other), void(early), void(late)) == 200
    )
    assert counted() == {"a-x": 2, "b-x": 1}
    assert school.api.read("items", search="c-x")["items"] == []
    assert send(school.admin, early, late) == send(bound, void(first)) == 200
    assert counted() == {"a-x": 1, "b-x": 2}
    assert send(school.site.key("teacher", "7b"), statement("a-x")) == 403


def test_keys_need_the_right_classes(store):
    assert "needs a class" in store.refusal("keys", "create", "--role", "teacher")
    assert "no --class" in store.refusal("keys", "create", "--role", "admin", "--class", "7b")
    assert (
        "Made the class '7b'" in store.run("keys", "create", "--role", "app", "--class", "7b").err
    )
    with Api(store) as api:  # without keys, only a bound one counts
        api.record(answer("ada", timestamp=T0))
        assert api.use(store.key("app")).members() == ["ada"]
        assert api.use(store.key("teacher", "7b")).members() == []


def test_a_teacher_renames_only_their_own_skills(school):
    def rename(skill):
        return api.post("/v1/skills/rename", json={"skill": skill, "to": "ratios"}).status_code

    later = {"skill": "later", "course": OURS, "prerequisites": [f"{OURS}/q skill"]}
    school.api.submit("skills", skills=[later, {"skill": "planned"}])
    api = school.acting_as("teacher", "7b")
    names = "shared skill", "planned", f"{THEIRS}/q skill", f"{OURS}/q skill"
    assert [*map(rename, names)] == [403, 403, 404, 200]
    skills = api.read("skills", course=OURS)["skills"]
    assert {s["skill"]: s["prerequisites"] for s in skills} == {"later": ["ratios"], "ratios": []}
