"""Statements as Moodle's logstore, Open edX and H5P send them."""

import hashlib
import json
import re
import shlex
import subprocess
import sys
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest
import sqlalchemy as sa

from tests.serving.files.conftest import CASES
from tests.support.api import Api, answer
from tests.support.commands import Site
from tests.support.postgres import on_both_databases
from tests.support.programs import ROOT
from tutortrace.schemas import clock, limits
from tutortrace.schemas.api import PredictRequest
from tutortrace.serving.service import Service
from tutortrace.serving.settings import Settings
from tutortrace.serving.store.answers import statements
from tutortrace.serving.store.backends import pool

URL, ADDRESS, ORIGIN = "/xapi/statements", "Ada@example.org", "https://lms.example.org"
IDS = [str(uuid.UUID(int=number)) for number in range(1, 4)]


def case(sender):
    return json.loads((CASES / f"xapi_{sender}.json").read_text())


def statement(item="q", **fields):
    return {
        "actor": {"name": "Ada Example", "mbox": f"mailto:{ADDRESS}"},
        "verb": {"id": "http://adlnet.gov/expapi/verbs/answered"},
        "object": {"id": item},
        "result": {"success": True},
        "timestamp": "2025-03-03T09:00:00Z",
    } | fields


def voiding(statement_id):
    target = {"objectType": "StatementRef", "id": statement_id}
    return statement(verb={"id": "http://adlnet.gov/expapi/verbs/voided"}, object=target)


def send(api, body):
    response = api.post(URL, content=json.dumps(body))
    assert response.status_code == 200, response.text
    return response.json()


def counted(api):
    samples = re.findall(r'xapi_statements_total{outcome="(\w+)"} (\d+)', api.get("/metrics").text)
    return {outcome: int(count) for outcome, count in samples}


def exported(site):
    site.run("export", "out.jsonl")
    return [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(
    ("sender", "correct", "groups"),
    [("moodle", [True, False], 1), ("openedx", [True, False], 1), ("h5p", [True], 0)],
)
def test_a_post_stores_what_the_file_does_and_only_once(
    site, api, tmp_path, sender, correct, groups
):
    body = case(sender)
    ids = send(api, body)
    assert len(ids) == (len(body) if isinstance(body, list) else 1)
    assert all(len(statement_id) == 36 for statement_id in ids)
    send(api, body)
    posted = exported(site)
    assert [a["correct"] for a in posted] == correct
    assert len({a["group_id"] for a in posted} - {None}) == groups
    assert site.json("import", CASES / f"xapi_{sender}.json")["stored"] == 0
    (other := Site(tmp_path / "other")).run("import", CASES / f"xapi_{sender}.json")
    if sender == "h5p":  # it gives no time, so a post has the server's
        assert posted[0]["elapsed_ms"] == 4520
        posted[0]["timestamp"] = None
    assert exported(other) == posted


@on_both_databases
def test_bad_statements_are_counted_and_block_nothing(api):
    odd = [
        7,
        {},
        statement(actor={"name": "Ada Example"}),
        statement(timestamp="yesterday"),
        statement(timestamp="2999-01-01T00:00:00Z"),
        statement(result={"score": {"scaled": float("nan")}}),
        statement(item="\ud800"),
        statement(item="a\0b"),
    ]
    others = [
        statement(verb={"id": "http://adlnet.gov/expapi/verbs/attempted"}),
        statement(result={}),
    ]
    twins = [statement(id=IDS[0]), statement(id=IDS[0]), statement("r", id=IDS[0])]
    assert len(send(api, odd + others + twins)) == 13
    assert counted(api) == {"invalid": 8, "ignored": 2, "stored": 1, "duplicate": 1, "rejected": 1}
    assert len(api.history(ADDRESS)) == 1


@pytest.mark.parametrize("path", ["actor", "actor.account", "verb.id", "object.definition",
    "object.definition.description", "result", "result.score", "result.duration", "context",
    "context.contextActivities.parent", "id", "timestamp"])  # fmt: skip
def test_no_value_of_a_wrong_type_fails_a_request(api, path):
    batch = []
    for value in (
        None,
        1e308,
        "\ud800\0",
        [],
        [None, {"id": "\ud800"}],
        {"en": [1]},
        True,
        "P9999999999D",
    ):
        batch.append(inner := case("moodle")[1])
        *parents, last = path.split(".")
        for key in parents:
            inner = inner[key]
        inner[last] = value
    assert len(send(api, batch)) == sum(counted(api).values()) == 8


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ({"score": {"scaled": 0.5}}, [(False, 0.5)]),
        ({"score": {"raw": 50, "min": 0, "max": 100, "scaled": 0}, "success": True}, [(True, 0.5)]),
        ({"score": {"scaled": -0.5}, "duration": "soon"}, [(False, 0)]),
        ({"score": {"raw": 0, "max": 0, "scaled": 0}, "success": False}, []),
    ],
)
def test_scores(api, result, expected):
    send(api, statement(result=result))
    assert [(a["correct"], a["score"]) for a in api.history(ADDRESS)] == expected


def test_users_of_two_sites_and_a_second_try_stay_apart(site, api):
    send(
        api,
        [statement(actor={"account": {"homePage": f"https://{h}", "name": 41}}) for h in "ab"],
    )
    tries = [
        statement(timestamp=None, result={"success": False, "duration": f"PT{n}S"}) for n in (4, 9)
    ]
    send(api, tries)
    assert [a["student_id"] for a in exported(site)] == ["a|41", "b|41", ADDRESS, ADDRESS]


@on_both_databases
def test_a_void_works_in_either_order_and_a_resend_does_not_undo_it(api):
    assert api.put(URL, params={"statementId": IDS[0]}, json=statement("a")).status_code == 204
    (derived,) = send(api, statement("b"))
    send(api, [voiding(IDS[0].upper()), voiding(derived), voiding(IDS[1])])
    send(api, [statement("a", id=IDS[0]), statement("c", id=IDS[1]), statement("d", id=IDS[2])])
    assert [a["item_id"] for a in api.history(ADDRESS)] == ["d"]


def test_a_file_voids_its_own_statements_and_stored_ones(site, api):
    send(api, statement("a", id=IDS[0]))
    lines = [statement("b", id=IDS[1]), statement("c"), voiding(IDS[0]), voiding(IDS[1])]
    Path("log.jsonl").write_text("\n".join(json.dumps({"statement": line}) for line in lines))
    site.run("import", "log.jsonl")
    assert [a["item_id"] for a in api.history(ADDRESS)] == ["c"]


def test_statements_fill_the_catalogue_and_leave_an_authors_fields(api):
    first = case("moodle")[1]["object"]["id"]
    api.catalogue({"item_id": first, "text": "Ours", "topic": None})
    send(api, case("moodle"))
    items = [(item["text"], item["topic"]) for item in api.read("items")["items"]]
    assert items == [("Ours", None), ("Is 2/4 more than 1/2?", "Fractions")]


@pytest.mark.parametrize(
    "body",
    [
        b"{",
        b"7",
        b"\xff",
        b"[" * 100_000,
        b"[" * 101 + b"]" * 101,
        b"[%b0]" % (b"0," * limits.BATCH),
    ],
    ids=range(6),
)
def test_a_malformed_or_oversized_body_is_refused(api, body):
    assert api.post(URL, content=body).status_code == 400


def test_a_put_without_its_id_is_a_400_and_head_is_answered(api):
    assert api.put(URL, json=statement()).status_code == 400
    assert api.put(URL, params={"statementId": IDS[0]}, json=[]).status_code == 400
    assert [api.head(url).status_code for url in (URL, "/xapi/about")] == [200, 200]


@pytest.mark.parametrize(("blanks", "stored"), [("skip", "cd"), ("wrong", "abcd")])
def test_a_skipped_question_is_a_blank_in_a_post_and_in_a_file(store, blanks, stored):
    in_moodle = {"context": case("moodle")[1]["context"]}
    body = [
        statement("a", result={"success": False, "response": ""}),
        statement("b", result={"success": False, "response": None}, **in_moodle),
        statement("c", result={"success": False, "response": None}),
        statement("d", result={"success": True, "response": ""}),
    ]
    with Api(store, xapi_blanks=blanks) as api:
        send(api, body)
        assert [a["item_id"] for a in api.history(ADDRESS)] == list(stored)
    Path("log.json").write_text(json.dumps(body))
    done = store.json("import", "log.json", "--blanks", blanks)
    assert (done["stored"], done["duplicates"]) == (0, len(stored))
    assert done["files"][0]["blanks"]["count"] == 2


@pytest.mark.parametrize("duration", ["PT4S", None])
def test_twins_without_an_id_or_time_are_a_resend_only_within_an_hour(api, monkeypatch, duration):
    twin = statement(timestamp=None, result={"success": True, "duration": duration})
    start = clock.now() // 3_600_000 * 3_600_000 - 60_000  # a minute before a full hour
    for minutes, answers in ((0, 1), (2, 1), (120, 2), (122, 2), (1440, 3)):
        monkeypatch.setattr(clock, "now", lambda minutes=minutes: start + minutes * 60_000)
        (statement_id,) = send(api, twin)
        history = api.history(ADDRESS)
        assert len(history) == answers and statement_id in {a["event_id"] for a in history}
    send(api, [twin, twin])
    assert len(api.history(ADDRESS)) == 4


def test_an_ingest_key_sends_and_reads_nothing(store):
    key = store.key("ingest")
    bearer = {"Authorization": f"Bearer {key}"}
    with Api(store, auth=True) as api:
        assert "1.0.3" in api.get("/xapi/about").json()["version"]
        for auth in (None, ("lms", "wrong")):
            refused = api.post(URL, json=statement(), auth=auth)
            assert refused.status_code == 401 and "Basic" in refused.headers["WWW-Authenticate"]
        sent = api.post(URL, json=statement(), auth=("lms", key))
        assert sent.status_code == 200 and sent.headers["X-Experience-API-Version"] == "1.0.3"
        assert api.get(f"{URL}?limit=1", headers=bearer).json() == {"statements": [], "more": ""}
        statuses = {
            (method, path): api.request(
                method, path, headers=bearer, json={"interactions": [answer()]}
            ).status_code
            for path, methods in api.get("/openapi.json").json()["paths"].items()
            for method in methods
            if path.startswith("/v1/")
        }
    assert statuses.pop(("post", "/v1/interactions")) == 200 and set(statuses.values()) == {403}


@pytest.mark.parametrize("auth", [True, False])
def test_only_stated_origins_may_send_from_a_page(store, auth):
    key = ("lms", store.key("ingest"))
    asked = {"Access-Control-Request-Method": "POST"}
    asked["Access-Control-Request-Headers"] = "authorization,content-type,x-experience-api-version"
    with Api(store, auth=auth, xapi_origins=[ORIGIN]) as api:
        for origin, allowed in ((ORIGIN, ORIGIN), ("https://other.example.org", None)):
            for response in (
                api.options(URL, headers={"Origin": origin} | asked),
                api.post(URL, json=statement(), headers={"Origin": origin}, auth=key),
            ):
                assert response.headers.get("Access-Control-Allow-Origin") == allowed
                assert response.is_success or not allowed
        assert response.status_code == (200 if auth else 403)
        assert api.options("/v1/interactions", headers={"Origin": ORIGIN} | asked).is_client_error


@pytest.mark.parametrize(
    ("store", "scheme"),
    [("postgresql", None), ("sqlite", None), ("sqlite", "mailto:"), ("sqlite", "")],
    ids=["mbox on PostgreSQL", "mbox", "sha1sum", "Open edX's sha1sum"],
    indirect=["store"],
)
def test_a_hashed_address_is_found_and_erased_by_the_address(store, monkeypatch, scheme):
    monkeypatch.setenv("TUTORTRACE_HASH_EMAILS", "true")
    digest = hashlib.sha1(f"{scheme}{ADDRESS}".encode()).hexdigest()
    sent = statement() if scheme is None else statement(actor={"mbox_sha1sum": digest})
    Path("log.csv").write_text(f"student_id,item_id,correct\n{ADDRESS},r,1\n{ADDRESS},s,0\n")
    with Api(store) as api:
        send(api, sent)
        store.run("import", "log.csv")
        assert len(api.history(ADDRESS)) == 3
        assert store.json("export", "one.csv", "--student", ADDRESS)["count"] == 3
        kept = b"".join(file.read_bytes() for file in [Path("one.csv"), *store.home.glob("*.db*")])
        assert b"example.org" not in kept and digest.encode() not in kept
        assert api.delete("/v1/students", params={"student_id": ADDRESS}).json()["deleted"] == 3
        send(api, sent)
        assert api.history(ADDRESS) == []


def test_a_request_for_an_address_needs_one_connection(store, monkeypatch):
    """Requests that each held one and waited for another would use up the pool between them."""
    monkeypatch.setattr(pool, "WAIT_SECONDS", 1)
    service = Service(Settings(home=store.home, hash_emails=True))
    with ExitStack() as others:
        for _ in range(pool.POOL_SIZE + pool.OVERFLOW - 1):
            others.enter_context(service.worker.database.read())
        asked = PredictRequest(student_id=ADDRESS, item_ids=["r"])
        assert len(service.predictions.predict([asked])[0].predictions) == 1
        assert service.answers.history(ADDRESS, 10, None).interactions == []
        for exact in (False, True):
            assert service.students.erase(ADDRESS, exact=exact).deleted == 0


def test_two_spellings_of_an_address_in_a_file_are_one_student(store, monkeypatch):
    monkeypatch.setenv("TUTORTRACE_HASH_EMAILS", "true")
    Path("log.csv").write_text(
        f"student_id,item_id,correct\n{ADDRESS},r,1\n{ADDRESS.lower()},s,0\n"
    )
    done = store.json("import", "log.csv")
    assert (done["stored"], done["students"]) == (2, 1)


def test_a_student_from_before_hashing_is_still_erased_for_good(store):
    with Api(store) as api:
        send(api, statement())
    with Api(store, hash_emails=True) as api:
        assert api.delete("/v1/students", params={"student_id": ADDRESS}).json()["deleted"] == 1
    with Api(store, hash_emails=True) as api:
        send(api, statement())
        assert counted(api) == {"rejected": 1}


def test_receiving_needs_no_duckdb():
    code = "import sys, tutortrace.serving.http.app; print('duckdb' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_a_void_finds_its_answer_without_scanning_the_store(store):
    plans = []
    database = Service(Settings(home=store.home)).worker.database
    with database.read() as connection:

        @sa.event.listens_for(connection, "before_cursor_execute")
        def explain(_, cursor, sql, parameters, *rest):
            plans.extend(row[3] for row in cursor.execute(f"EXPLAIN QUERY PLAN {sql}", parameters))

        statements.due_voids(connection, IDS)
    assert any("answers_by_statement" in step for step in plans)
    assert not any(step.startswith("SCAN") for step in plans)


def test_the_manuals_key_and_origins_work(store, monkeypatch):
    page = (ROOT / "docs" / "xapi.md").read_text()
    command, setting = map(shlex.split, re.findall("```text\n(.*)\n```", page))
    monkeypatch.setenv(*setting[0].split("="))
    key, origin = store.run(*command[1:]).out.strip(), "https://courses.example.org"
    with Api(store, auth=True) as api:
        sent = api.post(URL, json=statement(), auth=("any", key), headers={"Origin": origin})
    assert (sent.status_code, sent.headers["Access-Control-Allow-Origin"]) == (200, origin)


def test_a_statement_gives_its_course_and_a_chosen_option_but_no_free_text(api):
    course = {"id": "https://lms.example.org/course/7", "definition": {"type": "x/course"}}
    for kind in ("choice", "long-fill-in"):
        sent = statement(kind, result={"success": True, "response": "a third"})
        sent["object"]["definition"] = {"interactionType": kind}
        send(api, sent | {"context": {"contextActivities": {"grouping": [course]}}})
    assert [a["response"] for a in api.history(ADDRESS)] == ["a third", None]
    assert {item["course"] for item in api.read("items")["items"]} == {course["id"]}
