"""Checking a store, upgrading it while it is probed, and noticing that something is wrong."""

import gzip
import os
import socket
import subprocess
import sys
import threading

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.api import T0, Api, answer
from tests.support.commands import Server
from tests.support.ledger import assert_consistent
from tests.support.postgres import on_both_databases
from tests.support.programs import eventually
from tests.test_formats import FORMATS
from tutortrace.serving.engine import audit, relearning
from tutortrace.serving.service import maintenance
from tutortrace.serving.store import sql

DAMAGE = [
    "UPDATE answers SET estimate = NULL WHERE id < 25",
    "UPDATE item_evidence SET shift = shift + 99999, right_answers = 0 WHERE item_id = 'q1'",
    "DELETE FROM item_evidence WHERE item_id = 'q2'",
    "UPDATE students SET answers = answers - 2, last_moment = 0 WHERE student_id = 's1'",
]


def lessons(random, students, each, inverted=False, item="q", **fields):
    ability = random.normal(0.5, 1.5, students)
    return [
        answer(
            f"s{s}",
            f"{item}{q}",
            bool(random.logistic() < ability[s] + q % 10 / 3 - 1) != inverted,
            **fields,
        )
        for _ in range(each)
        for s, q in enumerate(random.integers(20, size=students).tolist())
    ]


@on_both_databases
def test_check_finds_wrong_sums_and_relearn_rebuilds_them_from_the_answers(store):
    sent = lessons(np.random.default_rng(0), 4, 20)
    with Api(store) as api:
        api.record(*(a | {"timestamp": T0 + 1000 * n} for n, a in enumerate(sent)))
        api.submit("items/void", item_id="q3")
        store.run("db", "relearn")
        assert store.json("db", "check") == {"ok": True, "answers": 80, "problems": []}
        before = api.predict("s1", "q1", "q2", at=T0 + 10**6)
        with api.service.worker.database.write() as connection:
            for statement in DAMAGE:
                sql.execute(connection, statement)
        assert len(store.json("db", "check", code=1)["problems"]) == 4
        store.run("db", "relearn")
        assert store.json("db", "check")["ok"]
        assert_consistent(api.service)
        assert api.predict("s1", "q1", "q2", at=T0 + 10**6) == pytest.approx(before, abs=1e-6)


@on_both_databases
def test_two_repairs_make_up_a_difference_once(api, monkeypatch):
    api.record(*lessons(np.random.default_rng(0), 4, 5))
    database, real = api.service.worker.database, audit.audit
    with database.write() as connection:
        sql.execute(connection, DAMAGE[-1])

    def overtaken(database):
        report = real(database)
        monkeypatch.setattr(audit, "audit", real)
        audit.repair(database)
        return report

    monkeypatch.setattr(audit, "audit", overtaken)
    audit.repair(database)
    assert real(database).problems == []


def test_a_worker_is_alive_but_not_ready_while_it_learns_an_upgraded_store(site, monkeypatch):
    site.home.mkdir()
    stored = gzip.decompress((FORMATS / "store-0001.db.gz").read_bytes())
    (site.home / "tutortrace.db").write_bytes(stored)
    go, relearn = threading.Event(), relearning.relearn
    monkeypatch.setattr(relearning, "relearn", lambda *given: go.wait(20) and relearn(*given))
    monkeypatch.setattr(maintenance, "UPGRADE_WAIT_SECONDS", 0.1)
    with Api(site) as api:
        assert [api.head(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
        assert api.get("/readyz").json()["code"] == "upgrading"
        go.set()
        eventually(lambda: api.head("/readyz").is_success)
        assert_consistent(api.service)


def gauges(api):
    families = text_string_to_metric_families(api.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}


@pytest.mark.parametrize(
    ("fault", "codes"),
    [
        ({}, set()),
        ({"inverted": True}, {"accuracy", "share_correct"}),
        ({"score": 0.2}, {"calibration"}),
        ({"item": "new"}, {"unknown_items"}),
    ],
)
def test_a_fault_of_the_sender_raises_its_alerts(store, fault, codes):
    with Api(store, poll_seconds=0.001) as api:
        api.catalogue(*({"item_id": f"q{n}"} for n in range(20)))
        api.record(*lessons(np.random.default_rng(0), 100, 20))
        api.record(*lessons(np.random.default_rng(0), 100, 20, **fault))
        raised = {alert["code"] for alert in api.read("quality")["alerts"]}
        assert raised == codes
        assert gauges(api)["tutortrace_quality_alerts",] == len(codes)
        assert gauges(api)["tutortrace_last_answer_timestamp_seconds",] > T0 / 1000


def test_many_short_histories_are_enough_to_judge_by(store):
    with Api(store) as api:
        api.record(*lessons(np.random.default_rng(0), 2000, 2))
        assert api.read("quality")["overall"]["count"] >= 2000


def test_a_rollback_goes_only_to_the_version_that_it_names(site, served, other_model):
    site.run("models", "add", other_model, "--promote")
    assert served.post("/v1/models/rollback?to=baseline").status_code == 409
    assert served.typed.rollback(to="1").promoted == "1"


def test_a_sender_who_leaves_in_mid_body_stores_nothing_and_leaves_no_traceback(store):
    body = b'{"interactions": [{"student_id": "a", "item_id": "q", "correct": true}]}'
    with Server(store, "--no-auth") as server:
        for path in (b"/xapi/statements", b"/v1/interactions", b"/v1/imports?name=a.csv"):
            with socket.create_connection(("127.0.0.1", server.port)) as sender:
                head = b"POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999\r\n" % path
                sender.sendall(head + b"Content-Type: application/json\r\n\r\n" + body)
                assert server.http.get("/healthz").is_success
        eventually(lambda: server.log.read_text().count("POST") == 3)
        assert server.http.get("/v1/students").json()["students"] == []
    assert "Traceback" not in server.log.read_text()


def test_commands_run_without_a_folder_for_numbas_cache(store):
    nowhere = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}
    command = sys.executable, "-m", "tutortrace", "keys", "create", "--role", "app"
    printed = subprocess.check_output(command, env=os.environ | store.environment | nowhere)
    assert printed.startswith(b"tt_")
