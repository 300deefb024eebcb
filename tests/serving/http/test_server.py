"""Real processes, under load on loopback."""

import json
import os
import re
import shutil
import signal
import socket
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import httpx
import pytest

from tests.support.api import T0, Api, answer
from tests.support.commands import Server
from tests.support.ledger import assert_consistent
from tests.support.postgres import on_both_databases, on_postgresql
from tests.support.programs import ROOT, eventually
from tutortrace.serving.engine.steps import FOLD_SECONDS

CLIENTS = 4
MOST_CALLS = 50_000  # of one client


@contextmanager
def load(call):
    """Clients that each call with their number and a count, until the block ends."""
    stop = threading.Event()

    def client(number):
        for turn in range(MOST_CALLS):
            if stop.is_set():
                return
            call(number, turn)

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(client, number) for number in range(CLIENTS)]
        try:
            yield
        finally:
            stop.set()
    for finished in clients:
        finished.result()


class Writers:
    """Each sends its next batch only once the last was acknowledged, as a phone's queue does."""

    def __init__(self, server):
        self.server, self.acknowledged, self.failures = server, [0] * CLIENTS, Counter()

    def send(self, number, turn=None):
        first = self.acknowledged[number]
        batch = [
            answer(f"s{(number + n) % 2}", f"q{n % 4}", n % 5 > 0, event_id=f"{number}-{n}")
            for n in range(first, first + 3)
        ]
        try:
            response = self.server.http.post("/v1/interactions", json={"interactions": batch})
        except httpx.TransportError:
            self.failures["lost"] += 1
            return time.sleep(0.05)
        if response.status_code != 200:
            self.failures[response.status_code, response.headers.get("Retry-After")] += 1
            return time.sleep(0.05)
        assert response.json()["stored"] + response.json()["duplicates"] == 3
        self.acknowledged[number] += 3

    def await_progress(self):
        before = list(self.acknowledged)
        eventually(
            lambda: all(now > then for now, then in zip(self.acknowledged, before, strict=True))
        )

    def assert_each_stored_once(self, site):
        for number in range(CLIENTS):  # a batch in doubt is sent again
            self.send(number)
        sent = [
            f"{number}-{n}" for number, total in enumerate(self.acknowledged) for n in range(total)
        ]
        site.run("export", "stored.jsonl")
        with Path("stored.jsonl").open() as lines:
            assert sorted(json.loads(line)["event_id"] for line in lines) == sorted(sent)
        with Api(site) as api:
            asked = [api.submit("predict", student_id=s, item_ids=["q"]) for s in ("s0", "s1")]
            assert_consistent(api.service)
        assert sum(body["history_length"] for body in asked) == len(sent)


@on_both_databases
def test_kills_lose_no_acknowledged_answer_and_neither_store_nor_learn_one_twice(store):
    server = Server(store, "--no-auth")
    writers = Writers(server)
    with load(writers.send):
        for seconds in (0, FOLD_SECONDS, 0):  # the second kill comes at about the first fold
            server.__enter__()
            try:
                writers.await_progress()
                time.sleep(seconds)
            finally:
                server.stop(signal.SIGKILL)
    assert set(writers.failures) == {"lost"}
    with server:
        writers.assert_each_stored_once(store)


def test_a_postgresql_crash_under_load_is_survived(site, postgres):
    site.database_url = postgres.new_database()
    with Server(site, "--no-auth") as server:
        writers = Writers(server)
        with load(writers.send):
            writers.await_progress()
            postgres.stop()
            try:
                eventually(lambda: writers.failures.total() > CLIENTS)
                assert server.http.get("/readyz").status_code == 503
                assert server.http.get("/healthz").status_code == 200
            finally:
                postgres.start()
            writers.await_progress()
        assert set(writers.failures) == {(503, "2")}
        writers.assert_each_stored_once(site)


def assert_no_worker_is_miscounted_or_outlives_its_parent(server):
    def counted():
        with suppress(httpx.TransportError):
            metrics = httpx.get(f"{server.url}/metrics", trust_env=False).text
            return sum(map(float, re.findall(r"^tutortrace_model_workers\S+ (\S+)", metrics, re.M)))

    def started():
        return server.log.read_text().count("Application startup complete")

    os.kill(server.workers()[0], signal.SIGKILL)
    eventually(lambda: counted() == 1, 30)
    eventually(lambda: started() == 3 and counted() == 2)
    server.process.kill()
    eventually(lambda: server.log.read_text().count("Finished server process") == 2, 30)
    assert counted() is None


@on_postgresql
def test_workers_swap_models_pool_their_metrics_and_end_with_their_parent(
    store, stored_model, tmp_path
):
    """The second model is of format 1, which does not learn, so its one answer identifies it."""
    store.run("models", "add", stored_model, "--promote")
    shutil.unpack_archive(ROOT / "tests" / "formats" / "bundle-1.zip", "second")
    store.run("models", "add", "second")
    key, student, seen, calls = store.key("app"), "a-private-student", set(), count()
    headers = {"Authorization": f"Bearer {key}", "Connection": "close"}
    env = {"TUTORTRACE_POLL_SECONDS": "0.1", "TMPDIR": str(tmp_path)}
    with Server(store, "--workers", 2, env=env) as server:

        def post(route, **body):
            return (
                server.http.post(f"/v1/{route}", json=body, headers=headers)
                .raise_for_status()
                .json()
            )

        def call(number, turn):
            post("interactions", interactions=[answer(f"{student}{number}")])
            prediction = post("predict", student_id=f"{student}{number}", item_ids=["unknown"])
            assert prediction["history_length"] == turn + 1
            request = {"student_id": "new", "item_ids": ["sim-item-1"], "at": T0}
            results = post("predict/batch", requests=[request] * 2)["results"]
            assert results[0]["model_version"] == results[1]["model_version"]
            seen.add((results[0]["model_version"], results[0]["predictions"][0]["probability"]))
            next(calls)

        def all_serve(version):
            line = f'tutortrace_model_workers{{device="cpu",version="{version}"}} 2.0'
            eventually(
                lambda: line in server.http.get("/metrics").text and version in dict(set(seen))
            )

        with load(call):
            all_serve("1")
            store.run("models", "promote", "2")
            all_serve("2")
            store.run("models", "rollback")
            all_serve("1")
        server.http.get("/v1/mastery", params={"student_id": student}, headers=headers)
        metrics = server.http.get("/metrics").text
        eventually(lambda: "/v1/mastery 200" in server.log.read_text())
        assert_no_worker_is_miscounted_or_outlives_its_parent(server)
    first, second = ({p for version, p in seen if version == wanted} for wanted in "12")
    assert first and len(second) == 1 and not first & second
    assert float(re.search(r'item_status="unknown"} (\S+)', metrics)[1]) == next(calls)
    for text in (metrics, server.log.read_text()):
        assert student not in text and key not in text


def test_shutdown_finishes_a_request_in_progress(store):
    body = json.dumps({"interactions": [answer()]}).encode()
    head = "POST /v1/interactions HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    head += f"Expect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n"
    with (
        Server(store, "--no-auth") as server,
        socket.create_connection(("127.0.0.1", server.port)) as s,
    ):
        s.sendall(head.encode())
        assert b"100 Continue" in s.recv(100)
        server.process.terminate()
        eventually(lambda: "Shutting down" in server.log.read_text())
        s.sendall(body)
        assert b"200 OK" in s.recv(1000)
        server.process.wait(60)
    assert store.json("export", "stored.csv") == {"count": 1}


def test_a_taken_port_and_a_missing_gpu_are_named(store, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in store.refusal("serve", "--port", taken.getsockname()[1])
    monkeypatch.setattr("tutortrace.serving.model.inference.session._gpu_present", lambda: False)
    for command in ("serve", "doctor"):
        assert "cannot use a GPU" in store.refusal(command, "--device", "cuda")


@pytest.mark.parametrize("batching", ["false", "true"])
def test_doctor(store, stored_model, monkeypatch, batching):
    monkeypatch.setenv("TUTORTRACE_BATCHING", batching)
    assert "no model is promoted" in store.refusal("doctor")
    report = store.json("doctor", "--model", stored_model, "--device", "cpu")
    assert report["provider"] == "CPUExecutionProvider" and report["difference_from_cpu"] < 1e-5
    assert list(report["latency_ms"]) == ["1", "50", "500"]


def test_nodes_on_the_cpu_are_counted(stored_bundle):
    from tutortrace.schemas.device import Device
    from tutortrace.serving.model.inference.session import nodes_on_cpu

    assert nodes_on_cpu(stored_bundle.contents["tracer.onnx"], Device.CPU)["Sigmoid"] == 1
