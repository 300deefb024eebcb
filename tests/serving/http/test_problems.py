import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.serving.http.test_access import routes
from tests.support.api import Api, answer
from tests.support.commands import Server
from tests.support.postgres import on_postgresql
from tutortrace.schemas import limits
from tutortrace.serving.service.students import StudentService

JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    ("method", "path", "field"),
    [
        ("DELETE", "students?student_id=ada&student_id=bob", "student_id"),
        ("DELETE", "students?student_id=ada&dryrun=true", "dryrun"),
        ("GET", "mastery?student_id=ada&skill=a&skill=b&course=x&course=y", "course"),
        ("POST", "models/rollback?serving=1&serving=2", "serving"),
    ],
)
def test_a_repeated_parameter_or_an_unknown_one_of_an_erasure(store, method, path, field):
    with Api(store) as api:
        api.record(answer("ada"), answer("bob"))
        response = api.request(method, f"/v1/{path}")
        assert (response.status_code, response.json()["field"]) == (422, field)
        assert len(api.read("students", unknown="is passed over")["students"]) == 2


@pytest.mark.parametrize(
    ("bad", "field"),
    [
        ({"correct": 0.5}, "correct"),
        ({"correct": "maybe"}, "correct"),
        ({"score": float("nan")}, "score"),
        ({"elapsed_ms": -1}, "elapsed_ms"),
        ({"elapsed_ms": float("inf")}, "elapsed_ms"),
        ({"timestamp": "yesterday"}, "timestamp"),
        ({"student_id": ""}, "student_id"),
        ({"student_id": "a\0b"}, "student_id"),
        ({"item_id": "\ud800"}, "item_id"),
        ({"item_id": "x" * (limits.ID_LENGTH + 1)}, "item_id"),
        ({"elapsed": 3}, "elapsed"),
    ],
)
def test_a_malformed_body_names_the_field_and_stores_nothing(store, bad, field):
    with Api(store) as api:
        body = json.dumps({"interactions": [answer(), answer() | bad]})
        response = api.post("/v1/interactions", content=body, headers=JSON)
        assert response.headers["content-type"] == "application/problem+json"
        assert (response.status_code, response.json()["field"]) == (422, f"interactions[1].{field}")
        assert api.history() == []


def test_input_past_a_limit_is_refused(store):
    asking = {"student_id": "a", "item_ids": ["q"] * limits.CANDIDATES}
    with Api(store) as api:
        for route, body in {
            "interactions": {"interactions": [answer()] * (limits.BATCH + 1)},
            "predict": asking | {"item_ids": ["q"] * (limits.CANDIDATES + 1)},
            "predict/batch": {"requests": [asking] * 2},
            "recommend": {"student_id": "a", "k": limits.RECOMMENDATIONS + 1},
            "items": {"items": [{"item_id": "q", "text": "x" * (limits.TEXT_LENGTH + 1)}]},
        }.items():
            assert api.post(f"/v1/{route}", json=body).status_code == 422
        large = b" " * (limits.BODY_BYTES + 1)
        for content in (large, iter([large])):
            assert api.post("/v1/predict", content=content, headers=JSON).status_code == 413
        assert len(api.submit("predict", **asking)["predictions"]) == limits.CANDIDATES
        assert "Content-Type" in api.post("/v1/predict", content=json.dumps(asking)).text
        assert api.get("/v1/nothing").json()["code"] == "not_found"


def test_overload_is_a_503_that_passes(store, monkeypatch):
    entered, release = threading.Event(), threading.Event()
    monkeypatch.setattr(
        StudentService, "erase", lambda *_: entered.set() or {"deleted": int(release.wait(60))}
    )
    with Api(store, max_requests=1) as api, ThreadPoolExecutor(1) as pool:
        slow = pool.submit(api.delete, "/v1/students", params={"student_id": "a"})
        assert entered.wait(60)
        refused, health = api.get("/v1/items"), api.get("/healthz")
        release.set()
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "2")
        assert health.is_success and slow.result().is_success and api.get("/v1/items").is_success


def first_example(parameter):
    named = [example["value"] for example in parameter.get("examples", {}).values()]
    return (named or parameter["schema"]["examples"])[0]


def test_every_route_has_an_example_that_works(served):
    paths = served.get("/openapi.json").json()
    schemas, tried = paths["components"]["schemas"], 0
    served.record(answer("bob", "sim-item-9", response="b"))
    served.record(*(answer(f"s{n % 30}", f"sim-item-{n % 7}", n % 3 > 0) for n in range(300)))
    served.submit("skills", skills=[{"skill": "unused"}])
    for path, methods in paths["paths"].items():
        for method, operation in methods.items():
            values = {
                p["name"]: first_example(p)
                for p in operation.get("parameters", [])
                if p["required"] or "examples" in p
            }
            body = operation.get("requestBody", {}).get("content", {}).get("application/json")
            example = body and schemas[body["schema"]["$ref"].split("/")[-1]]["examples"][0]
            content = json.dumps(example) if example else "student_id,item_id,correct\nada,q,1"
            response = served.request(
                method, path.format(**values), params=values, content=content, headers=JSON
            )
            assert response.status_code == 200, (path, response.text)
            assert ("security" in operation) == path.startswith("/v1/")
            tried += path.startswith("/v1/")
    assert tried == len(routes(served))


@on_postgresql
def test_schemathesis_finds_no_server_error(store, stored_model):
    """PostgreSQL refuses more values than SQLite does."""
    store.run("models", "add", stored_model, "--promote")
    with Server(store) as server:
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{server.url}/openapi.json",
        ]
        command += ["--header", f"Authorization: Bearer {store.key('admin')}"]
        command += ["--checks", "not_a_server_error", "--seed", "1", "--max-examples", "8"]
        command += ["--phases", "examples,fuzzing", "--exclude-path", "/v1/models/rollback"]
        command += ["--exclude-operation-id", "upload_file_v1_imports_post"]  # a process each
        run = subprocess.run(command, capture_output=True, text=True, timeout=400)
    assert run.returncode == 0, run.stdout[-4000:]
    assert server.log.read_text().count(" 200 ") > 50


def test_no_optional_request_field_states_a_default_that_generators_take_for_required(served):
    schemas = served.get("/openapi.json").json()["components"]["schemas"]
    requests = [s for s in schemas.values() if s.get("additionalProperties") is False]
    assert not [name for s in requests for name, f in s["properties"].items() if "default" in f]
    recommend = schemas["RecommendRequest"]
    assert "required" not in recommend and schemas["ForecastRequest"]["required"] == ["item_ids"]
    assert "Default: 0.7" in recommend["properties"]["target"]["description"]
